"""A distribution gathered in constant memory, at a few nanoseconds a value."""

import numpy as np

from rollscope.arrays import Floats
from rollscope.replay._pool import below
from rollscope.stats.report import Part, Settings
from rollscope.stats.tally import EMPTY, combine, tally_array

MOST_KEPT = 16_384
_HISTOGRAM = Settings("histogram")
_QUANTILES = np.linspace(0, 1, 201)


class Spread:
    """Tallies every value. Percentiles come from all while they are few, then from a fair choice.

    A logger's own sketch takes about as long for a batch as drawing and gathering it does.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._tally = EMPTY
        self._kept: Floats = np.empty(0)
        self._share = 1.0  # of the values, that are kept

    def add(self, values: Floats) -> None:
        tally, finite = tally_array(values, exact_sum=False)
        self._tally = combine(self._tally, tally)
        while len(self._kept) + len(finite) * self._share > MOST_KEPT:
            self._kept = self._choose(self._kept, 0.5)
            self._share /= 2
        self._kept = np.concatenate([self._kept, self._choose(finite, self._share)])

    def _choose(self, values: Floats, share: float) -> Floats:
        # At random: every nth would fall in step with slices and ordered epochs.
        if share == 1:
            return values
        count = int(len(values) * share + self._rng.random())
        return values.take(below(len(values), count, self._rng))

    def part(self) -> Part:
        """What a logger merges into a histogram key."""
        values = np.sort(self._kept)
        if len(values) > len(_QUANTILES):
            values = np.interp(_QUANTILES * (len(values) - 1), np.arange(len(values)), values)
            values[[0, -1]] = self._tally.min, self._tally.max
        return Part(_HISTOGRAM, self._tally, values.tolist())
