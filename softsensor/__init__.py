"""Predict product quality from plant sensors, and keep learning from late lab results."""
