"""Errors whose message is written for the user."""


class LoadError(Exception):
    """A path could not be opened. The message names the file and the cause."""


def reason(error: BaseException) -> str:
    """The cause alone, without Python's `[Errno 28]` or the path."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
