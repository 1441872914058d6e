"""The Config tab: the editor, and steering."""
