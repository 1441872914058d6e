"""Run this twice. It crashes the first time, and goes on from its checkpoint the second.

The app shows one rising curve, a resume marker, and the abandoned tail drawn faint.
"""

import json
import random

import rollscope

with rollscope.init("crashy", resume=True) as run:
    checkpoint = run.path / "checkpoint.json"
    done = 0
    if checkpoint.exists():
        saved = json.loads(checkpoint.read_text())
        done = saved["step"]
        run.load_state_dict(saved["metrics"])

    for step in range(done + 10, 3001, 10):
        run.log("episode/return", random.gauss(step / 10, 20), window=10)
        run.count("env_steps", 10)
        run.publish(step)
        if step % 1000 == 0:
            checkpoint.write_text(json.dumps({"step": step, "metrics": run.state_dict()}))
        if step == 1500 and not done:
            raise RuntimeError("the simulator fell over; run this again")
