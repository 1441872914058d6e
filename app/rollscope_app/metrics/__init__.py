"""The tree of metrics."""
