"""The report: one self-contained HTML file that says whether, and why, to trust a sensor."""
