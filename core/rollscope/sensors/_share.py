"""A share of the agents on its way to a worker, the work on it, and the answer."""

import pickle
import traceback
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from rollscope.sensors._packing import Packer, receive_classes
from rollscope.sensors._sensor import (
    Readings,
    Scene,
    SensorError,
    Sensors,
    described,
    step_sensors,
)

if TYPE_CHECKING:
    from rollscope.stats.scope import Scope

START_SECONDS = 120.0  # for a worker to start, and to import what its sensors need

Share = list[tuple[Any, Sensors]]  # agents with their worker sensors
Stepped = list[tuple[Readings, Sensors]]  # in the share's order


class Job(NamedTuple):
    """All pickled. `classes` and `constants` are empty if the worker has them already."""

    classes: bytes
    constants: bytes
    frame: bytes
    share: bytes


class Failed(NamedTuple):
    """In plain values, since an exception may not survive pickling."""

    place: int | None  # of the agent in the share; None if no sensor is to blame
    sensor: str
    problem: str
    trace: str


class Lost(Exception):
    """A worker died or hangs. The message goes on from "the worker"."""


class Line(Protocol):
    """The way to one worker's `Station`. One job is under way at a time.

    In a forked copy, `dismiss` and `end` leave the worker alone.
    """

    def send(self, job: Job, rehearse: bool, timeout: float) -> None:
        """A failure shows in `receive`."""

    def receive(self, timeout: float) -> bytes:
        """Raises Lost."""

    def dismiss(self) -> None:
        """Ask the worker to report and end."""

    def end(self, timeout: float) -> None:
        """Kill the worker, after waiting this long for it to end by itself."""


def timed(timers: "Scope | None", key: str) -> AbstractContextManager[None]:
    return nullcontext() if timers is None else timers.timer(key)


def step_share(
    share: Share, frame: Any, constants: Any, packer: Packer, timers: "Scope | None"
) -> bytes:
    """A pickled `Stepped`. Raises SensorError."""
    stepped = [
        (step_sensors(sensors, Scene(agent, frame, constants, {}), timers), sensors)
        for agent, sensors in share
    ]
    parts = ((agent, part) for (agent, _), own in zip(share, stepped, strict=True) for part in own)
    return packer.pack_sensors(stepped, parts)


class Station:
    """The worker's end. It keeps no sensor between jobs, so that losing it loses nothing."""

    def __init__(self, logger: Any) -> None:
        self._logger = logger
        self._scope: Scope | None = None if logger is None else logger.scope("sensors")
        self._timers = self._scope and self._scope.scope("work")
        self._packer = Packer()
        self._constants: Any = None

    def work(self, rehearse: bool, *parts: bytes) -> bytes:
        """Takes a `Job`'s parts, and returns a pickled `Stepped` or `Failed`.

        A rehearsal only unpickles the job, which imports whatever it needs.
        """
        share: Share = []
        try:
            job = Job(*parts)
            with timed(None if rehearse else self._scope, "work"):
                if job.classes:
                    receive_classes(job.classes)
                if job.constants:
                    self._constants = pickle.loads(job.constants)
                frame, share = pickle.loads(job.frame), pickle.loads(job.share)
                if rehearse:
                    return pickle.dumps([])
                answer = step_share(share, frame, self._constants, self._packer, self._timers)
        except Exception as error:
            return pickle.dumps(_failed(error, share))
        if self._scope is not None:
            self._scope.count("agent_steps", len(share))
        return answer

    def close(self) -> None:
        if self._logger is not None:
            self._logger.close()


def _failed(error: Exception, share: Share) -> Failed:
    trace = "".join(traceback.format_exception(error.__cause__ or error))
    if isinstance(error, SensorError):
        for place, (agent, _) in enumerate(share):
            if agent is error.agent:
                return Failed(place, error.sensor, error.problem, trace)
    return Failed(None, "", described(error), trace)
