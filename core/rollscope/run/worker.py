"""A logger in another process, which reports to its run by itself."""

import threading
import time
import weakref
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

import msgspec
import zmq

from rollscope.link.address import is_listening
from rollscope.stats.logger import MetricsLogger
from rollscope.stats.report import Part

REPORT_SECONDS = 0.25
_RESEND_SECONDS = 2.0
_CLOSE_SECONDS = 2.0


class Envelope(msgspec.Struct, array_like=True):
    """A report on its way to the run, which answers with its source and number."""

    worker: str
    source: str
    number: int
    parts: dict[str, Part]

    @property
    def receipt(self) -> bytes:
        return f"{self.source} {self.number}".encode()


class Worker(MetricsLogger):
    """Made by `run.worker(name)`. It starts reporting when it is first logged to."""

    def __init__(self, address: str, name: str) -> None:
        super().__init__()
        self._address = address
        self._name = name
        self._reporter: _Reporter | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return worker_for, (self._address, self._name)

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, timeout: float = _CLOSE_SECONDS) -> None:
        """Send the rest, and wait up to `timeout` seconds until the run has merged it.

        It is also called when the process exits. Logging again starts reporting again.
        """
        with self._lock:
            reporter, self._reporter = self._reporter, None
            self._close_shortcuts()
        if reporter is not None and not reporter.close(timeout):
            self._notices.warn(
                "unreported",
                f'the worker "{self._name}" could not hand its last values to its run, which has '
                "ended, is stuck, or is on another host",
            )

    def _admit(self) -> None:
        if self._reporter is None:
            self._reporter = _Reporter(self)

    def _after_fork(self) -> None:
        super()._after_fork()
        self._reporter = None


_here: "weakref.WeakValueDictionary[tuple[str, str], Worker]" = weakref.WeakValueDictionary()


def worker_for(address: str, name: str) -> Worker:
    """One for each name in a process, however often the handle is sent there."""
    return _here.setdefault((address, name), Worker(address, name))


def close_workers_here(address: str, deadline: float) -> None:
    for worker in list(_here.values()):
        if worker._address == address:
            worker.close(max(deadline - time.monotonic(), 0))


class _Reporter:
    """One report is under way at a time. Meanwhile values gather in the logger, in constant
    memory, so a run that is slow or gone costs the worker nothing."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._closing = threading.Event()
        self._deadline = float("inf")
        self._all_delivered = False
        self._thread = threading.Thread(target=self._run, name="rollscope worker", daemon=True)
        self._thread.start()
        self._at_exit = Finalize(None, worker.close, exitpriority=0)

    def close(self, timeout: float) -> bool:
        self._at_exit.cancel()
        self._deadline = time.monotonic() + timeout
        self._closing.set()
        self._thread.join(min(timeout + REPORT_SECONDS, threading.TIMEOUT_MAX))
        return self._all_delivered

    def _run(self) -> None:
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.linger = 0
            socket.immediate = True
            socket.sndhwm = 2
            socket.connect(f"ipc://{self._worker._address}")
            while not self._closing.wait(REPORT_SECONDS):
                if not self._report(socket):
                    return
            self._all_delivered = self._report(socket)

    def _report(self, socket: zmq.Socket[bytes]) -> bool:
        """False if it gave up."""
        worker = self._worker
        try:
            report = worker.reduce()
            envelope = Envelope(worker._name, report._source, report._number, report._parts)
            message = msgspec.msgpack.encode(envelope)
        except Exception as error:  # a user's reducer
            worker._notices.warn("report", f'the worker "{worker._name}" lost a report: {error}')
            return True
        if not envelope.parts:
            return True
        send_at = 0.0
        while time.monotonic() < self._deadline:
            to_send = time.monotonic() >= send_at
            ready = socket.poll(100, zmq.POLLIN | (zmq.POLLOUT if to_send else 0))
            if ready & zmq.POLLIN and socket.recv() == envelope.receipt:
                return True
            if ready & zmq.POLLOUT:
                try:
                    socket.send(message, zmq.NOBLOCK)
                    send_at = time.monotonic() + _RESEND_SECONDS
                except zmq.Again:
                    continue
            elif not ready and self._closing.is_set() and not is_listening(Path(worker._address)):
                break
        return False
