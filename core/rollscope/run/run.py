"""Run: what a trainer holds, from the start of a life to its end."""

import threading
import time
from collections.abc import Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn

from rollscope.journal.records import End, Note, Signal, now
from rollscope.link.address import Address
from rollscope.link.publisher import Publisher
from rollscope.media.encoder import Encoder
from rollscope.run import ending
from rollscope.run.claim import Claim
from rollscope.run.config_copy import Given
from rollscope.run.config_versions import ConfigVersions
from rollscope.run.dispatch import Dispatch
from rollscope.run.inbox import Inbox
from rollscope.run.publishing import Publishing, whole_step
from rollscope.run.sampler import Sampler
from rollscope.run.scope import RunScope
from rollscope.run.steering import Steerable, Steering
from rollscope.run.worker import Worker
from rollscope.run.writers import Writer
from rollscope.stats.values import Key, key_name, part_name, storable


class Run(Publishing, Steerable):
    """Made by `rollscope.init`. Nothing that it does blocks or raises for the disk or the app."""

    def __init__(
        self,
        claim: Claim,
        config: Given,
        address: Address | None,
        writers: Sequence[Writer],
        signals: bool,
        control: bool | str,
    ) -> None:
        self._start = claim.start
        super().__init__(claim, Dispatch(writers, self.name, claim.journal.path.parent))
        self._encoder = Encoder(claim.journal)
        self._ending = threading.RLock()
        self._signalled = False
        self._inbox: Inbox | None = None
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

    def text(self, key: Key, text: str, step: int | None = None) -> None:
        """Record text at `step`, or else at the newest published step."""
        try:
            name, text = key_name(key), storable(str(text))
            step = self._step if step is None else whole_step(step)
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
            return self._inbox.worker(key_name(str(name)))

    def finish(self, timeout: float = ending.EXIT_SECONDS) -> None:
        """Publish what is pending and end the run. It is also called at exit.

        Inside `except` or `finally`, the exception at hand decides the state, as it would in a
        `with` block. Waits up to `timeout` seconds for a slow disk, app or writer.
        """
        self._end(*ending.outcome(self._watch.error_in_flight()), timeout)

    def _picture(self, kind: str, key: Key, value: Any, step: int | None, fps: float) -> None:
        try:
            self._admit()
            name = key_name(key)
            if step is None:
                scope = max(filter(name.startswith, list(self._scope_steps)), key=len, default="")
                step = self._scope_steps.get(scope, self._step)
            at = self._first_step if step is None else whole_step(step)
            self._encoder.take(kind, name, value, at, fps)
        except Exception as error:
            self._misused(key, error)

    def _after_fork(self) -> None:
        super()._after_fork()
        self._ending = threading.RLock()
        self._refusal = "this is a forked copy of the run; log through run.worker(name)"

    def _steer(self, step: int | None, prefix: str) -> None:
        if self._steering is not None and step is not None and not prefix:
            self._steering.serve(step)

    def _is_busy_here(self) -> bool:
        """Whether a signal has interrupted this thread in the middle of our own work."""
        locks: Any = (self._ending, self._journal.lock, self._devices.lock, self._encoder.lock)
        return self._is_interrupted() or any(lock._is_owned() for lock in locks)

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
                    self._inbox.close(deadline)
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
