"""Running the window until it is closed."""

import gc
import signal
from collections.abc import Sequence
from pathlib import Path

from rollscope_app.application import application
from rollscope_app.window.window import Window


def first_window(listen: str | None) -> Window:
    window = Window(listen)
    # All that exists by now stays, and going through it would make each full collection a stall.
    gc.freeze()
    return window


def run_window(
    paths: Sequence[Path], listen: str | None, trainer: Sequence[str] = (), step: str | None = None
) -> bool:
    """Returns whether the `trainer` command, if any, is still running."""
    app = application()
    window = first_window(listen)
    window.show()
    window.files.open(paths, step)
    if trainer:
        window.launches.start("The demo", trainer, detached=False)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: app.exit())  # the timer lets Python see signals
    app.exec()
    window.close()
    return window.launches.left_running
