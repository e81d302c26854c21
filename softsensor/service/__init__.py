"""The running process: sockets, the state folder, retraining workers and HTTP."""
