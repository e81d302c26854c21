"""The lab folder bridge."""
