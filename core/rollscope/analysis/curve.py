"""One series made ready to draw: smoothed, sorted by step, and kept up as it grows."""

from typing import Any, NamedTuple

import numpy as np

from rollscope.analysis.pyramid import Columns, Pyramid
from rollscope.analysis.smoothing import Ema
from rollscope.arrays import Floats, Growing
from rollscope.session.run import Snapshot
from rollscope.session.series import NO_POINTS, Series


class Reading(NamedTuple):
    """One point, exactly as it was published."""

    step: int
    value: float
    smoothed: float
    values: int  # how many lay behind it
    std: float


class Curve:
    """The line is the smoothed value. The band spans the raw values and all behind them."""

    def __init__(self, smoothing: float) -> None:
        self.smoothing = smoothing
        self._start_over(-1)

    def _start_over(self, generation: int) -> None:
        self.pyramid = Pyramid()
        self.superseded: list[Pyramid] = []
        self.nonfinite_values = 0
        self._generation = generation
        self._series = NO_POINTS
        self._ema = Ema(self.smoothing)
        self._marks = Growing(np.float64)

    @property
    def marks(self) -> Floats:
        """The steps at which non-finite values were logged."""
        return self._marks.view()

    def extent(self) -> tuple[float, float] | None:
        """The lowest and highest step."""
        ends: list[Any] = [p.points().x[[0, -1]] for p in self.superseded if len(p)]
        if len(self._series):
            ends.append(self._series.step[[0, -1]])
        return (float(np.min(ends)), float(np.max(ends))) if ends else None

    def work_for(self, snapshot: Snapshot) -> int:
        """How many points `update` would have to go through."""
        total = len(snapshot.current)
        if self._is_up_to_date(snapshot):
            return 0
        return total - len(self._series) if self._only_grew(snapshot) else total

    def update(self, snapshot: Snapshot) -> None:
        if self._is_up_to_date(snapshot):
            return
        series = snapshot.current
        if not self._only_grew(snapshot):
            self._start_over(snapshot.generation)
            series = _by_step(series)
            self._was_reordered = series is not snapshot.current
            for tail in map(_by_step, snapshot.superseded):
                self.superseded.append(Pyramid())
                self.superseded[-1].extend(_drawable(tail, Ema(self.smoothing).extend(tail.value)))
        new = series._select(slice(len(self._series), None))
        self.pyramid.extend(_drawable(new, self._ema.extend(new.value)))
        odd = (new.nonfinite > 0) | ~np.isfinite(new.value)
        self._marks.extend(new.step[odd])
        self.nonfinite_values += int(np.maximum(new.nonfinite[odd], 1).sum())
        self._series = series

    def read(self, x: float, reach: float = 0.0, y: float | None = None) -> Reading | None:
        """The point nearest to step `x`; None beyond `reach` from the curve's ends.

        Where many lie within `reach`, the one whose value is nearest to `y`, so that a spike can
        be pointed at.
        """
        steps, values = self._series.step, self._series.value
        if not len(steps) or not steps[0] - reach <= x <= steps[-1] + reach:
            return None
        # Whole numbers: searching for a float would convert the entire array.
        bounds = [_clamp(np.ceil(x - reach)), _clamp(np.floor(x + reach) + 1), _clamp(np.ceil(x))]
        first, stop, at = np.searchsorted(steps, bounds).tolist()
        if y is not None and stop - first > 1:
            distances = np.abs(values[first:stop] - y)
            at = first + int(np.where(np.isnan(distances), np.inf, distances).argmin())
        elif at == len(steps) or (at and x - steps[at - 1] < steps[at] - x):
            at -= 1
        point = self._series._select(slice(at, at + 1))
        value = smoothed = float(point.value[0])
        if np.isfinite(value):
            x_drawn, line = self.pyramid.points()[:2]
            same_step = values[np.searchsorted(steps, steps[at]) : at]
            drawn = np.searchsorted(x_drawn, float(steps[at])) + np.isfinite(same_step).sum()
            smoothed = float(line[min(drawn, len(line) - 1)])
        return Reading(
            int(point.step[0]), value, smoothed, int(point.count[0]), float(point.std[0])
        )

    def _is_up_to_date(self, snapshot: Snapshot) -> bool:
        return snapshot.generation == self._generation and len(snapshot.current) == len(
            self._series
        )

    def _only_grew(self, snapshot: Snapshot) -> bool:
        if snapshot.generation != self._generation or self._was_reordered:
            return False
        steps = snapshot.current.step[max(len(self._series) - 1, 0) :]
        return not (steps[1:] < steps[:-1]).any()


def _clamp(step: float) -> int:
    return min(max(int(step), -(2**63)), 2**63 - 1)


def _by_step(series: Series) -> Series:
    if (series.step[1:] < series.step[:-1]).any():
        return series._select(np.argsort(series.step, kind="stable"))
    return series


def _drawable(series: Series, line: Floats) -> Columns:
    low = high = series.value
    if series._details is not None:
        low, high = np.fmin(series.min, series.value), np.fmax(series.max, series.value)
    columns = Columns(series.step.astype(np.float64), line, low, high)
    finite = np.isfinite(series.value)
    return columns if finite.all() else Columns(*(column[finite] for column in columns))
