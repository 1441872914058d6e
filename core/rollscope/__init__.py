"""Watch reinforcement-learning training."""
