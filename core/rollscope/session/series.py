"""One key's points: the growing store, and the fixed view of it that readers get."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rollscope.arrays import Floats, Growing, Ints

NO_TIME = 0  # microseconds, for a point from a log that records no times


@dataclass(frozen=True, eq=False, repr=False)
class Series:
    """Read-only arrays with one entry for each point, in the order logged.

    `value` is what was published. `count`, `min`, `max` and `std` describe the finite values
    behind it, and `nonfinite` counts the others. `time` is in seconds since 1970, or NaN
    in a log that records no times.
    """

    step: Ints
    value: Floats
    _micros: Ints
    _segment: Any
    _details: Floats | None = None  # five columns, with a NaN count where a value stood alone

    def __len__(self) -> int:
        return len(self.step)

    def __repr__(self) -> str:
        last = f", last {self.value[-1]:g} at step {self.step[-1]}" if len(self) else ""
        return f"<Series of {len(self)} points{last}>"

    def _select(self, which: Any) -> "Series":
        details = None if self._details is None else self._details[which]
        columns = (self.step, self.value, self._micros, self._segment)
        step, value, micros, segment = (column[which] for column in columns)
        return Series(step, value, micros, segment, details)

    def _detail(self, column: int, if_finite: Any, otherwise: Any) -> Floats:
        alone: Floats = np.where(np.isfinite(self.value), if_finite, otherwise)
        if self._details is None:
            return alone
        return np.where(np.isnan(self._details[:, 0]), alone, self._details[:, column])

    @cached_property
    def time(self) -> Floats:
        return np.where(self._micros == NO_TIME, np.nan, self._micros / 1e6)

    @cached_property
    def count(self) -> Ints:
        return self._detail(0, 1, 0).astype(np.int64)

    @cached_property
    def min(self) -> Floats:
        return self._detail(1, self.value, np.nan)

    @cached_property
    def max(self) -> Floats:
        return self._detail(2, self.value, np.nan)

    @cached_property
    def std(self) -> Floats:
        return self._detail(3, 0.0, np.nan)

    @cached_property
    def nonfinite(self) -> Ints:
        return self._detail(4, 0, 1).astype(np.int64)


NO_POINTS = Series(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64), np.empty(0, np.int32))


class _Columns:
    def __init__(self, first: Series = NO_POINTS) -> None:
        self._step, self._micros = Growing(np.int64), Growing(np.int64)
        self._value, self._segment = Growing(np.float64), Growing(np.int32)
        self._details: Growing | None = None
        self.extend(first)

    def extend(self, new: Series) -> None:
        if new._details is not None and self._details is None:
            self._details = Growing(np.float64, width=5)
            self._details.extend(np.full((len(self._step), 5), np.nan))
        if self._details is not None:
            alone = new._details is None
            self._details.extend(np.full((len(new), 5), np.nan) if alone else new._details)
        self._step.extend(new.step)
        self._value.extend(new.value)
        self._micros.extend(new._micros)
        self._segment.extend(new._segment)

    def view(self) -> Series:
        details = None if self._details is None else self._details.view()
        columns = (self._step, self._value, self._micros, self._segment)
        step, value, micros, segment = (column.view() for column in columns)
        return Series(step, value, micros, segment, details)


class Track:
    """All the points of one key, and those of them that no resume has superseded."""

    def __init__(self) -> None:
        self._all = self._current = _Columns()
        self._newest_segment = -1
        self.superseded: list[Series] = []  # the old tail of each segment that has one
        self.generation = 0  # changes when `current` has done anything but grow

    def everything(self) -> Series:
        return self._all.view()

    def current(self) -> Series:
        return self._current.view()

    def extend(self, new: Series) -> bool:
        """Add points whose segments do not fall. Returns whether they are the newest."""
        first, last = new._segment[0], new._segment[-1]
        goes_on = first == last and self._newest_segment in (-1, last)
        self._newest_segment = max(self._newest_segment, int(last))
        self._all.extend(new)
        if not goes_on:
            self._supersede()
        elif self._current is not self._all:
            self._current.extend(new)
        return self._newest_segment == int(last)

    def _supersede(self) -> None:
        points = self._all.view()
        if (np.diff(points._segment) < 0).any():  # an earlier life's points came late
            points = points._select(np.argsort(points._segment, kind="stable"))
            self._all = _Columns(points)
        old = superseded_mask(points._segment, points.step)
        self._current = _Columns(points._select(~old)) if old.any() else self._all
        self.superseded = [
            points._select(old & (points._segment == segment))
            for segment in np.unique(points._segment[old])
        ]
        self.generation += 1


def superseded_mask(segment: Any, step: Ints) -> Any:
    """Which points lie at or past the first step of a later segment. `segment` does not fall."""
    old = np.zeros(len(step), dtype=bool)
    for start in np.flatnonzero(np.diff(segment)) + 1:
        old[:start] |= step[:start] >= step[start]
    return old
