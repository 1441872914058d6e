"""The arithmetic behind the panels, in plain NumPy."""
