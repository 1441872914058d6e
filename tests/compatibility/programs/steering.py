"""The trainer's side of steering. Only the app sends commands, so the live edit here is one that
a recorded run has kept."""

import shutil
from pathlib import Path

import pytest

import rollscope

config = {"lr": 3e-4, "gamma": 0.99, "net": {"dropout": 0.0}}
for control in (False, True, "cooperative"):
    calls = []
    with rollscope.init(config=config, control=control, live=["lr", "net.dropout"]) as run:
        run.on_change(calls.append)
        run.action("Say hello", calls.clear)
        run.log({"loss": 1}, step=1)
        assert (run.should_stop, run.should_pause, run.config, calls) == (False, False, config, [])
        with pytest.raises(rollscope.ConfigError):
            run.config["net"]["dropout"] = 0.5
with pytest.raises(rollscope.ConfigError):
    rollscope.init(config=config, control=True, live=["rate"])

shutil.copytree(Path(__file__).parents[1] / "version-1-steered", "steered")
config = {"lr": 3e-4, "gamma": 0.9}
with rollscope.init("dqn", dir="steered", resume=True, config=config, control=True) as run:

    @run.on_change
    def remember(changes):
        calls.append(changes)

    assert calls == [{"lr": 1e-4}]
    assert run.config == {"lr": 1e-4, "gamma": 0.9}
assert rollscope.load(run.path).runs[0].config == {"lr": 1e-4, "gamma": 0.9}
