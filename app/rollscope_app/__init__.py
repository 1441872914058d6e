"""The rollscope desktop app and command line. Nothing in this package is public."""
