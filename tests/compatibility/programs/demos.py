"""`rollscope demo`: one trains briefly, and each knows the settings that the manual gives it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import rollscope

DEMO = [shutil.which("rollscope", path=Path(sys.executable).parent), "demo"]
SETTINGS = {
    "ppo": {"worker_backend": "ray", "entropy_coeff": 0.01},
    "dqn": {
        "sampler": "consuming",
        "max_sample_count": 32,
        "priority_alpha": 0.5,
        "priority_beta": 0.5,
        "max_staleness": 3,
        "slice_len": 2,
        "train_batch_size": 16,
        "gradient_steps": 1,
    },
    "driving": {
        "sensor_resolver": "ray",
        "sensor_workers": 2,
        "agents": 16,
        "traffic": 20,
        "lidar_rays": 32,
        "env_config": {"lanes_count": 4},
    },
}

for trainer, settings in SETTINGS.items():
    Path("typo.json").write_text(json.dumps(settings | {"gama": 0.9}))
    ended = subprocess.run(
        [*DEMO, trainer, "--no-app", "--config", "typo.json"], capture_output=True, text=True
    )
    assert ended.returncode != 0
    assert [name for name in (*settings, "gama") if name in ended.stderr] == ["gama"]

Path("dqn.json").write_text(json.dumps(SETTINGS["dqn"]))
options = ["--no-app", "--dir", "out", "--steps", "32", "--seed", "5", "--config", "dqn.json"]
subprocess.run([*DEMO, "dqn", *options], check=True)
for path in ("out/dqn", "out/dqn.rollscope"):
    (run,) = rollscope.load(path).runs
    assert (run.state, run.config["seed"], run.config["sampler"]) == ("finished", 5, "consuming")
    assert run["env_steps"].value.tolist() == [16, 32]
assert Path("out/dqn.png").read_bytes().startswith(b"\x89PNG")
