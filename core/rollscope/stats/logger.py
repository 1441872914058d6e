"""MetricsLogger: reading, reducing, merging and saving what has been logged."""

import secrets
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

from rollscope import limits
from rollscope.stats.intake import Intake
from rollscope.stats.metric import Counter, Metric, decode_exact, metric_for, plain
from rollscope.stats.report import Deliveries, Part, Report
from rollscope.stats.scope import Scope
from rollscope.stats.summary import Summary, Throughput
from rollscope.stats.values import Key, key_name, nest, part_name, within

_T = TypeVar("_T")
_REQUIRED: Any = object()
_STATE_VERSION = 1


class _SavedMetric(msgspec.Struct):
    part: Part
    pending: bool
    carried: Any


class _SavedState(msgspec.Struct):
    version: int
    metrics: dict[str, _SavedMetric]
    deliveries: dict[str, list[int]]


class MetricsLogger(Intake):
    """Gathers values by key and reduces them. Loggers merge into trees of any depth.

    Every method may be called from any thread. Reports always carry counters as deltas; those of
    a `root` logger also read as lifetime totals. `clock` gives seconds, for timers and rates.
    """

    def __init__(self, root: bool = False, clock: Callable[[], float] = time.monotonic) -> None:
        self._root = root
        super().__init__(clock)

    def _forget(self) -> None:
        super()._forget()
        # A new life has a new name, so that its reports are not taken for an earlier life's.
        self._source = secrets.token_hex(8)
        self._reports_made = 0
        self._deliveries = Deliveries()
        self._latest_merge: dict[str, list[Part]] = {}
        self._restored_at = self._clock()
        # By prefix, since a scope ends its intervals apart: when the last one ended, and for the
        # last that took any time, its seconds and what each key added in it.
        self._intervals: dict[str, tuple[float, float, dict[str, float]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._root, self._clock, self.state_dict())

    def __contains__(self, key: Key) -> bool:
        with self._lock:
            return bool(self._under(key_name(key)))

    def scope(self, prefix: Key | int) -> Scope:
        """A view of this logger that puts `prefix/` before every key."""
        return Scope(self, part_name(prefix))

    def peek(
        self, key: Key | None = None, default: Any = _REQUIRED, *, latest_merged_only: bool = False
    ) -> Any:
        """The present value of a key, or a nested dict for a prefix or for everything.

        With `latest_merged_only`, what the last `merge` call brought, alone. Raises KeyError for
        an unknown key that has no `default`.
        """
        name = "" if key is None else key_name(key)
        self._settle_devices()
        with self._lock:
            self._fold_buffers()
            found = self._under(name)
            if name and not found:
                if default is _REQUIRED:
                    raise self._unknown(name)
                return default
            if latest_merged_only:
                found = [self._latest_merged(metric) for metric in found]
            if name in self._metrics:
                return found[0].value()
            start = len(name) + 1 if name else 0
            return nest({metric.key[start:]: metric.value() for metric in found})

    def summary(self, key: Key) -> Summary:
        """Statistics of a key since the last reduce, or over its window. Raises KeyError."""
        self._settle_devices()
        with self._lock:
            return self._folded(key).summary()

    def throughput(self, key: Key) -> Throughput:
        """How fast a counter or a sum grows. Raises KeyError, or ValueError for other keys.

        While no time has passed since the last reduce, the interval before it stands in.
        """
        self._settle_devices()
        with self._lock:
            metric = self._folded(key)
            amounts = metric.amounts()
            if amounts is None:
                raise ValueError(f"{metric.key!r} has no throughput; only counters and sums do")
            now = self._clock()
            ended, last_seconds, last_amounts = self._last_interval(metric.key)
            seconds, amount = now - ended, amounts[0]
            if seconds <= 0:
                seconds, amount = last_seconds, last_amounts.get(metric.key, 0)
            since_restore = now - self._restored_at
            return Throughput(
                amount / seconds if seconds > 0 else 0.0,
                amounts[1] / since_restore if since_restore > 0 else 0.0,
            )

    def reduce(self) -> Report:
        """End the interval, and return what it gathered."""
        self._settle_devices()
        with self._lock:
            taken = self._end_interval(self._part_and_value)
            self._reports_made += 1
            parts = {metric.key: part for metric, (part, _) in taken}
            values = {metric.key: value for metric, (_, value) in taken}
            return Report(self._source, self._reports_made, parts, values)

    def merge(self, *reports: Report, prefix: Key | None = None) -> None:
        """Take in other loggers' reports, under `prefix/` if given. A repeat counts once."""
        start = "" if prefix is None else key_name(prefix) + "/"
        with self._lock:
            together: dict[str, list[Part]] = {}
            for report in reports:
                if not isinstance(report, Report):
                    wrong = TypeError(
                        f"expected what reduce() returns, got {type(report).__name__}"
                    )
                    self._misused("merge", wrong)
                elif self._deliveries.admit(f"{report._source}/{start}", report._number):
                    for key, part in report._parts.items():
                        together.setdefault(start + key, []).append(part)
            self._fold_buffers()
            self._latest_merge = {
                key: self._merge_parts(key, parts) for key, parts in together.items()
            }

    def delete(self, key: Key) -> None:
        """Forget a key, or every key below a prefix, with its settings. Raises KeyError."""
        with self._lock:
            found = self._under(key_name(key))
            if not found:
                raise self._unknown(key_name(key))
            self._close_shortcuts()
            self._finish_interval()
            for metric in found:
                self._touched.pop(metric.key, None)
                self._latest_merge.pop(metric.key, None)
            gone = set(found)
            kept = {key: metric for key, metric in self._metrics.items() if metric not in gone}
            self._metrics, self._buffers = kept, [metric.buffer for metric in kept.values()]

    def reset(self) -> None:
        """Forget everything."""
        with self._lock:
            self._forget()

    def state_dict(self) -> dict[str, Any]:
        """A snapshot made of plain Python values, which the default `torch.load` accepts."""
        self._settle_devices()
        with self._lock:
            self._fold_buffers()
            metrics = {
                key: _SavedMetric(metric.part(), key in self._touched, metric.carried())
                for key, metric in self._metrics.items()
            }
            saved = _SavedState(_STATE_VERSION, metrics, self._deliveries.state())
            state: dict[str, Any] = msgspec.to_builtins(saved)
            return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Replace everything by a snapshot. Raises ValueError, changing nothing, if it is none."""
        try:
            if state["version"] > _STATE_VERSION:
                raise ValueError("a newer rollscope wrote it; upgrade rollscope")
            saved = msgspec.convert(dict(state), _SavedState)
            metrics = {}
            for key, entry in saved.metrics.items():
                metric = metrics[key] = metric_for(_readable(key), entry.part.settings)
                if entry.pending:
                    metric.merge([entry.part])
                metric.carry(entry.carried)
        except (KeyError, TypeError, ValueError, msgspec.ValidationError) as error:
            raise ValueError(f"cannot load this as a logger's state_dict: {error!r}") from error
        with self._lock:
            self._forget()
            self._metrics, self._buffers = metrics, [metric.buffer for metric in metrics.values()]
            self._touched = {key: metrics[key] for key in metrics if saved.metrics[key].pending}
            self._deliveries = Deliveries(saved.deliveries)

    def _end_interval(
        self,
        read: Callable[[Metric], _T],
        prefix: str = "",
        prepare: Callable[[list[tuple[Metric, _T]]], Callable[[], None] | None] | None = None,
    ) -> list[tuple[Metric, _T]]:
        """Under the lock: `read` each key that has new values, then start its next interval.

        `prepare` turns what was read into a call that hands it over, and that may be repeated.
        Whatever interrupts this, the values are handed over once or are still pending.
        """
        self._fold_buffers()
        taken = []
        amounts = {}
        if self._touched and not self._is_reading:
            try:
                self._is_reading = True
                ended = [m for key, m in self._touched.items() if key.startswith(prefix)]
                for metric in ended:
                    try:
                        if not metric.is_blank:
                            taken.append((metric, read(metric)))
                            if added := metric.amounts():
                                amounts[metric.key] = added[0]
                    except Exception as error:
                        self._reducer_failed(metric, error)
                self._unfinished = ended, prepare(taken) if prepare and taken else None
                self._finish_interval()
            finally:
                self._is_reading = False
                if self._unfinished:
                    self._finish_interval()
        if (now := self._clock()) > (began := self._last_interval(prefix)[0]):
            self._intervals[prefix] = (now, now - began, amounts)
        return taken

    def _last_interval(self, key: str) -> tuple[float, float, dict[str, float]]:
        last: tuple[float, float, dict[str, float]] = (self._restored_at, 0.0, {})
        for prefix, interval in self._intervals.items():
            if interval[0] > last[0] and key.startswith(prefix):
                last = interval
        return last

    def _part_and_value(self, metric: Metric) -> tuple[Part, Any]:
        part = metric.part()
        if not self._root and type(metric) is Counter:
            return part, plain(decode_exact(part.state))
        return part, metric.value()

    def _merge_parts(self, key: str, parts: list[Part]) -> list[Part]:
        """Under the lock: merge those parts that have the key's settings, and return them."""
        try:
            self._admit()
            metric = self._metrics.get(key) or self._metric(_readable(key), parts[0].settings)
            fitting = [part for part in parts if part.settings == metric.settings]
            if fitting:
                self._touched[key] = metric
                metric.merge(fitting)
        except Exception as error:
            self._misused(key, error)
            return []
        if len(fitting) < len(parts):
            other = next(part.settings for part in parts if part.settings != metric.settings)
            self._misused(key, ValueError(f"it is {metric.settings} here, {other} in a report"))
        return fitting

    def _latest_merged(self, metric: Metric) -> Metric:
        alone = metric_for(metric.key, metric.settings)
        alone.merge(self._latest_merge.get(metric.key, []))
        return alone

    def _under(self, name: str) -> list[Metric]:
        if name in self._metrics:
            return [self._metrics[name]]
        prefix = name + "/" if name else ""
        return [metric for key, metric in self._metrics.items() if key.startswith(prefix)]

    def _folded(self, key: Key) -> Metric:
        self._fold_buffers()
        if (name := key_name(key)) not in self._metrics:
            raise self._unknown(name)
        return self._metrics[name]

    def _unknown(self, name: str) -> KeyError:
        from difflib import get_close_matches

        near = get_close_matches(name, self._metrics, n=1)
        hint = f'; did you mean "{near[0]}"?' if near else ""
        return KeyError(f'nothing has been logged as "{name}"{hint}')


def _readable(key: str) -> str:
    """Prefixes make a key longer than any that was logged. Raises ValueError."""
    return within(key, limits.KEY_CHARACTERS)


def _restored(root: bool, clock: Callable[[], float], state: dict[str, Any]) -> MetricsLogger:
    logger = MetricsLogger(root, clock)
    logger.load_state_dict(state)
    return logger
