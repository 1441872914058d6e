import runpy
import sys
from pathlib import Path
from unittest import mock

import rollscope

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, steps):
    """In this process, where its library is imported already. Returns its globals."""
    with mock.patch.object(sys, "argv", [name, str(steps)]):
        return runpy.run_path(str(EXAMPLES / name))


def only_run(path="runs"):
    (run,) = rollscope.load(path).runs
    return run


def points(run, key):
    return list(zip(run[key].step.tolist(), run[key].value.tolist(), strict=True))
