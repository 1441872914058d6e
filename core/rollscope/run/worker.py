"""A logger in another process, which reports to its run by itself."""

import operator
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import closing
from multiprocessing.context import get_spawning_popen
from multiprocessing.util import Finalize
from typing import Any

from rollscope.journal.liveness import this_process
from rollscope.link.dialer import Dialer
from rollscope.run.envelope import Envelope
from rollscope.run.roster import Vitals
from rollscope.run.route import Route
from rollscope.run.usage import ProcessUsage, sample_seconds
from rollscope.stats.logger import MetricsLogger
from rollscope.stats.metric import Counter, as_float

REPORT_SECONDS = 0.3
_RESEND_SECONDS = 2.0
_CLOSE_SECONDS = 2.0
_UNHEARD_SECONDS = 60.0
_part = operator.methodcaller("part")


class Worker(MetricsLogger):
    """Made by `run.worker(name)`. It starts reporting when it is first logged to."""

    def __init__(self, route: Route, name: str) -> None:
        super().__init__()
        self._route = route
        self._route_from_afar: Callable[[], Route] | None = None  # in the run's own process
        self._name = name
        self._reporter: _Reporter | None = None
        self._began: float | None = None  # when it was first used in this process

    def __reduce__(self) -> tuple[Any, ...]:
        # A child that multiprocessing is starting stays on this host. Other copies may not.
        if self._route_from_afar is not None and get_spawning_popen() is None:
            self._route = self._route_from_afar()
        return worker_for, (self._route, self._name)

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
                "ended, is stuck, or is out of reach",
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


def worker_for(route: Route, name: str) -> Worker:
    """One for each name in a process, however often the handle is sent there."""
    worker = _here.setdefault((route.life, name), Worker(route, name))
    if route.far:
        worker._route = route
    return worker


def close_workers_here(life: str, deadline: float) -> None:
    for worker in list(_here.values()):
        if worker._route.life == life:
            worker.close(max(deadline - time.monotonic(), 0))


class _Reporter:
    """One report is under way at a time. Meanwhile values gather in the logger, in constant
    memory, so a run that is slow or gone costs the worker nothing."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._closing = threading.Lock()  # released to close; far lighter to wait on than an Event
        self._closing.acquire()
        self._message: list[bytes] = []  # the report under way
        self._receipt = b""
        self._send_at = 0.0
        self._first_receipt_due = time.monotonic() + _UNHEARD_SECONDS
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
        with closing(Dialer(self._worker._route.addresses(), queue=2)) as dialer:
            # A receipt is picked up at the next turn: every wake-up costs the worker CPU.
            while not self._closing.acquire(timeout=REPORT_SECONDS):
                self._check_receipt(dialer)
                if not self._message:
                    self._next_report()
                self._send_if_due(dialer)
                if self._message and time.monotonic() > self._first_receipt_due:
                    self._warn_of_no_way()
            self._check_receipt(dialer)
            dialer.hurry()
            if self._deliver(dialer) or not self._has_values:
                self._sample_at = 0.0
                self._next_report(is_last=True)
                self._all_delivered = not self._has_values  # vitals alone are not worth a warning
                self._all_delivered |= self._deliver(dialer)

    def _warn_of_no_way(self) -> None:
        worker, self._first_receipt_due = self._worker, float("inf")
        tried = ", ".join(map(str, worker._route.addresses())) or "any address"
        worker._notices.warn(
            "no way",
            f'the worker "{worker._name}" cannot reach its run at {tried}, and keeps trying. If a '
            "firewall is in the way, set ROLLSCOPE_WORKER_URL for the run's process",
        )

    def _next_report(self, is_last: bool = False) -> None:
        try:
            envelope = self._worker._next_envelope()
            envelope.is_last = is_last
            is_due = time.monotonic() >= self._sample_at or envelope.source != self._sampled_source
            if self._sample_seconds and is_due:
                envelope.vitals, self._sampled_source = self._vitals(), envelope.source
            if envelope.parts or envelope.vitals or is_last:
                self._message, self._receipt = envelope.frames(), envelope.receipt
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

    def _send_if_due(self, dialer: Dialer) -> None:
        now = time.monotonic()
        if self._message and now >= self._send_at and dialer.send(*self._message):
            self._send_at = now + _RESEND_SECONDS

    def _check_receipt(self, dialer: Dialer, seconds: float = 0.0) -> None:
        if dialer.wait(seconds):
            while self._message and (frames := dialer.receive()):
                if frames == [self._receipt]:
                    self._message, self._has_values = [], False
                    self._first_receipt_due = float("inf")

    def _deliver(self, dialer: Dialer) -> bool:
        """Wait for the receipt of the report under way. False if it gave up."""
        self._check_receipt(dialer)
        while self._message and time.monotonic() < self._deadline and not dialer.is_in_vain:
            self._send_if_due(dialer)
            self._check_receipt(dialer, 0.02 if self._send_at else 0.002)
        return not self._message
