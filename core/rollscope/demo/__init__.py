"""Real trainers, written only against the public surface."""
