"""Files of format version 1 open whole in every release. They and this test never change."""

import math
from pathlib import Path

import numpy as np
import pytest

import rollscope


@pytest.mark.parametrize("name", ["version-1", "version-1.rollscope"])
def test_it_opens_whole(name):
    session = rollscope.load(Path(__file__).with_name(name))
    (run,) = session.runs
    assert (run.name, run.state, session.problems) == ("ppo", "finished", [])
    assert run.config == {"lr": 3e-4, "net": {"layers": [64, 64]}}
    assert run.keys() == ["ages", "env_steps", "loss", "return"]
    assert run["env_steps"].value.tolist() == [10, 20, 30, 40]
    np.testing.assert_array_equal(run["loss"].value, [3.125, math.nan, 2.375, 2.5])
    assert run["loss"].nonfinite.tolist() == [0, 1, 0, 0]
    returns = run["return"]
    columns = (returns.step, returns.value, returns.count, returns.min, returns.max, returns.std)
    assert np.transpose(columns).tolist() == [[s, s + 1, 2, s, s + 2, 1] for s in (1, 2, 3, 4)]
    assert [d.values.tolist() for d in run.distributions("ages")] == [[1, 2, 3]] * 4
    assert [(e.step, e.key, e.text) for e in run.events if e.kind == "text"] == [(4, "note", "é")]
    assert [e.step for e in run.events if e.kind == "resume"] == [3]
    (view,), (clip,) = run.media("view"), run.media("clip")
    assert (view.pixels() == 200).all()
    assert (clip.step, clip.fps, len(clip.pixels())) == (4, 5, 2)
    assert session.to_arrow()["key"].to_pylist().count("loss") == 5
