"""Workers as Ray actors. They have no names, so no other simulation can find them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError

from rollscope.sensors._parallel import Lost
from rollscope.sensors._share import Job, Station

_INLINE_BYTES = 100_000  # above this, Ray would store an argument once for each call
# An actor that reserves a CPU waits for ever on a cluster whose CPUs are all reserved.
_OPTIONS = {"num_cpus": 0, "scheduling_strategy": "SPREAD"}


def cluster_cpus() -> int:
    resources: Any = ray.cluster_resources
    return int(resources().get("CPU", 1))


class Actors:
    """Starts one resolver's actors, and stores what is large once for all of them."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        if shared := sorted({"name", "get_if_exists", "lifetime"} & set(options)):
            raise ValueError(f'actor_options cannot set "{shared[0]}": a resolver owns its actors')
        remote: Any = ray.remote(Station)
        self._class = remote.options(**{**_OPTIONS, **options})
        self._stored: dict[str, tuple[bytes, Any]] = {}

    def start(self, logger: Any) -> "RayLine":
        return RayLine(self._class.remote(logger), self)

    def argument(self, role: str, packed: bytes) -> Any:
        if len(packed) < _INLINE_BYTES:
            return packed
        if role not in self._stored or self._stored[role][0] is not packed:
            self._stored[role] = (packed, ray.put(packed))
        return self._stored[role][1]


class RayLine:
    def __init__(self, actor: Any, actors: Actors) -> None:
        self._actor, self._actors = actor, actors
        self._pending: Any = None

    def send(self, job: Job, rehearse: bool, timeout: float) -> None:
        common = map(self._actors.argument, Job._fields, (job.classes, job.constants, job.frame))
        self._pending = self._actor.work.remote(rehearse, *common, job.share)

    def receive(self, timeout: float) -> bytes:
        try:
            answer: Any = ray.get(self._pending, timeout=timeout)
        except GetTimeoutError:
            raise Lost(f"gave no answer in {timeout:g} s") from None
        except RayError as error:
            lines = str(error).strip().splitlines() or [""]
            raise Lost(f"was lost to Ray's {type(error).__name__} ({lines[-1][:300]})") from None
        return bytes(answer)

    # Once Ray has shut down, any call would start a new one; and a handle may be from an old one.

    def dismiss(self) -> None:
        if ray.is_initialized():
            with suppress(Exception):
                self._pending = self._actor.close.remote()

    def end(self, timeout: float) -> None:
        if ray.is_initialized():
            with suppress(Exception):
                ray.get(self._pending, timeout=timeout)
            with suppress(Exception):
                ray.kill(self._actor)
