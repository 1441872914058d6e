"""Replay buffers and their samplers."""

import numpy as np
import pytest
import torch

import rollscope
from rollscope.replay import (
    Batch,
    ConsumingSampler,
    EmptyBufferError,
    PrioritizedSampler,
    RandomSampler,
    ReplayBuffer,
    Sampler,
    SamplerWithoutReplacement,
    SliceSampler,
    StalenessSampler,
)


def filled(sampler, count=10, batch_size=None, run=None, **columns):
    buffer = ReplayBuffer(100, sampler, batch_size=batch_size, seed=0, run=run)
    buffer.extend({"n": np.arange(count), **columns})
    return buffer


def numbers(batch):
    return batch["n"].tolist()


buffer = ReplayBuffer(capacity=3, sampler=RandomSampler(), batch_size=4, seed=0, device="cpu")
with pytest.raises(EmptyBufferError):
    buffer.sample()
assert issubclass(EmptyBufferError, RuntimeError)
buffer.add({"obs": torch.ones(2), "action": 1, "next": {"reward": 0.5, "done": False}})
batch = buffer.sample()
assert isinstance(batch, Batch)
assert (batch["obs"].tolist(), batch["action"].dtype) == ([[1, 1]] * 4, torch.int64)
assert (batch["next"]["reward"].dtype, batch["next"]["done"].dtype) == (torch.float32, torch.bool)
assert (batch.index.tolist(), batch.weight.tolist()) == ([0] * 4, [1] * 4)
assert (len(buffer), buffer.capacity, isinstance(buffer.sampler, Sampler)) == (1, 3, True)
buffer.update_priorities(index=batch.index, p=2.0)
with pytest.raises(IndexError):
    buffer.update_priorities([2], [1.0])
buffer.clear()
assert len(buffer) == 0

buffer = ReplayBuffer(3)
buffer.extend({"n": np.arange(5)})
assert set(numbers(buffer.sample(n=200))) == {2, 3, 4}
with pytest.raises(ValueError):  # noqa: PT011
    buffer.add({"other": 1})
with pytest.raises(TypeError):
    buffer.add({"n": 0.5})
with pytest.raises(MemoryError):
    ReplayBuffer(10**15).add({"n": 1})

buffer = ReplayBuffer((4, 2))
buffer.add({"n": np.array([0, 1])})
buffer.extend({"n": torch.tensor([[2, 3], [4, 5]])})
batch = buffer.sample(50)
assert (len(buffer), numbers(batch)) == (6, batch.index.tolist())

# Epochs, and items that are used up.
for sampler in (SamplerWithoutReplacement(), RandomSampler(replacement=False), ConsumingSampler()):
    buffer = filled(sampler, batch_size=3)
    assert (sampler.remaining_batches, sampler.ran_out) == (4, False)
    batches = list(map(numbers, buffer))
    assert ([len(batch) for batch in batches], sampler.ran_out) == ([3, 3, 3, 1], True)
    assert sorted(np.concatenate(batches)) == list(range(10))
assert len(buffer) == 0
in_order = filled(SamplerWithoutReplacement(drop_last=True, shuffle=False), batch_size=4)
assert list(map(numbers, in_order)) == [[0, 1, 2, 3], [4, 5, 6, 7]]
twice = filled(ConsumingSampler(max_sample_count=2), count=2, batch_size=2)
assert [sorted(numbers(batch)) for batch in twice] == [[0, 1], [0, 1]]

# Priorities.
sampler = PrioritizedSampler(alpha=0.5, beta=0.5, eps=1e-12, max_priority_within_buffer=True)
buffer = filled(sampler, count=2)
sampler.alpha = sampler.beta = 1.0
buffer.update_priorities(torch.tensor([0, 1]), np.array([1.0, 4.0]))
batch = buffer.sample(10_000)
assert np.mean(numbers(batch)) == pytest.approx(0.8, abs=0.03)
assert batch.weight.tolist() == pytest.approx([0.25 if n else 1 for n in numbers(batch)])

# Staleness.
sampler = StalenessSampler(max_staleness=2)
buffer = filled(sampler, policy_version=np.arange(10))
sampler.consumer_version = 9
assert sorted(numbers(buffer.sample(3))) == [7, 8, 9]
sampler.max_staleness = 0
assert numbers(buffer.sample(2)) == [9, 9]
sampler = StalenessSampler(weight_fn=lambda staleness: 1.0 * (staleness < 2), version_key="n")
buffer = filled(sampler)
sampler.consumer_version = 9
assert sorted(numbers(buffer.sample(2))) == [8, 9]

# Windows never cross an episode's end.
ends, episodes = np.arange(10) % 5 == 4, np.arange(10) // 5
for buffer in (
    filled(SliceSampler(slice_len=5), done=ends),
    filled(SliceSampler(num_slices=4, end_keys=[("next", "last")]), next={"last": ends}),
    filled(SliceSampler(5, episode_key="episode"), episode=episodes),
):
    for window in buffer.sample(20)["n"].unflatten(0, (-1, 5)).tolist():
        assert window in ([0, 1, 2, 3, 4], [5, 6, 7, 8, 9])
assert np.diff(numbers(filled(SliceSampler(end_keys=[])).sample(8))).tolist() == [1] * 7

# A restored buffer goes on as the original would have.
original = filled(PrioritizedSampler())
torch.save(original.state_dict(), "state.pt")
original.save(path="buffer.npz")
by_state, by_file = (ReplayBuffer(100, PrioritizedSampler()) for _ in range(2))
by_state.load_state_dict(torch.load("state.pt", weights_only=True))
by_file.load(path="buffer.npz")
assert numbers(by_state.sample(20)) == numbers(by_file.sample(20)) == numbers(original.sample(20))

# A buffer reports on itself, and tensors are logged as their values.
with rollscope.init("dqn") as run:
    filled(ConsumingSampler(), count=110, run=run).sample(55)
    filled(PrioritizedSampler(), run=run.scope("red")).sample(5)
    filled(StalenessSampler(), run=run.scope("blue")).sample(5)
    run.log({"loss": torch.tensor([1.0, 3.0], requires_grad=True)}, step=1)
(loaded,) = rollscope.load(run.path).runs
expected = {"inserts": 110, "samples": 55, "overwritten_unseen": 10, "consumed": 55, "live": 45}
expected |= {"fill": 0.45, "ratio": 0.5, "reuse": 0}
assert {key: loaded[f"replay/{key}"].value[-1] for key in expected} == expected
assert loaded.distributions("replay/sample_age")[-1].percentile(100) < 100
assert loaded["red/replay/priority"].value[-1] == 1
assert loaded["blue/replay/staleness"].value[-1] == 0
assert loaded["loss"].value.tolist() == [2]
