"""The state of one key in a logger. Callers hold the logger's lock, except to append."""

import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import msgspec
import numpy as np

from rollscope.arrays import Floats
from rollscope.stats.reducers import Window, accumulator_for
from rollscope.stats.report import Part, Settings
from rollscope.stats.summary import Summary, summarise
from rollscope.stats.tally import EMPTY, Tally, combine, combine_all, tally_array, tally_few

COUNTER = Settings("counter")
TIMER = Settings("timer")
MEAN = Settings("mean")
_FEW = 160  # below this, plain Python beats NumPy's cost per call

Exact = int | Fraction


class Metric(ABC):
    def __init__(self, key: str, settings: Settings) -> None:
        self.key = key
        self.settings = settings
        # Any thread appends here without a lock. So the list is never replaced, and `drain`
        # removes exactly the items that it has read.
        self.buffer: list[Any] = []
        # Once a key has had a device tensor, all its values queue behind it, to keep their order.
        self.deferred = False

    def drain(self) -> list[Any]:
        values = self.buffer[:]
        del self.buffer[: len(values)]
        return values

    @abstractmethod
    def fold(self) -> None:
        """Move the non-empty buffer into the interval's state."""

    @abstractmethod
    def add(self, values: Floats) -> None:
        """Take a non-empty flat array."""

    @abstractmethod
    def merge(self, parts: Sequence[Part]) -> None: ...

    @abstractmethod
    def part(self) -> Part:
        """What this interval gathered."""

    @abstractmethod
    def roll(self) -> None:
        """Start the next interval."""

    @abstractmethod
    def value(self) -> Any:
        """What `peek` returns."""

    @abstractmethod
    def summary(self) -> Summary: ...

    @abstractmethod
    def amounts(self) -> tuple[float, float] | None:
        """How much was added since the last reduce, and since restore. None if nothing adds up."""

    @abstractmethod
    def carried(self) -> Any:
        """What outlives an interval, as plain data."""

    @abstractmethod
    def carry(self, state: Any) -> None:
        """Go on from `carried()`, after the saved interval has been merged."""


class Statistic(Metric):
    """A key fed by `log` or `timer`."""

    def __init__(self, key: str, settings: Settings) -> None:
        super().__init__(key, settings)
        self._reducer = accumulator_for(settings)
        self._tally = EMPTY
        self._is_sum = settings.reduce == "sum"
        self._before_interval = 0.0  # summed between the restore and this interval

    def fold(self) -> None:
        before, values = self._tally, self.drain()
        try:
            self._add_list(values)
        except KeyboardInterrupt:
            if self._tally is before:
                self.buffer[:0] = values  # for the run's last publish
            raise

    def _add_list(self, values: list[float]) -> None:
        tally = tally_few(values, self._is_sum) if len(values) < _FEW else None
        if tally is None:
            self.add(np.frombuffer(struct.pack(f"{len(values)}d", *values)))
            return
        self._tally = combine(self._tally, tally)
        if self._reducer.needs_values:
            self._reducer.add_few(values)

    def add(self, values: Floats) -> None:
        tally, finite = tally_array(values, self._is_sum)
        self._tally = combine(self._tally, tally)
        if tally.count:
            self._reducer.add(finite)

    def merge(self, parts: Sequence[Part]) -> None:
        if self._reducer.needs_values and (filled := [p for p in parts if p.tally.count]):
            self._reducer.merge(filled)
        self._tally = combine(self._tally, combine_all([part.tally for part in parts]))

    def part(self) -> Part:
        return Part(self.settings, self._tally, self._reducer.export())

    def roll(self) -> None:
        if self._is_sum:
            self._before_interval += self._tally.sum
        self._tally = EMPTY
        self._reducer.roll()

    def _described(self) -> Tally:
        """The values that the published point stands for."""
        tally = self._tally
        if self.settings.window is None or (tally.nonfinite and not tally.count):
            return tally
        assert isinstance(self._reducer, Window)
        return msgspec.structs.replace(self._reducer.tally(), nonfinite=tally.nonfinite)

    def _number(self, tally: Tally) -> float:
        if tally.nonfinite and not tally.count:
            return tally.last_nonfinite
        return self._reducer.value(tally)

    def value(self) -> Any:
        if self._tally.count and not self._reducer.needs_values:
            return self._reducer.value(self._tally)
        if self.settings.reduce == "series":
            return self._reducer.values()
        return self._number(self._described())

    def summary(self) -> Summary:
        tally = self._described()
        return summarise(self._number(tally), tally, self._reducer.values())

    def amounts(self) -> tuple[float, float] | None:
        if not self._is_sum:
            return None
        return self._tally.sum, self._before_interval + self._tally.sum

    def carried(self) -> Any:
        return self._reducer.carried()

    def carry(self, state: Any) -> None:
        self._reducer.carry(state)
        self._before_interval = -self._tally.sum


class Counter(Metric):
    """A lifetime sum. Whole numbers stay integers, and other amounts add up as fractions."""

    def __init__(self, key: str) -> None:
        super().__init__(key, COUNTER)
        self.restored: Exact = 0
        self._counted: Exact = 0  # since the restore
        self._delta: Exact = 0  # since the last reduce

    @property
    def total(self) -> Exact:
        return self.restored + self._counted

    def _add(self, amount: Exact) -> None:
        self._counted += amount
        self._delta += amount

    def fold(self) -> None:
        self._add(sum(self.drain()))

    def add(self, values: Floats) -> None:
        self._add(exact_from(math.fsum(values[np.isfinite(values)])))

    def merge(self, parts: Sequence[Part]) -> None:
        self._add(sum(decode_exact(part.state) for part in parts))

    def part(self) -> Part:
        return Part(COUNTER, EMPTY, encode_exact(self._delta))

    def roll(self) -> None:
        self._delta = 0

    def value(self) -> int | float:
        return plain(self.total)

    def summary(self) -> Summary:
        total = as_float(self.total)
        return Summary(self.value(), 1, total, 0.0, total, total, self.value(), 0)

    def amounts(self) -> tuple[float, float]:
        return as_float(self._delta), as_float(self._counted)

    def carried(self) -> int | str:
        return encode_exact(self.total)

    def carry(self, state: int | str) -> None:
        self.restored, self._counted = decode_exact(state), 0


def metric_for(key: str, settings: Settings) -> Metric:
    """Raises ValueError for an unknown reducer."""
    return Counter(key) if settings == COUNTER else Statistic(key, settings)


def exact_from(value: float) -> Exact:
    return int(value) if value.is_integer() else Fraction(value)


def plain(amount: Exact) -> int | float:
    return amount if isinstance(amount, int) else as_float(amount)


def as_float(amount: Exact | float) -> float:
    try:
        return float(amount)
    except OverflowError:
        return math.inf if amount > 0 else -math.inf


def encode_exact(amount: Exact) -> int | str:
    """Beyond 64 bits, and for fractions, hexadecimal text: msgpack holds no such numbers."""
    if not isinstance(amount, int):
        return f"{amount.numerator:x}/{amount.denominator:x}"
    return amount if abs(amount) < 2**63 else f"{amount:x}"


def decode_exact(state: int | str) -> Exact:
    if isinstance(state, int):
        return state
    numerator, _, denominator = state.partition("/")
    return Fraction(int(numerator, 16), int(denominator, 16)) if denominator else int(numerator, 16)
