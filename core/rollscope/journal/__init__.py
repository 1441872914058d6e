"""The journal: a run's append-only record stream, on disk and over the link."""
