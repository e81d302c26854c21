"""The demo: a simulated column streamed to the real runtime, over real sockets."""
