import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from rollscope import replay
from rollscope.replay import EmptyBufferError, ReplayBuffer
from tests.replay.items import filled, ids, numbered, one, plain


def test_only_written_slots_are_drawn_before_and_after_wrapping(make_sampler):
    buffer = ReplayBuffer(20_000, make_sampler(), batch_size=10, seed=0)
    with pytest.raises(EmptyBufferError, match="empty"):
        buffer.sample()
    with pytest.raises(EmptyBufferError, match="empty"):
        next(iter(buffer))
    buffer.extend(numbered(0, 150))
    for _ in range(20):
        batch = buffer.sample()
        assert ids(batch) == batch.index.tolist()
        assert max(ids(batch)) < 150
    buffer.extend(numbered(150, 15_000))
    buffer.extend(numbered(15_000, 35_000))
    for _ in range(20):
        batch = buffer.sample()
        assert min(ids(batch)) >= 15_000
        assert batch["obs"].tolist() == [[n, -n] for n in ids(batch)]
        assert (batch.index.dtype, batch.weight.dtype) == (torch.int64, torch.float32)
        assert batch.weight.tolist() == [1] * len(batch.index)
    buffer.clear()
    assert len(buffer) == 0
    with pytest.raises(EmptyBufferError, match="empty"):
        buffer.sample()
    buffer.extend(numbered(0, 2))
    assert set(ids(buffer.sample())) <= {0, 1}


def test_the_seed_alone_decides_the_batches(make_sampler):
    def batches(seed):
        buffer = filled(make_sampler(), 100, seed=seed)
        return [ids(buffer.sample(10)) for _ in range(5)]

    torch_before, numpy_before = torch.get_rng_state(), plain(list(np.random.get_state()))
    assert batches(1) == batches(1)
    assert batches(1) != batches(2) or batches(1)[0] == list(range(10))
    assert torch.equal(torch.get_rng_state(), torch_before)
    assert plain(list(np.random.get_state())) == numpy_before


@pytest.mark.parametrize(
    ("n", "error"), [(0, ValueError), (-2, ValueError), (2.0, TypeError), (True, TypeError)]
)
def test_a_bad_count_is_named_and_changes_nothing(n, error, make_sampler):
    buffer = filled(make_sampler(), 10)
    before = plain(buffer.state_dict())
    with pytest.raises(error, match="batch size"):
        buffer.sample(n)
    assert plain(buffer.state_dict()) == before
    for name, build in {
        "capacity": ReplayBuffer,
        "batch_size": lambda n: ReplayBuffer(4, batch_size=n),
        "max_sample_count": replay.ConsumingSampler,
        "slice_len": replay.SliceSampler,
    }.items():
        with pytest.raises(error, match=name):
            build(n)


def test_a_missing_batch_size_is_explained():
    with pytest.raises(ValueError, match="pass batch_size"):
        filled(None, 4).sample()


def test_a_sampler_is_an_object_that_serves_one_buffer():
    with pytest.raises(TypeError, match=r"such as RandomSampler\(\)"):
        ReplayBuffer(4, replay.RandomSampler)
    with pytest.raises(ValueError, match="already serves a buffer"):
        ReplayBuffer(4, ReplayBuffer(4).sampler)


@pytest.mark.parametrize(
    ("index", "p", "error", "message"),
    [
        ([0, 1], [2.0, float("nan")], ValueError, "slot 1 is NaN"),
        ([0, 1], [2.0, -1.0], ValueError, "slot 1 is negative"),
        ([0, 1], float("inf"), ValueError, "slot 0 is infinite"),
        ([0, 1], [1.0, 2.0, 3.0], ValueError, "3 priorities for 2 slots"),
        ([0, 6], [2.0, 2.0], IndexError, "slot 6 is not among the 6 written"),
        ([0, -1], [2.0, 2.0], IndexError, "slot -1"),
        ([0.0], [2.0], TypeError, "integers"),
        ([0], ["high"], TypeError, "real numbers"),
    ],
)
def test_bad_priorities_are_named_and_change_nothing(index, p, error, message, make_sampler):
    buffer = filled(make_sampler(), 6, capacity=8)
    before = plain(buffer.state_dict())
    with pytest.raises(error, match=message):
        buffer.update_priorities(index, p)
    assert plain(buffer.state_dict()) == before


def test_a_collector_adds_while_a_learner_samples(make_sampler):
    buffer = filled(make_sampler(), 32, batch_size=8)
    done = threading.Event()

    def collect():
        number = 32
        while not done.is_set():
            buffer.add(one(number))
            buffer.extend(numbered(number + 1, number + 6))
            number += 6

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(1) as pool:
        collector = pool.submit(collect)
        try:
            newest = batches = 0
            while (batches < 200 or newest < 1000) and not collector.done():
                try:
                    batch = buffer.sample()
                except EmptyBufferError:
                    continue
                assert batch["obs"].tolist() == [[n, -n] for n in ids(batch)]
                assert batch["done"].tolist() == [n % 7 == 6 for n in ids(batch)]
                buffer.update_priorities(batch.index, batch["id"])
                newest, batches = max(newest, *ids(batch)), batches + 1
        finally:
            done.set()
            sys.setswitchinterval(interval)
    collector.result()
    ReplayBuffer(32, make_sampler()).load_state_dict(buffer.state_dict())


def test_bookkeeping_is_within_budget_and_no_step_allocates_by_the_buffer(make_sampler):
    capacity = 200_000
    items = numbered(0, capacity)

    def step():
        buffer.extend(numbered(0, 64))
        buffer.update_priorities(buffer.sample(64).index, 2.0)

    tracemalloc.start()
    try:
        buffer = ReplayBuffer(capacity, make_sampler(), seed=0)
        buffer.extend(items)
        step()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.reset_peak()
        for _ in range(10):
            step()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0 <= held - sum(values.nbytes for values in items.values()) <= 64 * capacity
    # Even one mask over the slots would take this much.
    assert peak - held < capacity
