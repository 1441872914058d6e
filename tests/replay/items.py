"""Numbered items, so that a batch shows which write each row came from."""

import numpy as np

from rollscope import replay

SAMPLERS = {
    "random": replay.RandomSampler,
    "epochs": replay.SamplerWithoutReplacement,
    "ordered": lambda: replay.SamplerWithoutReplacement(shuffle=False),
    "consuming": lambda: replay.ConsumingSampler(2),
    "prioritized": replay.PrioritizedSampler,
    "staleness": replay.StalenessSampler,
    "slice": lambda: replay.SliceSampler(2),
}


def numbered(start, stop):
    ids = np.arange(start, stop)
    return {"id": ids, "obs": np.stack([ids, -ids], 1).astype(np.float32), "done": ids % 7 == 6}


def one(number):
    return {key: values[0] for key, values in numbered(number, number + 1).items()}


def filled(sampler, count, capacity=None, **options):
    buffer = replay.ReplayBuffer(capacity or count, sampler, **{"seed": 0, **options})
    buffer.extend(numbered(0, count))
    return buffer


def ids(batch):
    return batch["id"].tolist()


def plain(state):
    """A state in values that `==` compares."""
    if isinstance(state, dict):
        return {key: plain(value) for key, value in state.items()}
    if isinstance(state, list):
        return [plain(value) for value in state]
    return (state.dtype, state.tolist()) if hasattr(state, "tolist") else state
