"""Mergeable statistics: what a training process keeps between two reduces."""
