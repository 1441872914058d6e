"""The kinds of record that the other files of format version 1 lack, and a saved layout. These
files and this test never change.

The run was edited live, lost a worker twice and a point to a full disk, failed, was resumed, and
ended on SIGTERM.
"""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rollscope

JOURNAL = Path(__file__).with_name("version-1-steered")
SESSION_FILE = JOURNAL.with_suffix(".rollscope")


def rollscope_command(*arguments):
    command = shutil.which("rollscope", path=Path(sys.executable).parent)
    return subprocess.run([command, *arguments], capture_output=True, check=True).stdout


@pytest.mark.parametrize("path", [JOURNAL, SESSION_FILE], ids=lambda path: path.name)
def test_it_opens_whole(path):
    with pytest.warns(RuntimeWarning):  # of the dropped point
        session = rollscope.load(path)
    (run,) = session.runs
    assert (run.name, run.id, run.state, len(session.problems)) == ("dqn", "job-2", "stopped", 1)
    assert run.config == {"lr": 1e-4, "gamma": 0.99}
    expected = {
        "loss": [0.5, 0.25],
        "eval/return": [7],
        "recent": [4],
        "frames": [2**53],
        "env_steps": [30, 35],
        "workers/rollout-0/env_steps": [30, 35],
        "replay/fill": [0.5],
    }
    assert {key: run[key].value.tolist() for key in expected} == expected
    assert run["learn"].value.tolist() == [0.010129267999900549]
    assert [d.values.tolist() for d in run.distributions("order")] == [[3, 1, 2]]

    def events(kind):
        return [event for event in run.events if event.kind == kind]

    versions = [(event.step, event.data["lr"]) for event in events("config")]
    assert versions == [(None, 3e-4), (2, 1e-4), (None, 3e-4), (None, 1e-4)]
    assert [event.data["verb"] for event in events("command")] == ["edit", "action"]
    assert [event.data["actions"] for event in events("control")] == [[], ["Evaluate"], []]
    assert [list(event.data["properties"]) for event in events("schema")] == [["lr", "gamma"]] * 2
    assert [event.data["worker"] for event in events("restart")] == ["rollout-0"] * 2
    assert [event.data["env_steps"] for event in events("restore")] == [30]
    assert "the simulator fell over" in events("failed")[0].text
    assert [len(events(kind)) for kind in ("gap", "signal", "resume", "stopped")] == [1] * 4

    rows = session.to_arrow().select(["key", "kind", "payload"]).to_pylist()
    attached = [(row["key"], row["kind"]) for row in rows if row["payload"]]
    assert attached.count(("system/pulse", "pulse")) == 4
    assert attached.count(("replay/map", "replay_map")) == 1
    (total,) = (row["payload"] for row in rows if row["key"] == "frames" and row["payload"])
    assert int(total, 16) == 2**53 + 1


def test_its_restarts_raise_their_alert():
    (run,) = json.loads(rollscope_command("info", SESSION_FILE, "--json"))["runs"]
    assert "restarts" in [alert["rule"] for alert in run["alerts"]]


def test_its_layout_shapes_an_export(tmp_path):
    rollscope_command("export", SESSION_FILE, "-o", tmp_path / "loss.csv", "-m", "loss")
    rows = csv.DictReader((tmp_path / "loss.csv").read_text().splitlines())
    smoothed = [(row["run"], float(row["smoothed"])) for row in rows]
    assert smoothed == [("Best run", 0.5), ("Best run", 0.375)]
    rollscope_command("export", SESSION_FILE, "-o", tmp_path / "plots.svg")
    figure = (tmp_path / "plots.svg").read_text(encoding="utf-8")
    assert all(text in figure for text in ("The loss", "good", "2 * loss"))
