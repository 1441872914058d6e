"""One comparison, and its line in the table."""

from dataclasses import dataclass

HEADER = "| Work | rollscope | Beside | Its figure | Ratio | Bar |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Row:
    """`ours` and `theirs` are costs in `unit`.

    `at_least` is a bar on theirs / ours, a speed-up; `at_most` is a bar on ours / theirs.
    """

    work: str
    ours: float
    peer: str
    theirs: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours if self.at_most is None else self.ours / self.theirs

    @property
    def is_missed(self) -> bool:
        if self.at_most is not None:
            return self.ratio > self.at_most
        return self.at_least is not None and self.ratio < self.at_least

    def line(self) -> str:
        bar = "" if self.at_least is None else f"at least {self.at_least:g}×"
        bar = bar if self.at_most is None else f"at most {self.at_most:g}×"
        ours, theirs = (f"{_short(cost)} {self.unit}" for cost in (self.ours, self.theirs))
        cells = (self.work, ours, self.peer, theirs, f"{_short(self.ratio)}×")
        return f"| {' | '.join(cells)} | {bar}{' (missed)' if self.is_missed else ''} |"


def _short(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
