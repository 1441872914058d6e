"""`rollscope info`, `export` and `record`, and the window."""

import csv
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from PIL import Image

import rollscope

COMMAND = shutil.which("rollscope", path=Path(sys.executable).parent)


def command(*arguments):
    return subprocess.run([COMMAND, *arguments], stdout=subprocess.PIPE, check=True).stdout


def fails(*arguments):
    ended = subprocess.run([COMMAND, *arguments], capture_output=True)
    return ended.returncode != 0 and ended.stderr and b"Traceback" not in ended.stderr


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_finished(folder):
    try:
        return [run.state for run in rollscope.load(folder).runs] == ["finished"]
    except rollscope.LoadError:
        return False


for lr, seed, level in ((0.1, 0, 1), (0.1, 1, 2), (0.1, 2, 9), (0.5, 0, 100)):
    with rollscope.init(f"ppo-{lr}-s{seed}", config={"lr": lr, "seed": seed}) as run:
        for step in (1, 2):
            run.count("env_steps", 10)
            run.log("ages", [1, 2, 3], reduce="histogram")
            run.log({"return": level * step, "loss": math.nan}, step=step)
Path("log.csv").write_text("step,epoch,loss\n10,1,0.5\n20,2,0.25\n")

assert command("--version").strip()
assert b"export" in command("--help")
assert fails("info", "nothing here")
assert b"finished" in command("info", "runs")
facts = json.loads(command("info", run.path, "--json"))
(told,) = facts["runs"]
assert (told["name"], told["id"], told["state"], told["step"]) == (run.name, run.id, "finished", 2)
assert (told["config"], told["error"], facts["problems"]) == ({"lr": 0.5, "seed": 0}, None, [])
assert [told["keys"]["env_steps"][name] for name in ("kind", "step", "value")] == ["counter", 2, 20]
assert told["keys"]["loss"]["value"] == "NaN"
assert "nonfinite" in [alert["rule"] for alert in told["alerts"]]
(told,) = json.loads(command("info", "log.csv", "--step", "epoch", "--json"))["runs"]
assert told["keys"]["loss"]["step"] == 2

command("export", "runs", "-o", "study.rollscope", "--runs", "lr<0.2")
assert [run.config["lr"] for run in rollscope.load("study.rollscope").runs] == [0.1] * 3
command("export", "study.rollscope", "log.csv", "--output", "all.csv", "--step", "epoch")
written = [(r["run"], r["key"], int(r["step"]), float(r["value"])) for r in rows("all.csv")]
assert ("ppo-0.1-s2", "return", 2, 18) in written
assert ("loss", 2, 0.25) in [row[1:] for row in written]
assert {"time", "count", "min", "max", "std", "nonfinite"} <= rows("all.csv")[0].keys()

command(
    *("export", "study.rollscope", "-o", "plots.csv", "--metric", "2 * return", "-x", "env_steps"),
    *("--group", "lr", "--centre", "median", "--band", "range", "--average", "2"),
)
group = [row for row in rows("plots.csv") if not row["run"]][-1]
assert [float(group[name]) for name in ("x", "smoothed", "low", "high")] == [20, 6, 3, 27]
assert int(group["seeds"]) == 3
command(
    *("export", "runs", "-o", "figure.svg", "-m", "return", "--smoothing", "0.5", "--log-x"),
    *("--log-y", "--x-range", "1:", "--y-range", "1:500", "--ignore-outliers"),
    *("--reference", "475 solved", "--title", "A title", "--no-marks"),
)
figure = Path("figure.svg").read_text(encoding="utf-8")
assert ("A title" in figure, "solved" in figure) == (True, True)
command("export", "runs", "-o", "figure.pdf", "-m", "ages", "--kind", "percentiles")
assert Path("figure.pdf").read_bytes().startswith(b"%PDF")
command(
    *("export", "runs", "-o", "figure.png", "-m", "return", "-m", "ages"),
    *("--size", "4", "2.5", "--columns", "1"),
)
with Image.open("figure.png") as figure:
    assert figure.height > figure.width >= 4 * 300

# One receiver listens at an address.
socket = Path.home() / "other"
url = f"ipc://{socket}"
with subprocess.Popen([COMMAND, "record", "copies", "--listen", url]) as receiver:
    try:
        wait_until(socket.exists)
        with rollscope.init("live", url=url) as run:
            run.log({"loss": 0.5}, step=3)
            wait_until(lambda: list(Path("copies").glob("*/*.journal")))
            run.finish(timeout=60)
        wait_until(lambda: has_finished("copies"))
    finally:
        receiver.send_signal(signal.SIGTERM)
assert receiver.returncode == 0
assert rollscope.load("copies").runs[0]["loss"].value.tolist() == [0.5]

socket = Path.home() / "window"
os.environ |= {"QT_QPA_PLATFORM": "offscreen", "ROLLSCOPE_URL": f"ipc://{socket}"}
arguments = ["runs", "log.csv", "--step", "epoch", "--listen", f"ipc://{socket}"]
with subprocess.Popen([COMMAND, *arguments]) as window:
    try:
        wait_until(socket.exists)
        assert fails("record", "copies")
        assert window.poll() is None
    finally:
        window.kill()
