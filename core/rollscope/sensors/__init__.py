"""Every agent's sensors, stepped in this process, in worker processes or on Ray."""

from rollscope.sensors._cluster import connect_ray
from rollscope.sensors._config import SensorConfig, make_resolver
from rollscope.sensors._resolver import Resolver
from rollscope.sensors._sensor import Observed, Scene, Sensor, SensorError, WorkerError

__all__ = [
    "Observed",
    "Resolver",
    "Scene",
    "Sensor",
    "SensorConfig",
    "SensorError",
    "WorkerError",
    "connect_ray",
    "make_resolver",
]
