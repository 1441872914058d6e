"""How the demos take signals."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn


@contextmanager
def handled(number: int, handler: Any) -> Iterator[None]:
    """For the block. Only the main thread may set a handler, so on others it does nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, earlier)


def leave(number: int, frame: object) -> NoReturn:
    """Exit through the `with` blocks, so that the workers report before the run ends."""
    raise SystemExit(128 + number)
