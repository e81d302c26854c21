"""The classic RBF networks: one hidden layer for all outputs, and weights that do not drift."""
