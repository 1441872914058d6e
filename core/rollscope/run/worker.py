"""A logger in another process, which reports to its run by itself."""

import operator
import sys
import threading
import time
import weakref
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any

import msgspec
import zmq

from rollscope.journal.liveness import this_process
from rollscope.link.address import is_listening
from rollscope.run.roster import Vitals
from rollscope.run.usage import ProcessUsage, sample_seconds
from rollscope.stats.logger import MetricsLogger
from rollscope.stats.metric import Counter, as_float
from rollscope.stats.report import Part

REPORT_SECONDS = 0.3
_RESEND_SECONDS = 2.0
_CLOSE_SECONDS = 2.0
_NOBLOCK = int(zmq.NOBLOCK)
_encode = msgspec.msgpack.Encoder().encode
_part = operator.methodcaller("part")


class Envelope(msgspec.Struct, array_like=True):
    """A report on its way to the run, which answers with its source and number."""

    worker: str
    source: str
    number: int
    parts: dict[str, Part]
    vitals: Vitals | None = None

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
        self._began: float | None = None  # when it was first used in this process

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
        self._close("exited" if sys.exc_info()[0] else "closed", timeout)

    def _close(self, ending: str, timeout: float = _CLOSE_SECONDS) -> None:
        with self._lock:
            reporter, self._reporter = self._reporter, None
            self._close_shortcuts()
        if reporter is not None and not reporter.close(ending, timeout):
            self._notices.warn(
                "unreported",
                f'the worker "{self._name}" could not hand its last values to its run, which has '
                "ended, is stuck, or is on another host",
            )

    def _next_envelope(self) -> Envelope:
        """`reduce`, without the values that only a reader of the report needs."""
        self._settle_devices()
        with self._lock:
            parts = {metric.key: part for metric, part in self._end_interval(_part)}
            self._reports_made += 1
            return Envelope(self._name, self._source, self._reports_made, parts)

    def _work(self) -> tuple[str, float]:
        """The counter that best measures this worker's work, and its total."""
        with self._lock:
            counters = [m for m in self._metrics.values() if isinstance(m, Counter)]
            if not counters:
                return "", 0.0
            best = min(counters, key=lambda m: (m.key != "env_steps", "step" not in m.key))
            return best.key, as_float(best.total)

    def _admit(self) -> None:
        if self._reporter is None:
            self._began = self._began or time.monotonic()
            self._reporter = _Reporter(self)

    def _after_fork(self) -> None:
        super()._after_fork()
        self._reporter = self._began = None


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
        self._closing = threading.Lock()  # released to close; far lighter to wait on than an Event
        self._closing.acquire()
        self._message = self._receipt = b""  # of the report under way
        self._send_at = 0.0
        self._deadline = float("inf")
        self._all_delivered = False
        self._ending = ""
        self._usage = ProcessUsage()
        self._sample_seconds = sample_seconds()
        self._sample_at = 0.0
        self._sampled_source = ""
        self._has_values = False  # in the report under way
        self._thread = threading.Thread(target=self._run, name="rollscope worker", daemon=True)
        self._thread.start()
        self._at_exit = Finalize(None, worker._close, ("exited",), exitpriority=0)

    def close(self, ending: str, timeout: float) -> bool:
        self._at_exit.cancel()
        self._ending = ending
        self._deadline = time.monotonic() + timeout
        self._closing.release()
        self._thread.join(min(timeout + REPORT_SECONDS, threading.TIMEOUT_MAX))
        return self._all_delivered

    def _run(self) -> None:
        self._process = this_process()
        with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
            socket.linger = 0
            socket.immediate = True
            socket.sndhwm = 2
            socket.connect(f"ipc://{self._worker._address}")
            # A receipt is picked up at the next turn: every wake-up costs the worker CPU.
            while not self._closing.acquire(timeout=REPORT_SECONDS):
                self._check_receipt(socket)
                if not self._message:
                    self._next_report()
                self._send_if_due(socket)
            if self._deliver(socket) or not self._has_values:
                self._sample_at = 0.0
                self._next_report()
                self._all_delivered = not self._has_values  # vitals alone are not worth a warning
                self._all_delivered |= self._deliver(socket)

    def _next_report(self) -> None:
        try:
            envelope = self._worker._next_envelope()
            is_due = time.monotonic() >= self._sample_at or envelope.source != self._sampled_source
            if self._sample_seconds and is_due:
                envelope.vitals, self._sampled_source = self._vitals(), envelope.source
            if envelope.parts or envelope.vitals:
                self._message, self._receipt = _encode(envelope), envelope.receipt
                self._send_at, self._has_values = 0.0, bool(envelope.parts)
        except Exception as error:  # a user's reducer
            name = self._worker._name
            self._worker._notices.warn("report", f'the worker "{name}" lost a report: {error}')

    def _vitals(self) -> Vitals:
        worker, now = self._worker, time.monotonic()
        self._sample_at = now + self._sample_seconds
        threads = worker._timers.spent(now).values()
        spent = max(threads, key=lambda own: sum(own.values()), default={})
        # A first timer is open before the worker hears of it.
        timed = sum(seconds for path, seconds in spent.items() if len(path) == 1)
        seconds = max(now - (worker._began or now), timed)
        cpu, memory = self._usage.read()
        rows = list(spent.items())
        return Vitals(self._process, self._ending, cpu, memory, *worker._work(), seconds, rows)

    def _send_if_due(self, socket: zmq.Socket[bytes]) -> None:
        if self._message and (now := time.monotonic()) >= self._send_at:
            try:
                socket.send(self._message, _NOBLOCK)
                self._send_at = now + _RESEND_SECONDS
            except zmq.Again:
                pass

    def _check_receipt(self, socket: zmq.Socket[bytes]) -> None:
        try:
            while self._message:
                if socket.recv(_NOBLOCK) == self._receipt:
                    self._message, self._has_values = b"", False
        except zmq.Again:
            pass

    def _deliver(self, socket: zmq.Socket[bytes]) -> bool:
        """Wait for the receipt of the report under way. False if it gave up."""
        self._check_receipt(socket)
        while self._message and time.monotonic() < self._deadline:
            self._send_if_due(socket)
            if not socket.poll(20) and not is_listening(Path(self._worker._address)):
                break
            self._check_receipt(socket)
        return not self._message
