"""Themes, icons and example configs."""
