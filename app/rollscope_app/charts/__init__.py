"""The chart widget that the panels share."""
