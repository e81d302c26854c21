"""The mathematics: screening, window features, RBF layers, RLS, and the bundle that holds them."""
