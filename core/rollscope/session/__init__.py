"""Runs as they are read back: from journals, the link and session files."""
