"""From plant history to a bundle. Arrays, option names and a seed go in; nothing else is read."""
