"""A pulse: how a run and its workers are doing, recorded every few seconds as an attachment.

It is written whether or not the trainer publishes, so it also tells of a trainer that is stuck.
Totals count from the start of the segment, so any two pulses give the rates between them.
"""

import msgspec

KEY = "system/pulse"
KIND = "pulse"

SpentRows = list[tuple[tuple[str, ...], float]]  # the keys from the outermost timer in, and seconds


class Lane(msgspec.Struct, array_like=True):
    """The timers of one of the trainer's threads, or of all workers together."""

    name: str
    seconds: float  # that have passed; for the workers, added up
    spent: SpentRows


class Gpu(msgspec.Struct, array_like=True):
    index: int
    use: float  # percent
    memory: int  # bytes, of all processes


class WorkerPulse(msgspec.Struct, array_like=True, gc=False):
    name: str
    host: str = ""
    pid: int = 0
    state: str = "running"  # or closed, or lost
    restarts: int = 0
    cpu: float | None = None  # percent of one core
    memory: int = 0  # resident bytes
    silence: float = 0.0  # seconds since its last report
    counter: str = ""  # the one that measures its work
    reports: int = 0  # that added to that counter
    work: float = 0.0
    busy: float = 0.0  # seconds inside timers, other than those named as waiting
    measured: float = 0.0  # `Pulse.seconds` at which `work` and `busy` were read


class Pulse(msgspec.Struct, array_like=True):
    seconds: float = 0.0  # since the segment began, by a clock that is never set
    publishes: int = 0
    cpu: float | None = None  # of the trainer's process
    memory: int = 0
    host: str = ""
    pid: int = 0
    gpus: list[Gpu] = []
    open_timers: list[str] = []
    threads: list[Lane] = []
    workers_lane: Lane | None = None
    workers: list[WorkerPulse] = []


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Pulse).decode


def decode(payload: bytes) -> Pulse | None:
    """None if it is not a pulse."""
    try:
        return _decode(payload)
    except (msgspec.MsgspecError, ValueError):
        return None
