"""Images and clips: taking them from a trainer, encoding them, and reading them back."""
