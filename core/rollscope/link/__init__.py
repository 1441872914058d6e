"""The link: a run's journal, replicated over ZeroMQ."""
