"""Replay buffers and samplers whose cost does not grow with the buffer. Needs torch."""

from rollscope.replay._batch import Batch
from rollscope.replay._buffer import ReplayBuffer
from rollscope.replay._consuming import ConsumingSampler
from rollscope.replay._prioritized import PrioritizedSampler
from rollscope.replay._sampler import EmptyBufferError, Sampler
from rollscope.replay._slice import SliceSampler
from rollscope.replay._staleness import StalenessSampler
from rollscope.replay._uniform import RandomSampler, SamplerWithoutReplacement

__all__ = [
    "Batch",
    "ConsumingSampler",
    "EmptyBufferError",
    "PrioritizedSampler",
    "RandomSampler",
    "ReplayBuffer",
    "Sampler",
    "SamplerWithoutReplacement",
    "SliceSampler",
    "StalenessSampler",
]
