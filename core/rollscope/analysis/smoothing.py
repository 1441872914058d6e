"""A debiased exponential moving average that can be fed piece by piece."""

import math

import numpy as np

from rollscope.arrays import Floats

_BLOCK_DECAY = 1e-60


class Ema:
    """`weight` is from 0 (no smoothing) to below 1. Non-finite values give NaN and are skipped."""

    def __init__(self, weight: float) -> None:
        self._weight = weight
        self._biased = 0.0
        self._count = 0

    def extend(self, values: Floats) -> Floats:
        finite = np.isfinite(values)
        if finite.all():
            return self._smooth(values)
        smoothed = np.full(len(values), np.nan)
        smoothed[finite] = self._smooth(values[finite])
        return smoothed

    def _smooth(self, values: Floats) -> Floats:
        weight, count = self._weight, len(values)
        if not weight or not count:
            return values
        # Within a block the recurrence is a cumulative sum of rescaled values. Blocks are as long
        # as the rescaling allows, and one link between them is then exact to far below rounding.
        size = min(count, max(int(math.log(_BLOCK_DECAY) / math.log(weight)), 1))
        blocks = np.zeros((-(-count // size), size))
        blocks.ravel()[:count] = values
        decay = weight ** np.arange(size)
        blocks *= decay[::-1] * (1 - weight)
        np.cumsum(blocks, axis=1, out=blocks)
        carried = np.concatenate([[self._biased], blocks[:-1, -1]])
        blocks /= decay[::-1]
        blocks += carried[:, None] * (decay * weight)
        smoothed = blocks.ravel()[:count]
        self._biased = float(smoothed[-1])
        # The bias is below rounding once weight ** n is.
        young = min(count, max(int(-40 / math.log(weight)) + 1 - self._count, 0))
        seen = np.arange(self._count + 1, self._count + young + 1)
        smoothed[:young] /= -np.expm1(seen * math.log(weight))
        self._count += count
        return smoothed
