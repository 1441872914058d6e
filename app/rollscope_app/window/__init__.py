"""The main window: it holds the panels, and alone knows about files and the link."""
