"""Workers as Ray actors. They have no names, so no other simulation can find them."""

import os
import pickle
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rollscope.sensors._sensor import WorkerError
from rollscope.sensors._share import Job, Lost, Station

_INLINE_BYTES = 100_000  # above this, Ray would store an argument once for each call


def cluster_cpus() -> int:
    resources: Any = ray.cluster_resources
    return int(resources().get("CPU", 1))


class SensorWorker(Station):
    def take(self, message: bytes, **stored: bytes) -> bytes:
        """Each argument costs Ray time at both ends, so all that is small comes as one."""
        rehearse, parts = pickle.loads(message)
        return self.work(rehearse, *Job(**parts, **stored))


class Actors:
    """Starts one resolver's actors, and stores what is large once for all of them."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        if shared := sorted({"name", "get_if_exists", "lifetime"} & set(options)):
            raise ValueError(f'actor_options cannot set "{shared[0]}": a resolver owns its actors')
        self._class: Any = ray.remote(SensorWorker)
        # An actor that reserves a CPU waits for ever on a cluster whose CPUs are all reserved.
        usual = {"num_cpus": 0, "scheduling_strategy": "SPREAD", "enable_task_events": False}
        # One that Ray restarted unseen would have lost the constants. The resolver replaces it.
        self._options = usual | dict(options) | {"max_restarts": 0, "max_task_retries": 0}
        self._class.options(**self._options)  # refuses bad ones now
        self._is_ours_to_place = set(options) <= {"runtime_env"}
        self.placed: Counter[str] = Counter()  # live actors by node
        self._stored: dict[str, tuple[bytes, Any]] = {}
        self._owner = os.getpid()

    @property
    def are_in_reach(self) -> bool:
        """Once Ray has shut down, any call would start a new one. In a forked copy, it hangs."""
        return self._owner == os.getpid() and ray.is_initialized()

    def require_reach(self) -> None:
        if not self.are_in_reach:
            raise WorkerError(
                "Ray has shut down, or this process was forked from the one that uses it; "
                "make the resolver where Ray runs, and close it first"
            )

    def start(self, logger: Any) -> "RayLine":
        self.require_reach()
        options, node = dict(self._options), ""
        if self._is_ours_to_place:
            node = self._emptiest_node()
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(node, soft=False)
        return RayLine(self._class.options(**options).remote(logger), self, node)

    def _emptiest_node(self) -> str:
        """Ray puts actors that reserve nothing on random nodes, unless their affinity is hard."""
        nodes: Any = ray.nodes
        cpus = {n["NodeID"]: n["Resources"].get("CPU", 1e-9) for n in nodes() if n["Alive"]}
        here = ray.get_runtime_context().get_node_id()
        node: str = min(cpus, key=lambda n: ((self.placed[n] + 1) / cpus[n], n != here))
        return node

    def store(self, role: str, packed: bytes) -> Any:
        if role not in self._stored or self._stored[role][0] is not packed:
            self._stored[role] = (packed, ray.put(packed))
        return self._stored[role][1]


class RayLine:
    def __init__(self, actor: Any, actors: Actors, node: str) -> None:
        self._actor, self._actors, self._node = actor, actors, node
        actors.placed[node] += 1
        self._pending: Any = None

    def send(self, job: Job, rehearse: bool, timeout: float) -> None:
        self._actors.require_reach()
        parts = job._asdict()
        large = [r for r in ("classes", "constants", "frame") if len(parts[r]) >= _INLINE_BYTES]
        stored = {role: self._actors.store(role, parts.pop(role)) for role in large}
        self._pending = self._actor.take.remote(pickle.dumps((rehearse, parts)), **stored)

    def receive(self, timeout: float) -> bytes:
        try:
            answer: Any = ray.get(self._pending, timeout=timeout)
        except GetTimeoutError:
            raise Lost(f"gave no answer in {timeout:g} s") from None
        except RayError as error:
            lines = str(error).strip().splitlines() or [""]
            raise Lost(f"was lost to Ray's {type(error).__name__} ({lines[-1][:300]})") from None
        return bytes(answer)

    def dismiss(self) -> None:
        if self._actors.are_in_reach:
            with suppress(Exception):  # the handle may be from an earlier Ray
                self._pending = self._actor.close.remote()

    def end(self, timeout: float) -> None:
        self._actors.placed[self._node] -= 1
        if self._actors.are_in_reach:
            with suppress(Exception):
                ray.get(self._pending, timeout=timeout)
            with suppress(Exception):
                ray.kill(self._actor)
