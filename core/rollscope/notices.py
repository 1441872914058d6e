"""How rollscope speaks up inside a training process without ever ending it."""

import contextlib
import os
import sys
import threading
import warnings

_PACKAGE = __file__.removesuffix("notices.py")
_MOST_CAUSES = 200


def warn(message: str) -> None:
    """Issue a RuntimeWarning that points at the user's code. Never raises, even under -W error."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    try:
        warnings.warn(f"rollscope: {message}", RuntimeWarning, stacklevel=level)
    except Exception:
        with contextlib.suppress(Exception):
            print(f"rollscope: {message}", file=sys.stderr)


class Misuse(TypeError, ValueError):
    """What strict mode raises. The message starts with the key."""


class Notices:
    """Warns once for each cause."""

    def __init__(self) -> None:
        self._causes: set[object] = set()

    def warn(self, cause: object, message: str) -> None:
        # Keys made from data would otherwise give a flood of warnings and an endless set.
        if cause not in self._causes and len(self._causes) < _MOST_CAUSES:
            self._causes.add(cause)
            warn(message)

    def misuse(self, cause: object, error: Exception) -> None:
        """Warn about a mistake in the caller's code, or raise it under ROLLSCOPE_STRICT=1."""
        # On our own threads there is no caller to raise to.
        has_caller = not threading.current_thread().name.startswith("rollscope ")
        if has_caller and os.environ.get("ROLLSCOPE_STRICT", "0") not in ("", "0"):
            raise error
        self.warn(cause, str(error))

    def misused_key(self, key: object, error: Exception) -> None:
        """`misuse`, once for each key and kind of error, with the key in the message."""
        if isinstance(error, Misuse):
            raise error  # strict mode, on its way out
        named = Misuse(f"{key!r:.200}: {error}")
        named.__cause__ = error
        self.misuse((f"{key!r:.200}", type(error)), named)
