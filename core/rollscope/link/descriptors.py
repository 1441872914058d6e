"""File descriptors. In several places, ZeroMQ aborts the process if it cannot get one."""

import contextlib
import os
import sys

from rollscope.errors import LinkError, reason

_SPARE = 16  # a context, its sockets and a few connections
_AMPLE = 10_240  # the most that every macOS grants


def check_spare() -> None:
    """Raises LinkError unless there are enough for one end of a link."""
    try:
        with contextlib.ExitStack() as opened:
            for _ in range(_SPARE):
                opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        raise LinkError(f"cannot open sockets: {reason(error)}") from error


def limit() -> int:
    if sys.platform == "win32":
        return _AMPLE
    import resource

    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _AMPLE if soft == resource.RLIM_INFINITY else soft


def raise_limit() -> None:
    """For a receiver, which has a connection for each run. The usual limit is 256 or 1,024."""
    if sys.platform != "win32" and limit() < _AMPLE:
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        soft = _AMPLE if hard == resource.RLIM_INFINITY else min(hard, _AMPLE)
        with contextlib.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
