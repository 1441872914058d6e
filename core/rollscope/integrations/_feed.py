"""What the plug-ins share: a run that is fed numbers which another library has already reduced."""

import inspect
import os
import secrets
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rollscope.arrays import Floats
from rollscope.journal.records import Note, now
from rollscope.notices import Notices
from rollscope.run.ending import EXIT_SECONDS
from rollscope.run.publishing import Reporter
from rollscope.run.recorder import Recorder
from rollscope.run.run import Run
from rollscope.run.start import init
from rollscope.run.steps import whole_step
from rollscope.stats.metric import MEAN, Statistic
from rollscope.stats.report import Settings
from rollscope.stats.values import SCALAR_TYPES, as_floats, is_tensor, key_name

_FLUSH_SECONDS = 1.0
_SPARE_SLOW_DISK_SECONDS = 60.0


class Feed:
    """Starts its run on first use, and resumes it when it is used again after `finish`.

    A pickled copy holds no run, and goes on with the same one. `options` go to `init`; TypeError
    is raised for one that it does not have. Nothing else raises: misuse warns once.
    """

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        if unknown := sorted(set(options) - set(inspect.signature(init).parameters)):
            raise TypeError(f'"{unknown[0]}" is no option of rollscope.init')
        self.name = name
        self.options = {"dir": "runs", **options}
        if isinstance(self.options["dir"], str | Path):  # the trainer may change its directory
            self.options["dir"] = Path(self.options["dir"]).expanduser().absolute()
        if self.options.get("id") is None and not self.options.get("resume"):
            # Chosen now, so that copies made before the run starts all mean the same run.
            self.options |= {"id": secrets.token_hex(16), "resume": True}
        self.options["writers"] = list(options.get("writers", ()))
        self.path: Path | None = None  # of the run, once it has started
        self._config: dict[str, Any] = {}
        self._next_steps: dict[Any, int] = {}
        self._let_go()
        if (config := self.options.pop("config", None)) is not None:
            self._config = _plain_fields(config)

    def _let_go(self) -> None:
        self._run: Run | None = None
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._notices = Notices()
        self._waits_again_at = 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("_run", "_lock", "_notices")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._let_go()

    @property
    def is_open(self) -> bool:
        return self._run is not None and not self._run._recorder.refusal

    @property
    def run(self) -> Run:
        run = self._run
        return run if run is not None and not run._recorder.refusal else self.open()

    @property
    def has_commands(self) -> bool:
        """Whether some from the app wait for the next publish."""
        steering = None if self._run is None else self._run._steering
        return steering is not None and steering.has_commands

    def recorder(self) -> Recorder:
        """Raises ValueError if the run has been ended by someone else."""
        recorder = self.run._recorder
        recorder.admit()
        return recorder

    def open(self, **options: Any) -> Run:
        """Start the run unless it is open, with these further options for this life."""
        if self._pid != os.getpid():
            self._let_go()  # the run is the parent process's
        with self._lock:
            if self._run is None:
                run = self._start(self.options | options)
                self.options |= {"id": run.id, "resume": True}
                self.path, self._run = run.path, run
                if self._config:
                    run._config.replace(self._config)
            return self._run

    def point(
        self, key: Any, value: Any, step: Any, when: float | None = None, kind: Settings = MEAN
    ) -> bool:
        """One value as a point of its own. Without a step, it follows the key's last point.

        `when` is in seconds since 1970. A counter's value is its total. False on misuse.
        """
        try:
            run = self._run
            if run is None or (recorder := run._recorder).refusal:
                recorder = self.recorder()
            if type(value) is not float:
                value = as_number(value)
            if type(step) is not int or not -(2**63) <= step < 2**63:
                step = self.step_for(key, step)
            micros = now() if when is None else whole_step(round(when * 1e6))
            recorder.point(key, kind, value, step, micros)
            self._next_steps[key] = step + 1
        except Exception as error:
            self.misused(key, error)
            return False
        return True

    def spread(self, key: Any, values: Any, step: Any, reduce: str = "histogram") -> None:
        """Many values as one point, with their count, range and deviation."""
        try:
            recorder, step = self.recorder(), self.step_for(key, step)
            floats: Floats = as_floats(values)
            if not len(floats):
                return
            metric = Statistic(key_name(key), Settings(reduce))
            metric.add([floats])
            recorder.prepare(step, now(), [(metric, metric.summary())])()
            self._next_steps[key] = step + 1
        except Exception as error:
            self.misused(key, error)

    def anything(self, key: Any, value: Any, step: Any) -> None:
        """A number as a point, several as a histogram, and text as text. None is left out."""
        if isinstance(value, str):
            self.run.text(key, value, step)
        elif isinstance(value, list | tuple) or any(n != 1 for n in getattr(value, "shape", ())):
            self.spread(key, value, step)
        elif value is not None:
            self.point(key, value, step)

    def step_for(self, key: Any, step: Any) -> int:
        """Raises ValueError or TypeError. A fraction is cut off, as TensorBoard's writers do."""
        return self._next_steps.get(key, 0) if step is None else whole_step(int(step))

    def count_from(self, totals: Mapping[str, float], seconds_ago: float = 0.0) -> None:
        """Say where counters stood at some moment, so that their rates are taken from there."""
        then = now() - round(seconds_ago * 1e6)
        self.run._recorder.note(Note(then, None, "restore", data=totals))

    def before_publish(self, reporter: Reporter) -> None:
        """Have it called before each publish of this life of the run, and before its end."""
        self.run._add_reporter(reporter, "")

    def configure(self, config: Any) -> None:
        """Add these fields to the run's config, which other libraries give late and in parts."""
        try:
            merged = self._config | _plain_fields(config)
            if merged != self._config:
                self.recorder()
                self._config = merged
                self.run._config.replace(merged)
        except Exception as error:
            self.misused("config", error)

    def flush(self) -> None:
        """Wait briefly until all so far is with the OS. A stalled disk is seldom waited for."""
        began = time.monotonic()
        if self._run is not None and self.is_open and began >= self._waits_again_at:
            self._run._recorder.flush(began + _FLUSH_SECONDS)
            if time.monotonic() >= began + _FLUSH_SECONDS:
                self._waits_again_at = began + _SPARE_SLOW_DISK_SECONDS

    def finish(self, state: str | None = None, text: str = "", step: int | None = None) -> None:
        """End the run, by default as an exception in flight says. The rest goes to `step`."""
        run, self._run = self._run, None
        if run is None:
            return
        if step is not None:
            run._steps.newest[""] = step
        if state is None:
            run.finish()
        else:
            run._end(state, text, EXIT_SECONDS)

    def misused(self, key: object, error: Exception) -> None:
        self._notices.misused_key(key, error)

    def _start(self, options: dict[str, Any]) -> Run:
        return init(self.name, **options)


def as_number(value: Any) -> float:
    """Raises TypeError for anything but one number, in whatever container."""
    if type(value) in SCALAR_TYPES:
        return float(value)
    if is_tensor(value) and value.numel() == 1:
        return float(value.detach().item())
    if len(values := as_floats(value)) != 1:
        raise TypeError(f"expected one number, got {len(values)}")
    return float(values[0])


def _plain_fields(config: Any) -> dict[str, Any]:
    from rollscope.run.config_copy import recorded_form

    if not isinstance(fields := recorded_form(config), dict):
        raise TypeError(f"expected a mapping, dataclass or namespace, got {type(config).__name__}")
    return fields
