"""Sensors, in this process and on worker processes. No Ray cluster is started."""

import os
import signal
import sys

import pytest

import rollscope
from rollscope.sensors import (
    Observed,
    Resolver,
    Scene,
    Sensor,
    SensorConfig,
    SensorError,
    WorkerError,
    connect_ray,
    make_resolver,
)


class Odometer(Sensor):
    metres, last, done = 0.0, None, False

    def step(self, scene):
        assert isinstance(scene, Scene)
        position = scene.frame[scene.agent] * scene.constants["scale"]
        self.metres += 0 if self.last is None else abs(position - self.last)
        self.last, self.done = position, self.metres >= 40
        return self.metres


class Double:
    phase = "worker"

    def step(self, scene):
        return 2 * scene.readings["odometer"]


class Contact:
    phase = "physics"

    def step(self, scene):
        return scene.simulator[scene.agent]


class Camera:
    phase = "render"

    def step(self, scene):
        return scene.rendered, scene.readings["contact"], scene.observations["blue"]["odometer"]


class Fatal:
    def step(self, scene):
        os.kill(os.getpid(), signal.SIGKILL)


class SimConfig(rollscope.AlgorithmConfig, SensorConfig):
    pass


config = SimConfig(sensor_resolver="process", sensor_workers=2, sensor_timeout=100)
with rollscope.init("sim", config=config) as run:
    for resolver, workers in ((make_resolver(), 0), (make_resolver(run=run, name="eyes"), 2)):
        with resolver:
            assert isinstance(resolver, Resolver)
            assert workers == 0 or resolver.workers == workers
            for agent in ("red", "blue"):
                resolver.attach(agent, {"odometer": Odometer(), "double": Double()})
            resolver.attach(agent="red", sensors={"contact": Contact(), "camera": Camera()})
            for step in range(11):
                observed = resolver.observe(
                    frame={"red": step, "blue": 2 * step},
                    constants={"scale": 2},
                    simulator={"red": "wall"},
                    render=len,
                    constants_version="town",
                )
            assert isinstance(observed, Observed)
            assert observed.observations == {
                "red": {"odometer": 20, "double": 40, "contact": "wall", "camera": (2, "wall", 40)},
                "blue": {"odometer": 40, "double": 80},
            }
            assert observed.dones == {"red": False, "blue": True}
            assert observed.sensors["blue"]["odometer"].metres == 40

            with pytest.raises(SensorError) as raised:
                resolver.observe({"red": 99}, {"scale": 2}, simulator={"red": "wall"})
            assert (raised.value.agent, raised.value.sensor) == ("blue", "odometer")
            assert resolver.sensors["red"]["odometer"].metres == 20
            observations, dones, sensors = resolver.observe(
                {"blue": 21}, {"scale": 2}, agent_ids=["blue", "nobody"]
            )
            assert observations == {"blue": {"odometer": 42, "double": 84}, "nobody": {}}
            assert (dones["nobody"], sensors["blue"]["odometer"].metres) == (False, 42)
            assert resolver.detach("blue")["odometer"].metres == 42
            assert list(resolver.sensors) == ["red"]
    run.publish(1)
keys = {"observe", "observe/send", "observe/wait", "observe/physics", "observe/render/camera"}
keys = {f"sensors/{key}" for key in (*keys, "work", "work/odometer", "agent_steps")}
assert {*keys, "workers/eyes-1/sensors/work"} <= set(rollscope.load(run.path).runs[0].keys())

resolver = make_resolver(kind="process", workers=1, timeout=100, config={"sensor_workers": 9})
assert resolver.workers == 1
resolver.attach("red", {"fatal": Fatal()})
with pytest.warns(RuntimeWarning), pytest.raises(WorkerError):
    resolver.observe(None)
resolver.close()

sys.modules["ray"] = None  # as without the ray extra
with pytest.raises(ImportError):
    connect_ray()
with pytest.raises(ImportError):
    make_resolver("ray", actor_options={"num_cpus": 1})
