"""Training under a sensor definition: its columns, and models that obey it."""
