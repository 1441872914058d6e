"""Run: a root logger whose intervals go to the journal, the link and the writers."""

import operator
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, NoReturn

from rollscope.journal import points
from rollscope.journal.records import Attachment, End, Note, Signal, now
from rollscope.link.publisher import Publisher
from rollscope.media.encoder import Encoder
from rollscope.run import ending
from rollscope.run.claim import Claim
from rollscope.run.config_copy import Given
from rollscope.run.config_versions import ConfigVersions
from rollscope.run.counters import PastCounter
from rollscope.run.dispatch import Dispatch
from rollscope.run.inbox import Inbox
from rollscope.run.recorder import Recorder
from rollscope.run.sampler import Sampler
from rollscope.run.steering import Steerable, Steering
from rollscope.run.worker import Worker, close_workers_here, worker_for
from rollscope.run.writers import Writer
from rollscope.stats.logger import MetricsLogger
from rollscope.stats.metric import COUNTER, MEAN, Counter, Metric, as_float, encode_exact
from rollscope.stats.report import Settings
from rollscope.stats.scope import Scope
from rollscope.stats.values import SCALAR_TYPES, Key, key_name, part_name, storable

_MOST_ROW_SHAPES = 64
_summary = operator.methodcaller("summary")


class _RowShape(NamedTuple):
    """Keys that were logged together as plain means, and can next time skip reducing."""

    packed_keys: bytes
    buffers: list[list[Any]]


class RunScope(Scope):
    _logger: "Run"

    def scope(self, prefix: Key | int) -> "RunScope":
        return RunScope(self._logger, f"{self._prefix}/{part_name(prefix)}")

    def publish(self, step: int) -> None:
        """Publish this scope's keys alone."""
        self._logger._publish(step, self._prefix + "/")

    def text(self, key: Key, text: str, step: int | None = None) -> None:
        self._logger.text(self._key(key), text, step)

    def image(self, key: Key, image: Any, step: int | None = None) -> None:
        self._logger.image(self._key(key), image, step)

    def video(self, key: Key, frames: Any, step: int | None = None, *, fps: float = 30) -> None:
        self._logger.video(self._key(key), frames, step, fps=fps)


class Run(MetricsLogger, Steerable):
    """Made by `rollscope.init`. Nothing that it does blocks or raises for the disk or the app."""

    def __init__(
        self,
        claim: Claim,
        config: Given,
        address: Path | None,
        writers: Sequence[Writer],
        signals: bool,
        control: bool | str,
    ) -> None:
        super().__init__(root=True)
        self._start, self._journal = claim.start, claim.journal
        self._recorder = Recorder(claim.journal)
        self._encoder = Encoder(claim.journal)
        self._refusal = ""  # why no more is taken
        self._ending = threading.RLock()
        self._signalled = False
        self._inbox: Inbox | None = None
        self._reporters: list[weakref.WeakMethod[Callable[[int], None]]] = []
        self._last_reports: set[Callable[[int], None]] = set()  # called before the last publish
        self._step: int | None = None  # of this life's newest publish
        self._scope_steps: dict[str, int] = {}  # the same for each scope that publishes itself
        self._publishing = threading.RLock()  # keeps a call's values and its step together
        self._first_step = 0
        self._restored_time = claim.start.time
        self._past_counters: dict[str, PastCounter] = {}
        if claim.past is not None:
            self._first_step = max(claim.past.last_steps(), default=-1) + 1  # it hides nothing
            self._past_counters = {key: PastCounter(claim.past, key) for key in claim.past}
            self._seed_counters()
        self._dispatch = Dispatch(writers, self.name, self.path)
        self._config = ConfigVersions(self, config, claim.past.events if claim.past else ())
        self._steering = Steering(self, blocks=control != "cooperative") if control else None
        obey = self._steering.receive if self._steering else None
        self._link = address and Publisher(address, claim.start, claim.index, claim.journal, obey)
        self._sampler = Sampler(self)
        self._watch = ending.Watch(self, signals)

    @property
    def name(self) -> str:
        """The name given to `init`, with a suffix if that was in use."""
        return self._start.name + self._start.suffix

    @property
    def id(self) -> str:
        """What `init(id=..., resume=True)` finds this run by."""
        return self._start.id

    @property
    def path(self) -> Path:
        """The run's folder."""
        return self._journal.path.parent

    @property
    def config(self) -> Any:
        """A frozen copy of the config given to `init`, or the newest version after a live edit."""
        return self._config.current

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._end(*ending.outcome(error), ending.EXIT_SECONDS)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a run stays in its own process; send run.worker(name) instead")

    def __repr__(self) -> str:
        return f"<Run {self.name!r} in {self.path}>"

    def scope(self, prefix: Key | int) -> RunScope:
        """A view of this run that puts `prefix/` before every key."""
        return RunScope(self, part_name(prefix))

    def publish(self, step: int | None = None) -> None:
        """Record one point for each key with new values. Without a step, the last one plus 1."""
        if step is None:
            step = self._first_step if self._step is None else self._step + 1
        self._publish(step)

    def text(self, key: Key, text: str, step: int | None = None) -> None:
        """Record text at `step`, or else at the newest published step."""
        try:
            name, text = key_name(key), storable(str(text))
            step = self._step if step is None else _whole(step)
            with self._lock:
                self._admit()
                self._journal.add(Note(now(), step, "text", name, text))
                self._dispatch.send("write_text", step or 0, name, text)
        except Exception as error:
            self._misused(key, error)

    def image(self, key: Key, image: Any, step: int | None = None) -> None:
        """Record an array, tensor, Pillow image or figure, by default at the newest step."""
        self._picture("image", key, image, step, 1.0)

    def video(self, key: Key, frames: Any, step: int | None = None, *, fps: float = 30) -> None:
        """Record a short clip: a list of images, or an array or tensor with frames first."""
        self._picture("video", key, frames, step, fps)

    def worker(self, name: str) -> Worker:
        """A picklable logger for another process or Ray actor, which reports to this run."""
        with self._lock:
            if self._inbox is None:
                self._inbox = Inbox(self, self._start.life, not self._refusal, self._sampler.roster)
            return worker_for(self._inbox.address, key_name(str(name)))

    def finish(self, timeout: float = ending.EXIT_SECONDS) -> None:
        """Publish what is pending and end the run. It is also called at exit.

        Inside `except` or `finally`, the exception at hand decides the state, as it would in a
        `with` block. Waits up to `timeout` seconds for a slow disk, app or writer.
        """
        self._end(*ending.outcome(self._watch.error_in_flight()), timeout)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        with self._lock:
            super().load_state_dict(state)
            self._restored_time = now()
            self._past_counters = {
                k: c for k, c in self._past_counters.items() if k not in self._metrics
            }
            self._note_restore([m for m in self._metrics.values() if isinstance(m, Counter)])
            self._seed_counters()

    def _before_publish(self, report: Callable[[int], None]) -> None:
        """Call this bound method with the step before each publish, while its object lives."""
        self._reporters = [*(r for r in self._reporters if r()), weakref.WeakMethod(report)]

    def _attach(self, key: str, kind: str, payload: bytes, step: int) -> None:
        """Record bytes under a key. Any thread may. Raises ValueError if they are too many."""
        if not self._refusal:
            self._journal.add(Attachment(now(), step, key, kind, payload))

    def _picture(self, kind: str, key: Key, value: Any, step: int | None, fps: float) -> None:
        try:
            self._admit()
            name = key_name(key)
            if step is None:
                scope = max(filter(name.startswith, list(self._scope_steps)), key=len, default="")
                step = self._scope_steps.get(scope, self._step)
            at = self._first_step if step is None else _whole(step)
            self._encoder.take(kind, name, value, at, fps)
        except Exception as error:
            self._misused(key, error)

    def _close_shortcuts(self) -> None:
        super()._close_shortcuts()
        self._row_shapes: dict[tuple[Any, ...], _RowShape] = {}

    def _after_fork(self) -> None:
        super()._after_fork()
        self._ending, self._publishing = threading.RLock(), threading.RLock()
        self._refusal = "this is a forked copy of the run; log through run.worker(name)"

    def _admit(self) -> None:
        if self._refusal:
            raise ValueError(self._refusal)

    def _metric(self, name: str, settings: Settings) -> Metric:
        if settings != COUNTER and name in self._past_counters and name not in self._touched:
            del self._past_counters[name]  # it was a counter in an earlier life only
            self.delete(name)
        return super()._metric(name, settings)

    def _log_at(self, step: int, prefix: str, *call: Any) -> None:
        if self._is_interrupted():
            self.log(*call)
            return
        with self._publishing:
            is_row = call[1] is call[2] is call[3] is call[4] is None and isinstance(
                call[0], Mapping
            )
            if not (is_row and not self._dispatch and self._publish_row(call[0], step)):
                self.log(*call)
            published = self._record_interval(step, prefix)
        self._steer(published, prefix)

    def _publish_row(self, mapping: Mapping[Any, Any], step: Any) -> bool:
        """The mean of one value is that value: such a row goes to the journal as it is."""
        values = tuple(mapping.values())
        if not SCALAR_TYPES.issuperset(map(type, values)):
            mapping = dict(self._entries(mapping))
            values = tuple(mapping.values())
            if not SCALAR_TYPES.issuperset(map(type, values)):
                return False
        keys = tuple(mapping)
        with self._lock:
            shape = self._row_shapes.get(keys) or self._row_shape(keys)
            touched = self._touched
            if (
                shape is None
                or any(shape.buffers)
                or (touched and not touched.keys().isdisjoint(keys))
            ):
                return False
            try:
                row = (_whole(step), now(), shape.packed_keys, points.pack_values(values), None)
            except Exception:
                return False  # the long way says what is wrong
            self._journal.add_row(row)
        return True

    def _row_shape(self, keys: tuple[Any, ...]) -> _RowShape | None:
        metrics = [m for key in keys if (m := self._metrics.get(key)) and not m.deferred]
        if self._refusal or not keys or [m.settings for m in metrics] != [MEAN] * len(keys):
            return None
        if len(self._row_shapes) >= _MOST_ROW_SHAPES:
            self._row_shapes.clear()
        shape = _RowShape(self._recorder.packed_keys(metrics), [m.buffer for m in metrics])
        self._row_shapes[keys] = shape
        return shape

    def _publish(self, step: int, prefix: str = "", steer: bool = True) -> None:
        if self._is_interrupted():
            return
        with self._publishing:
            published = self._record_interval(step, prefix)
        if steer:
            self._steer(published, prefix)

    def _is_interrupted(self) -> bool:
        """Whether a signal handler is calling from inside a publish. Its values then wait."""
        publishing: Any = self._publishing
        return bool(publishing._is_owned() or self._lock._is_owned())  # type: ignore[attr-defined]

    def _steer(self, step: int | None, prefix: str) -> None:
        if self._steering is not None and step is not None and not prefix:
            self._steering.serve(step)

    def _record_interval(self, step: int, prefix: str) -> int | None:
        """Returns the step as an int, or None if nothing could be published."""
        try:
            self._admit()
            step = _whole(step)
        except (TypeError, ValueError) as error:
            self._misused("publish", error)
            return None
        for reporter in self._reporters:
            try:
                if report := reporter():
                    report(step)
            except Exception as error:
                self._misused("publish", error)
        self._settle_devices()
        with self._lock:
            if prefix:
                self._scope_steps[prefix] = step
            else:
                self._step = step
            if self._past_counters:
                self._place_counters(step, prefix)
            if taken := self._end_interval(_summary, prefix):
                self._recorder.record(step, taken)
                if self._dispatch:
                    self._dispatch.send("write_summaries", step, {m.key: s for m, s in taken})
        return step

    def _seed_counters(self) -> None:
        """Until its first point says where a counter resumes, it keeps its last total."""
        for key, past in self._past_counters.items():
            self._metric(key, COUNTER).carry(encode_exact(past.total()))

    def _place_counters(self, step: int, prefix: str) -> None:
        self._fold_buffers()
        placed = []
        for key, counter in self._touched.items():
            if (
                key in self._past_counters
                and key.startswith(prefix)
                and isinstance(counter, Counter)
            ):
                counter.restored = self._past_counters.pop(key).total(before=step)
                placed.append(counter)
        self._note_restore(placed)

    def _note_restore(self, counters: list[Counter]) -> None:
        if counters and not self._refusal:
            totals = {counter.key: as_float(counter.restored) for counter in counters}
            self._journal.add(Note(self._restored_time, self._step, "restore", data=totals))

    def _publish_pending(self) -> None:
        for report in list(self._last_reports):
            try:
                report(self._first_step if self._step is None else self._step)
            except Exception as error:
                self._misused("publish", error)
        if self._is_interrupted():
            return
        self._settle_devices()
        for prefix in sorted(self._scope_steps, key=len, reverse=True):
            self._publish(self._scope_steps[prefix], prefix)
        self._fold_buffers()
        if self._touched:
            self._publish(self._first_step if self._step is None else self._step, steer=False)

    def _is_busy_here(self) -> bool:
        """Whether a signal has interrupted this thread in the middle of our own work."""
        if self._is_interrupted():
            return True
        locks: Any = (self._lock, self._ending, self._journal.lock, self._devices.lock)
        return any(lock._is_owned() for lock in (*locks, self._encoder.lock))

    def _save_for_signal(self, is_fatal: bool, timeout: float) -> None:
        self._note_signal("SIGTERM")
        if is_fatal:
            self._end("stopped", "SIGTERM", timeout)
        else:
            self._flush(timeout)  # the program may well go on, to save a checkpoint

    def _note_signal(self, name: str) -> None:
        self._signalled = True
        self._journal.add(Signal(now(), name), essential=True)

    def _flush(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        self._publish_pending()
        self._encoder.flush(deadline)
        self._journal.flush(deadline)
        if self._link:
            self._link.flush(deadline)

    def _end(self, state: str, text: str, timeout: float) -> None:
        deadline = time.monotonic() + min(timeout, threading.TIMEOUT_MAX / 2)
        with self._ending:
            if self._refusal:
                return
            # A resume leaves out what was counted in work that was cut short: see PastCounter.
            cut_short = None if state == "finished" else now()
            try:
                if self._inbox is not None:
                    close_workers_here(self._inbox.address, deadline)
                    self._inbox.close()
                self._publish_pending()
                self._sampler.close(deadline)
                self._encoder.flush(deadline)
            finally:
                with self._lock:
                    self._refusal = "the run has finished"
                    self._close_shortcuts()
                self._encoder.close()
                if self._signalled and state != "failed":
                    state, text = "stopped", "SIGTERM"
                elif state == "finished" and self._has_seen_stop:
                    state, text = "stopped", "from the app"
                end = End(cut_short or now(), state, storable(text[-100_000:]))
                self._journal.add(end, essential=True)
                self._journal.begin_closing()
                self._dispatch.begin_closing()
                if self._link:
                    self._link.close(deadline)
                self._journal.close(max(deadline, time.monotonic() + min(timeout, 0.25)))
                self._dispatch.close(deadline)
                self._watch.cancel()


def _whole(step: Any) -> int:
    try:
        number = int(step)
        if number == step and -(2**63) <= number < 2**63:
            return number
    except (TypeError, ValueError, OverflowError, RuntimeError):
        pass
    raise ValueError(f"a step is a whole number within 64 bits, not {step!r:.50}")
