"""What the engineer knows of a plant: the sensor definition, and the formulas in it."""
