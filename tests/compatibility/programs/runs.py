"""Recording runs, ending and resuming them, and reading them back."""

import argparse
import dataclasses
import math
import os
import signal
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pydantic
import pytest
from PIL import Image

import rollscope


def only_run(path, **options):
    (run,) = rollscope.load(path, **options).runs
    return run


def points(series):
    return list(zip(series.step.tolist(), series.value.tolist(), strict=True))


began = time.time()
with rollscope.init("ppo", config={"lr": 3e-4, "net": {"layers": [64]}}) as run:
    assert isinstance(run, rollscope.Run)
    assert isinstance(run, rollscope.MetricsLogger)
    assert (run.name, run.path.resolve()) == ("ppo", Path("runs/ppo").resolve())
    run.log("loss", [1, 3, math.nan])
    run.log("ages", [3, 1, 2], reduce="histogram")
    run.log("order", [3, 1, 2], reduce="series")
    run.count("env_steps", 10)
    with run.timer("learn"):
        pass
    run.publish(step=2**40)
    run.log("loss", math.inf)
    run.count("env_steps", 5)
    run.publish()
    run.log({"eval": {"return": 500}}, step=7)
    run.text("note", "é")
    run.text("note", "earlier", step=3)
    run.image("view", np.full((2, 3, 3), 200, np.uint8))
    run.video("clip", frames=np.ones((2, 4, 5, 3)), step=9, fps=5)
    agent = run.scope("red")
    agent.log("reward", 1)
    agent.publish(100)
    agent.text("note", "scoped")
    agent.image("view", image=[[0.0, 1.0]], step=101)
    agent.video("clip", np.zeros((3, 4, 5)))
    run.log({}, step=7)
    run.log("pending", 4)
    run.finish(timeout=60)

os.environ["ROLLSCOPE_MEMORY_MB"] = "0"  # whatever is evicted is read again
rollscope.load("runs").save("study.rollscope")
for path in ("runs", Path("runs/ppo"), "study.rollscope"):
    session = rollscope.load(path)
    assert isinstance(session, rollscope.Session)
    (loaded,) = session.runs
    assert (loaded.name, loaded.id, loaded.state) == ("ppo", run.id, "finished")
    assert (loaded.config, session.problems) == ({"lr": 3e-4, "net": {"layers": [64]}}, [])
    keys = {"loss", "ages", "order", "env_steps", "learn", "eval/return", "red/reward", "pending"}
    assert keys <= set(loaded.keys())
    assert ("loss" in loaded, "absent" in loaded, loaded.step) == (True, False, 7)
    loss = loaded["loss"]
    assert isinstance(loss, rollscope.Series)
    assert (points(loss), loss.step.dtype) == ([(2**40, 2), (2**40 + 1, math.inf)], np.int64)
    assert (loss.count[0], loss.min[0], loss.max[0], loss.std[0]) == (2, 1, 3, 1)
    assert loss.nonfinite.tolist() == [1, 1]
    assert abs(loss.time[0] - began) < 600
    assert loaded["env_steps"].value.tolist() == [10, 15]
    assert points(loaded["eval/return"]) == [(7, 500)]
    assert points(loaded["red/reward"]) == [(100, 1)]
    assert points(loaded["pending"]) == [(7, 4)]
    (ages,), (order,) = loaded.distributions("ages"), loaded.distributions("order")
    assert (ages.step, ages.percentile(75), order.values.tolist()) == (2**40, 2.5, [3, 1, 2])
    assert abs(ages.time - began) < 600

    texts = {event.text: event for event in loaded.events if event.kind == "text"}
    assert (texts["é"].key, texts["é"].step, texts["earlier"].step) == ("note", 7, 3)
    assert texts["scoped"].key == "red/note"
    assert abs(texts["é"].time - began) < 600
    assert [event.data for event in loaded.events if event.kind == "config"] == [loaded.config]

    assert sorted(loaded.media_keys()) == ["clip", "red/clip", "red/view", "view"]
    (view,), (clip,) = loaded.media("view"), loaded.media("clip")
    assert (view.key, view.kind, view.step, view.fps) == ("view", "image", 7, None)
    assert view.pixels().tolist() == [[[200] * 3] * 3] * 2
    assert (clip.kind, clip.step, clip.fps, clip.pixels().shape) == ("video", 9, 5, (2, 4, 5, 3))
    assert abs(clip.time - began) < 600
    assert loaded.media("red/view")[0].pixels()[0, :, 0].tolist() == [0, 255]
    assert loaded.media("red/clip")[0].step == 100

for name in ("clip.png", "clip.gif", "clip.webp"):
    clip.save(name)
    with Image.open(name) as picture:
        assert picture.size == (5, 4)

columns = {"run", "key", "kind", "segment", "step", "time", "value", "payload"}
columns |= {"count", "min", "max", "std", "nonfinite"}
for table in (session.to_arrow(), pq.read_table("study.rollscope")):
    assert columns <= set(table.column_names)
    rows = table.select(["run", "key", "kind", "segment", "step", "value"]).to_pylist()
    assert ("ppo", "env_steps", "counter", 1, 2**40, 10) in [tuple(row.values()) for row in rows]

with pytest.raises(rollscope.LoadError):
    rollscope.load("nothing here")
Path("log.csv").write_text("step,epoch,loss\n10,1,0.5\n20,2,0.25\n")
assert points(only_run("log.csv")["loss"]) == [(10, 0.5), (20, 0.25)]
assert points(only_run("log.csv", step="epoch")["loss"]) == [(1, 0.5), (2, 0.25)]
assert points(only_run("log.csv", step="(row)")["loss"]) == [(0, 0.5), (1, 0.25)]

# Names, endings and signals.
with rollscope.init(name="ppo") as run:
    assert (run.name, run.path.name) == ("ppo-2", "ppo-2")
for error, state in ((RuntimeError, "failed"), (KeyboardInterrupt, "stopped")):
    with pytest.raises(error), rollscope.init(dir=state):
        raise error("fell over")
    assert (only_run(state).name, only_run(state).state) == ("run", state)
assert any("fell over" in event.text for event in only_run("failed").events)

signalled = []
signal.signal(signal.SIGTERM, own_handler := lambda *_: signalled.append(True))
with rollscope.init("left alone", signals=False):
    assert signal.getsignal(signal.SIGTERM) is own_handler
with rollscope.init("terminated") as run:
    run.log({"loss": 1}, step=1)
    signal.raise_signal(signal.SIGTERM)
    while not signalled:
        time.sleep(0.01)
    assert points(only_run(run.path)["loss"]) == [(1, 1)]
assert only_run(run.path).state == "stopped"

# A resume supersedes the abandoned tail, and counters go on from where it begins.
for value, steps in enumerate([(1, 2, 3), (3, 4)]):
    with rollscope.init("job", dir="jobs", id="42", resume=True) as run:
        for step in steps:
            run.count("env_steps", 10)
            run.log({"life": value}, step=step)
        state = run.state_dict()
with rollscope.init("job", dir="jobs", resume=True) as run:
    run.load_state_dict(state)
    assert (run.id, run.peek("env_steps")) == ("42", 40)
assert points(only_run("jobs")["life"]) == [(1, 0), (2, 0), (3, 1), (4, 1)]
assert points(only_run("jobs")["env_steps"])[:4] == [(1, 10), (2, 20), (3, 30), (4, 40)]
assert "resume" in [event.kind for event in only_run("jobs").events]


# Each kind of config is kept as a frozen copy.
@dataclasses.dataclass
class Record:
    lr: float = 0.5


class Model(pydantic.BaseModel):
    lr: float = 0.5


for config in (Record(), Model(), argparse.Namespace(lr=0.5), rollscope.AlgorithmConfig(lr=0.5)):
    with rollscope.init(config=config) as run:
        config.lr = 0.25
        assert isinstance(run.config, type(config))
        with pytest.raises(rollscope.ConfigError):
            run.config.lr = 0.125
        run.config.thaw().lr = 0.125
        assert run.config.lr == 0.5
    assert only_run(run.path).config["lr"] == 0.5

# System samples join a later publish.
os.environ["ROLLSCOPE_SAMPLE_SECONDS"] = "0.02"
with rollscope.init("sampled") as run:
    while "system/memory_mb" not in only_run(run.path):
        run.log("loss", 1)
        run.publish()
        time.sleep(0.05)
        assert time.time() < began + 150
assert only_run(run.path)["system/memory_mb"].value[0] > 1
