"""The state folder: one SQLite file, with one writer."""
