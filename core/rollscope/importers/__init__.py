"""Other tools' logs, read as runs. Nothing here writes to a file."""
