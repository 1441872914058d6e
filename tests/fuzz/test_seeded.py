"""The fuzzers' targets on fixed random inputs. `python -m tests.fuzz` searches further."""

import random

import pytest

from tests.fuzz.draws import Draws
from tests.fuzz.targets import INPUT_BYTES, TARGETS, target


@pytest.mark.parametrize("name", TARGETS)
def test_nothing_raises_but_a_refusal(name):
    for seed in range(TARGETS[name][1]):
        target(name)(Draws(random.Random(seed).randbytes(INPUT_BYTES)))
