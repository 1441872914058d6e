"""What a resumed run's counters stood at, step by step."""

import math

import numpy as np

from rollscope.session.run import LoadedRun
from rollscope.stats.metric import Exact, decode_exact, exact_from


class PastCounter:
    def __init__(self, past: LoadedRun, key: str) -> None:
        self._series = past[key]
        self._exact = {
            item.step: item.payload
            for item in past.current_attachments(key)
            if item.kind == "counter"
        }

    def total(self, before: int | None = None) -> Exact:
        """The last total published at a step below `before`, or the last of all."""
        steps = self._series.step
        earlier = np.arange(len(steps)) if before is None else np.flatnonzero(steps < before)
        if not len(earlier):
            return 0
        step, value = int(steps[earlier[-1]]), float(self._series.value[earlier[-1]])
        if step in self._exact:
            return decode_exact(self._exact[step].decode())
        return exact_from(value) if math.isfinite(value) else 0
