"""Choosing a resolver: by argument, then by config, then by the machine."""

import os
from collections.abc import Mapping
from typing import Any, Literal

import psutil

from rollscope.config import Config, field
from rollscope.run.run import Run
from rollscope.sensors._cluster import connect_ray
from rollscope.sensors._parallel import ParallelResolver
from rollscope.sensors._process import ProcessLine
from rollscope.sensors._resolver import Resolver
from rollscope.stats.logger import MetricsLogger

Kind = Literal["local", "process", "ray"]


class SensorConfig(Config):
    """The fields that `make_resolver` reads. Add it to the bases of a trainer's config."""

    sensor_resolver: Kind = field("local", help="Where sensors run", group="sensors")
    sensor_workers: int | None = field(
        None, help="Sensor workers; empty for one to a core", ge=1, group="sensors"
    )
    sensor_timeout: float = field(
        60.0, help="Seconds until a silent worker is replaced", gt=0, le=1e6, group="sensors"
    )


def make_resolver(
    kind: Kind | None = None,
    *,
    workers: int | None = None,
    timeout: float | None = None,
    config: Any = None,
    run: MetricsLogger | None = None,
    name: str = "sensors",
    actor_options: Mapping[str, Any] | None = None,
) -> Resolver:
    """A resolver, which reports its timings to `run` and calls its workers `name-0` and so on.

    What is not given comes from the `SensorConfig` fields of `config`: a mapping or any object,
    by default the run's. `timeout` is in seconds. `actor_options` are for Ray's `.options()`.
    Raises ConfigError for a bad value, and what `connect_ray` raises.
    """
    if config is None and isinstance(run, Run):
        config = run.config
    given = {"sensor_resolver": kind, "sensor_workers": workers, "sensor_timeout": timeout}
    chosen = {key: _read(config, key) if value is None else value for key, value in given.items()}
    settings = SensorConfig.from_dict({k: v for k, v in chosen.items() if v is not None})
    if settings.sensor_resolver == "local":
        return Resolver(run)
    if settings.sensor_resolver == "process":
        if os.name != "posix":
            raise OSError("the process resolver needs Linux or macOS; use the local or the ray one")
        count = settings.sensor_workers or _usable_cores()
        return ParallelResolver(run, ProcessLine, count, settings.sensor_timeout, name)
    connect_ray()
    from rollscope.sensors._ray import Actors, cluster_cpus

    count = settings.sensor_workers or max(cluster_cpus(), 1)
    start = Actors(actor_options or {}).start
    return ParallelResolver(run, start, count, settings.sensor_timeout, name)


def _read(config: Any, key: str) -> Any:
    return config.get(key) if isinstance(config, Mapping) else getattr(config, key, None)


def _usable_cores() -> int:
    """None is set aside for the simulation, which mostly waits while the workers run."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, psutil.cpu_count(logical=False) or allowed or 1)
