"""The training side: a Run, its workers and its writers."""
