"""Errors whose message is written for the user."""

from rollscope.text import safe_lines


class LoadError(Exception):
    """A path could not be opened. The message names the file and the cause."""

    def __init__(self, message: str) -> None:
        super().__init__(safe_lines(message))  # it quotes the file, and may end up on a terminal


class LinkError(Exception):
    """An address or a key cannot be used. The message says why."""

    def __init__(self, message: str) -> None:
        super().__init__(safe_lines(message))


def reason(error: BaseException) -> str:
    """The cause alone, without Python's `[Errno 28]` or the path."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
