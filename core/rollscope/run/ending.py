"""Noticing that the process is ending, and how: at exit, by an exception, or by SIGTERM."""

import _thread
import os
import signal
import sys
import threading
import time
import traceback
from multiprocessing.util import Finalize
from types import FrameType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rollscope.run.run import Run

EXIT_SECONDS = 1.5  # with the clean-up around it, an exit stays within 2 s

_signalled_runs: list["Run"] = []


def outcome(error: BaseException | None) -> tuple[str, str]:
    """The state that `error` leaves a run in, and the text to keep."""
    if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return "finished", ""
    if isinstance(error, KeyboardInterrupt):
        return "stopped", "Ctrl-C"
    if isinstance(error, SystemExit) and _signalled_runs and _signalled_runs[0]._signalled:
        return "stopped", "SIGTERM"  # the program's own handler chose the exit code
    return "failed", "".join(traceback.format_exception(error))


class Watch:
    """Ends a run when its process does."""

    def __init__(self, run: "Run", signals: bool) -> None:
        self._run = run
        self._earlier_errors = (sys.exc_info()[1], getattr(sys, "last_value", None))
        # Unlike atexit, this also runs in a multiprocessing child. Below 0, it runs after the
        # process's own children have been joined, so that their last reports count.
        self._at_exit = Finalize(None, self._exit, exitpriority=-10)
        if signals:
            _signalled_runs.append(run)
            _Handler.install()

    def error_in_flight(self) -> BaseException | None:
        """The exception that a `finally` or `except` block is running for."""
        return self._if_new(sys.exc_info()[1])

    def cancel(self) -> None:
        self._at_exit.cancel()
        self._earlier_errors = (None, None)
        if self._run in _signalled_runs:
            _signalled_runs.remove(self._run)
        if not _signalled_runs:
            _Handler.uninstall()

    def _if_new(self, error: BaseException | None) -> BaseException | None:
        return None if any(error is earlier for earlier in self._earlier_errors) else error

    def _exit(self) -> None:
        # The interpreter leaves the uncaught exception in sys.last_value, whoever owns excepthook.
        # At a prompt, that is just the last typing mistake.
        uncaught = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
        self._run._end(*outcome(self.error_in_flight() or self._if_new(uncaught)), EXIT_SECONDS)


class _Handler:
    """Saves what is pending on SIGTERM, then hands over to whatever would have happened."""

    def __init__(self, earlier: Any) -> None:
        self._earlier = earlier
        self._first_tried: float | None = None

    @classmethod
    def install(cls) -> None:
        earlier = signal.getsignal(signal.SIGTERM)
        # None is a handler set from C, to which Python cannot hand over.
        wanted = earlier not in (None, signal.SIG_IGN) and not isinstance(earlier, cls)
        if wanted and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, cls(earlier))

    @classmethod
    def uninstall(cls) -> None:
        handler = signal.getsignal(signal.SIGTERM)
        if isinstance(handler, cls) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler._earlier)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        runs = list(_signalled_runs)
        self._first_tried = self._first_tried or time.monotonic()
        left = self._first_tried + EXIT_SECONDS - time.monotonic()
        if left > 0 and any(run._is_busy_here() for run in runs):
            # This thread was interrupted inside the run. Let it get out, and come back.
            _thread.start_new_thread(_signal_again, ())
            return
        self._first_tried = None
        # The default action is not taken for the first process of a container.
        is_fatal = not callable(self._earlier) and os.getpid() != 1
        wait = max(left, 0.25)
        # On other threads, which this one need not wait for if they are stuck.
        savers = [
            threading.Thread(None, _save, "rollscope signal", (run, is_fatal, wait), daemon=True)
            for run in runs
        ]
        deadline = time.monotonic() + wait + 0.25
        for saver in savers:
            saver.start()
        for saver in savers:
            saver.join(max(deadline - time.monotonic(), 0))
        if callable(self._earlier):
            self._earlier(number, frame)
        elif is_fatal:
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)


def _signal_again() -> None:
    time.sleep(0.001)
    os.kill(os.getpid(), signal.SIGTERM)


def _save(run: "Run", is_fatal: bool, timeout: float) -> None:
    run._note_signal("SIGTERM")
    if is_fatal:
        run._end("stopped", "SIGTERM", timeout)
    else:
        run._flush(timeout)  # the program may well go on, to save a checkpoint


def _after_fork() -> None:
    _signalled_runs.clear()
    _Handler.uninstall()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
