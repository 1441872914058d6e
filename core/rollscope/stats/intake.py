"""The half of a logger that takes values in: `log`, `count` and `timer`."""

import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from itertools import compress
from typing import Any

from rollscope.arrays import Floats
from rollscope.notices import Notices, raise_if_from_handler
from rollscope.stats.devices import DeviceQueue
from rollscope.stats.metric import COUNTER, TIMER, Metric, metric_for
from rollscope.stats.reducers import settings_from
from rollscope.stats.report import Settings
from rollscope.stats.timing import Timer, TimerTree
from rollscope.stats.values import (
    SCALAR_TYPES,
    Key,
    as_amount,
    as_floats,
    as_list_or_floats,
    flatten,
    key_name,
    on_device,
)

_FOLD_AT = 2_048
_SMALL_ARRAY = 128


class Intake:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._notices = Notices()
        self._lock = threading.RLock()
        self._timers = TimerTree()
        self._forget()
        _alive.add(self)

    def _forget(self) -> None:
        self._metrics: dict[str, Metric] = {}
        self._buffers: list[list[Any]] = []  # in step with `_metrics`, to find new values quickly
        self._touched: dict[str, Metric] = {}  # keys with folded or merged values this interval
        self._devices = DeviceQueue(self._add_arrays)
        # An interval ends in two steps. First its keys are read, and a signal handler's values
        # wait. Then it is handed over and the keys start anew, which anyone can finish.
        self._is_reading = False
        self._unfinished: tuple[list[Metric], Callable[[], None] | None] | None = None
        self._close_shortcuts()

    def _close_shortcuts(self) -> None:
        """Send each key's next value down the slow path, and so through `_admit`."""
        self._log_buffers: dict[Any, list[float]] = {}
        self._count_buffers: dict[Any, list[int]] = {}
        self._known_calls: dict[tuple[Any, ...], Metric] = {}

    def _after_fork(self) -> None:
        """In a forked child: the pending values are the parent's, and its lock may be held."""
        self._lock = threading.RLock()
        self._timers = TimerTree()
        self._forget()

    def log(
        self,
        key: Key | Mapping[Any, Any],
        value: Any = None,
        # Meant to be given by name, but keyword-only defaults would cost a quarter of the call.
        reduce: str | None = None,
        window: float | None = None,
        ema_coeff: float | None = None,
        step: int | None = None,
    ) -> None:
        """Log a number, array or tensor under `key`, or each entry of a nested mapping.

        `reduce` is mean (the default), sum, min, max, last, ema, histogram, series or a
        registered name. `window=N` applies it to the newest N values, across reduces. The first
        call fixes these for a key. On a run, `step=` publishes as well. Misuse warns once.
        """
        if (
            type(value) is float
            and reduce is None
            and window is None
            and ema_coeff is None
            and step is None
        ):
            try:
                buffer = self._log_buffers[key]
            except (KeyError, TypeError):
                pass
            else:
                buffer.append(value)
                if len(buffer) >= _FOLD_AT:
                    self._fold_buffers()
                return
        if step is not None:
            self._log_at(step, "", key, value, reduce, window, ema_coeff)
        elif value is None and isinstance(key, Mapping):
            for name, item in self._entries(key):
                self._log_one(name, item, reduce, window, ema_coeff)
        else:
            self._log_one(key, value, reduce, window, ema_coeff)

    def count(self, key: Key, amount: Any = 1) -> None:
        """Add to a lifetime counter. Integers of any size stay exact."""
        try:
            buffer = self._count_buffers.get(key)
            if buffer is None or type(amount) is not int:
                self._count_slowly(key, amount)
                return
        except Exception as error:
            self._misused(key, error)
            return
        buffer.append(amount)
        if len(buffer) >= _FOLD_AT:
            self._fold_buffers()

    def timer(self, key: Key) -> Timer:
        """A context manager or decorator that logs the seconds each call takes."""
        return Timer(self, key)

    def _log_at(self, step: int, prefix: str, *call: Any) -> None:
        """`log(*call)`, and then publish the keys that start with `prefix`."""
        self.log(*call)
        self._notices.misuse("step", TypeError("step= publishes, which only a run can do"))

    def _admit(self) -> None:
        """Called before a key takes its first value. Subclasses start up or refuse here."""

    def _entries(self, mapping: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
        try:
            yield from flatten(mapping)
        except Exception as error:  # it contains itself, or another thread is changing it
            self._misused("a mapping", error)

    def _log_one(
        self,
        key: Any,
        value: Any,
        reduce: str | None,
        window: float | None,
        ema_coeff: float | None,
    ) -> None:
        if isinstance(value, list | tuple) and value and on_device(value[0]):
            for item in value:  # one by one, or joining them would wait for the device
                self._log_one(key, item, reduce, window, ema_coeff)
            return
        try:
            if type(value) in SCALAR_TYPES:
                value = float(value)
            elif not on_device(value):
                value = as_list_or_floats(value, _SMALL_ARRAY)
            metric = self._known_calls.get((key, reduce, window, ema_coeff))
            self._take(metric or self._metric_for_call(key, reduce, window, ema_coeff), value)
        except Exception as error:
            self._misused(key, error)

    def _metric_for_call(
        self, key: Any, reduce: str | None, window: float | None, ema_coeff: float | None
    ) -> Metric:
        name = key_name(key)
        with self._lock:
            self._admit()
            metric = self._metrics.get(name)
            if metric is None or metric.settings in (COUNTER, TIMER):
                metric = self._metric(name, settings_from(reduce, window, ema_coeff))
            held = metric.settings
            asked = settings_from(
                reduce or held.reduce,
                held.window if window is None else window,
                held.ema_coeff if ema_coeff is None and reduce in (None, "ema") else ema_coeff,
            )
            if asked != held:
                self._misused(name, ValueError(f"it was first logged with {held}, not {asked}"))
            if not metric.deferred:
                self._log_buffers[key] = metric.buffer
            self._known_calls[key, reduce, window, ema_coeff] = metric
            return metric

    def _take(self, metric: Metric, value: Any) -> None:
        """`value` is a float, a list of floats, a flat float64 array or a device tensor."""
        if type(value) is float and not metric.deferred:
            metric.buffer.append(value)
        elif on_device(value):
            self._defer(metric)
            self._devices.add(metric, value)
        elif metric.deferred:
            self._devices.add(metric, as_floats(value))
        elif type(value) is list:
            metric.buffer.extend(value)
        else:
            self._add_arrays(metric, [value])
        if len(metric.buffer) >= _FOLD_AT:
            self._fold_buffers()

    def _defer(self, metric: Metric) -> None:
        if not metric.deferred:
            with self._lock:
                self._close_shortcuts()
                metric.deferred = True

    def _count_slowly(self, key: Any, amount: Any) -> None:
        deferred = on_device(amount)
        if not deferred and type(amount) is not int:
            amount = as_amount(amount)
        with self._lock:
            self._admit()
            metric = self._metric(key_name(key), COUNTER)
            self._count_buffers[key] = metric.buffer
        if deferred:
            self._devices.add(metric, amount)
            return
        metric.buffer.append(amount)
        if len(metric.buffer) >= _FOLD_AT:
            self._fold_buffers()

    def _timed(self, key: Key, seconds: float) -> None:
        try:
            metric = self._known_calls.get((key, TIMER))
            if metric is None:
                with self._lock:
                    self._admit()
                    metric = self._known_calls[key, TIMER] = self._metric(key_name(key), TIMER)
            self._take(metric, float(seconds))
        except Exception as error:
            self._misused(key, error)

    def _metric(self, name: str, settings: Settings) -> Metric:
        """Find or create a key, under the lock. Raises ValueError if it has other settings."""
        metric = self._metrics.get(name)
        if metric is None:
            metric = self._metrics[name] = metric_for(name, settings)
            self._buffers.append(metric.buffer)
        elif metric.settings != settings:
            raise ValueError(f"it was first logged as {metric.settings}, not {settings}")
        return metric

    def _add_arrays(self, metric: Metric, arrays: list[Floats]) -> None:
        """Moves them out of the list."""
        with self._lock:
            if self._metrics.get(metric.key) is not metric:
                return  # deleted while its values were on a device
            if self._is_reading and metric.settings != COUNTER:
                while arrays:
                    metric.buffer += arrays.pop(0).tolist()
                return
            self._finish_interval()
            self._touched[metric.key] = metric
            try:
                metric.fold()
                metric.add(arrays)
            except Exception as error:  # a user's reducer
                self._misused(metric.key, error)

    def _fold_buffers(self) -> None:
        with self._lock:
            if self._is_reading:
                return
            if self._unfinished:
                self._finish_interval()
            touched = self._touched
            for metric in list(compress(self._metrics.values(), self._buffers)):
                touched[metric.key] = metric
                try:
                    metric.fold()
                except Exception as error:  # a user's reducer
                    raise_if_from_handler(error)
                    metric.buffer.clear()  # or every further `log` would try them again
                    self._misused(metric.key, error)

    def _finish_interval(self) -> None:
        """Under the lock. It may be cut short anywhere, and then be done again."""
        metrics, hand_over = self._unfinished or ((), None)
        if hand_over is not None:
            hand_over()
        for metric in metrics:
            self._touched.pop(metric.key, None)
            try:
                metric.roll()
            except Exception as error:
                self._reducer_failed(metric, error)
        self._unfinished = None

    def _reducer_failed(self, metric: Metric, error: Exception) -> None:
        """Warns even in strict mode: raising would lose the other keys."""
        raise_if_from_handler(error)
        self._notices.warn((metric.key, type(error)), f"{metric.key!r}: {error!r}")

    def _settle_devices(self) -> None:
        """Call without the lock: this waits for the device, and logging must go on meanwhile."""
        if self._devices:
            try:
                self._devices.settle()
            except Exception as error:
                self._misused("device tensors", error)

    def _misused(self, key: object, error: Exception) -> None:
        self._notices.misused_key(key, error)


_alive: "weakref.WeakSet[Intake]" = weakref.WeakSet()


def _after_fork() -> None:
    for logger in list(_alive):
        logger._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
