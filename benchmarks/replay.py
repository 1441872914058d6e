"""Replay buffers beside TorchRL and cpprb.

A transition is an observation (17 floats), an action (6), a reward, the next observation and a
done flag. Buffers hold 1M of them, and a batch is 256, gather included. Times are CPU time on one
thread. The contenders take turns in rounds, after one round of warm-up, and each figure is the
median over rounds of the mean time of a call.

- Uniform, consuming, prioritized and add use each library's public calls, given its native type:
  a TensorDict for TorchRL, arrays for the others. cpprb returns arrays, the others tensors.
  Consuming buffers are full at the start and not refilled. TorchRL's compiled prioritized sampler
  does not load beside this torch, so cpprb is the only peer there.
- Growth compares each sampler with itself at a tenth of the capacity, from 100k to 1M and from 1M
  to 10M. A call writes 256 transitions, so that a consuming buffer stays full, and samples a
  batch; it also updates the priorities, or raises the policy version. Episodes have 200 steps, and
  the transitions already in the buffer have one version for every 256.
- Self-reporting compares a buffer that was given a run with one that was not. Each has a run of
  its own, which logs a loss and publishes every 200 batches or 2,000 adds: with nothing else in
  the loop that is about a hundred times a second, so far more often than in training. The time
  includes the journal's thread. Rounds are short, and the figure is the mean over all of them, so
  that the occasional report of distributions and a map counts in full.
- Memory is what `tracemalloc`, which sees NumPy's arrays, counts for a full buffer that reports to
  a run and has been sampled, less the bytes of the transitions.
"""

import contextlib
import gc
import itertools
import logging
import statistics
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from typing import Any

import cpprb
import numpy as np
import torch
import torchrl.data
from numpy.typing import NDArray
from tensordict import TensorDict

import rollscope
from benchmarks.report import Row
from rollscope import replay

CAPACITY = 1_000_000
BATCH = 256
EPISODE = 200
ROUNDS = 15
REPORTING_ROUNDS = 150
SAMPLERS: dict[str, Callable[[], replay.Sampler]] = {
    "uniform": replay.RandomSampler,
    "without replacement": replay.SamplerWithoutReplacement,
    "consuming": replay.ConsumingSampler,
    "prioritized": replay.PrioritizedSampler,
    "staleness": replay.StalenessSampler,
    "slice": replay.SliceSampler,
}

Transitions = dict[str, NDArray[Any]]
Work = Callable[[], object]


def measure() -> Iterator[Row]:
    """Yield a row for each bar."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    logging.getLogger("torchrl").setLevel(logging.WARNING)
    try:
        data = _transitions(CAPACITY)
        for rows in (_uniform, _consuming, _prioritized, _add, _growth, _reporting, _memory):
            yield from rows(data)
            gc.collect()
    finally:
        torch.set_num_threads(threads)


def _transitions(count: int) -> Transitions:
    rng = np.random.default_rng(0)
    return {
        "obs": rng.random((count, 17), dtype=np.float32),
        "action": rng.random((count, 6), dtype=np.float32),
        "reward": rng.random(count, dtype=np.float32),
        "next_obs": rng.random((count, 17), dtype=np.float32),
        "done": np.arange(count) % EPISODE == EPISODE - 1,
    }


def _rows(data: Transitions, start: int, count: int) -> Transitions:
    return {key: values[start : start + count] for key, values in data.items()}


def _race(*contenders: tuple[Work, int]) -> list[float]:
    """Microseconds a call for each piece of work, given with its number of calls in a round."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(ROUNDS + 1):
        for (work, calls), own in zip(contenders, times, strict=True):
            start = time.process_time()
            for _ in range(calls):
                work()
            own.append((time.process_time() - start) / calls * 1e6)
    return [statistics.median(own[1:]) for own in times]


def _ours(
    data: Transitions, sampler: replay.Sampler, run: rollscope.Run | None = None
) -> replay.ReplayBuffer:
    buffer = replay.ReplayBuffer(CAPACITY, sampler, batch_size=BATCH, seed=0, run=run)
    buffer.extend(data)
    return buffer


def _torchrl(data: Transitions, sampler: Any) -> Any:
    storage = torchrl.data.LazyTensorStorage(CAPACITY)
    buffer = torchrl.data.ReplayBuffer(storage=storage, sampler=sampler, batch_size=BATCH)
    buffer.extend(TensorDict({k: torch.from_numpy(v) for k, v in data.items()}, [CAPACITY]))
    return buffer


def _cpprb(data: Transitions, kind: Any) -> Any:
    layout = {key: {"shape": v.shape[1:] or 1, "dtype": v.dtype} for key, v in data.items()}
    buffer = kind(CAPACITY, layout)
    buffer.add(**data)
    return buffer


def _uniform(data: Transitions) -> Iterator[Row]:
    other = _cpprb(data, cpprb.ReplayBuffer)
    ours, by_torchrl, by_cpprb = _race(
        (_ours(data, replay.RandomSampler()).sample, 300),
        (_torchrl(data, torchrl.data.RandomSampler()).sample, 300),
        (lambda: other.sample(BATCH), 300),
    )
    yield Row("Replay: uniform batch", ours, "TorchRL", by_torchrl, "µs", at_least=3)
    yield Row("Replay: uniform batch", ours, "cpprb", by_cpprb, "µs", at_least=1.25)


def _consuming(data: Transitions) -> Iterator[Row]:
    ours, theirs = _race(
        (_ours(data, replay.ConsumingSampler()).sample, 50),
        (_torchrl(data, torchrl.data.ConsumingSampler()).sample, 3),
    )
    yield Row("Replay: consuming batch", ours, "TorchRL", theirs, "µs", at_least=150)


def _errors() -> Iterator[NDArray[np.float32]]:
    rng = np.random.default_rng(1)
    return itertools.cycle(rng.standard_exponential((101, BATCH), dtype=np.float32))


def _prioritized(data: Transitions) -> Iterator[Row]:
    buffer = _ours(data, replay.PrioritizedSampler(alpha=0.6, beta=0.4))
    other = _cpprb(data, cpprb.PrioritizedReplayBuffer)
    errors = _errors()
    ours, theirs = _race(
        (lambda: buffer.update_priorities(buffer.sample().index, next(errors)), 200),
        (lambda: other.update_priorities(other.sample(BATCH, 0.4)["indexes"], next(errors)), 200),
    )
    yield Row("Replay: prioritized batch and update", ours, "cpprb", theirs, "µs", at_least=1.2)


def _add(data: Transitions) -> Iterator[Row]:
    buffer, other = _ours(data, replay.RandomSampler()), _cpprb(data, cpprb.ReplayBuffer)
    # As an environment gives it: arrays, a Python float and a Python bool.
    item = {key: v[0] if v.ndim > 1 else v[0].item() for key, v in data.items()}
    ours, theirs = _race((lambda: buffer.add(item), 3000), (lambda: other.add(**item), 3000))
    yield Row("Replay: add one transition", ours, "cpprb", theirs, "µs", at_least=4)


def _training(data: Transitions, sampler: replay.Sampler, capacity: int) -> Work:
    """Fill a buffer, and return one step of training on it."""
    buffer = replay.ReplayBuffer(capacity, sampler, batch_size=BATCH, seed=0)
    versioned = isinstance(sampler, replay.StalenessSampler)
    written = 0

    def write(count: int) -> None:
        nonlocal written
        items = _rows(data, written % (CAPACITY // 2), count)
        if versioned:
            items["policy_version"] = np.arange(written, written + count) // BATCH
        buffer.extend(items)
        written += count

    while written < capacity:
        write(CAPACITY // 10)
    errors = _errors()

    def step() -> None:
        write(BATCH)
        if isinstance(sampler, replay.StalenessSampler):
            sampler.consumer_version = written // BATCH
        batch = buffer.sample()
        if isinstance(sampler, replay.PrioritizedSampler):
            buffer.update_priorities(batch.index, next(errors))

    return step


def _growth(data: Transitions) -> Iterator[Row]:
    sizes = {"100k": CAPACITY // 10, "1M": CAPACITY, "10M": CAPACITY * 10}
    for name, make in SAMPLERS.items():
        times = _race(*((_training(data, make(), size), 100) for size in sizes.values()))
        for (small, theirs), (large, ours) in itertools.pairwise(zip(sizes, times, strict=True)):
            work = f"Replay: write and {name} batch, {large} slots"
            yield Row(work, ours, f"ours, {small} slots", theirs, "µs", at_most=1.5)


@contextlib.contextmanager
def _run() -> Iterator[rollscope.Run]:
    with (
        tempfile.TemporaryDirectory() as folder,
        rollscope.init("replay", dir=folder, url=f"ipc://{folder}/link") as run,
    ):
        yield run


def _reporting(data: Transitions) -> Iterator[Row]:
    item = {key: v[0] if v.ndim > 1 else v[0].item() for key, v in data.items()}
    errors, fresh = _errors(), _rows(data, 0, BATCH)
    works: dict[str, tuple[str, int, Callable[[replay.ReplayBuffer], object]]] = {
        "uniform batch": ("uniform", 200, lambda buffer: buffer.sample()),
        "write and consuming batch": ("consuming", 200, lambda b: (b.extend(fresh), b.sample())),
        "prioritized batch and update": (
            "prioritized",
            200,
            lambda buffer: buffer.update_priorities(buffer.sample().index, next(errors)),
        ),
        "add one transition": ("uniform", 2000, lambda buffer: buffer.add(item)),
    }
    for name, (sampler, calls, work) in works.items():
        with _run() as watching, _run() as other:
            on, off = _ours(data, SAMPLERS[sampler](), watching), _ours(data, SAMPLERS[sampler]())
            seconds = np.zeros((REPORTING_ROUNDS, 2))
            for step in range(REPORTING_ROUNDS):
                for side, (buffer, run) in enumerate([(on, watching), (off, other)]):
                    start = time.process_time()
                    for _ in range(calls):
                        work(buffer)
                    run.log({"loss": 1.0}, step=step)
                    seconds[step, side] = time.process_time() - start
        ours, theirs = seconds[1:].mean(0) / calls * 1e6
        yield Row(f"Replay: {name}, self-reporting", ours, "ours, off", theirs, "µs", at_most=1.15)


def _memory(data: Transitions) -> Iterator[Row]:
    stored = sum(values.nbytes for values in data.values())
    for name, make in SAMPLERS.items():
        tracemalloc.start()
        try:
            with _run() as run:
                buffer = _ours(data, make(), run)
                buffer.sample()
                run.publish()
                extra = (tracemalloc.get_traced_memory()[0] - stored) / CAPACITY
        finally:
            tracemalloc.stop()
        yield Row(
            f"Replay: memory beyond the data, {name}", extra, "budget", 64, "B/slot", at_most=1
        )
