"""Round ranges, ticks and their labels. It knows no Qt."""

import math
from collections.abc import Sequence

from rollscope.text import readable
from rollscope_app.view import Span

LIMIT = 1e300  # beyond this, the width of a range overflows


def spacing(width: float, most_ticks: float) -> float:
    """The smallest of 1, 2, 2.5 and 5 times a power of ten that gives no more ticks than asked."""
    least = width / max(most_ticks, 1)
    power = 10.0 ** math.floor(math.log10(least))
    return next(size * power for size in (1, 2, 2.5, 5, 10) if size * power >= least * (1 - 1e-9))


def usable(low: float, high: float) -> Span:
    """A finite range that is wide enough to draw in: a constant gets room on both sides."""
    low, high = (min(max(end, -LIMIT), LIMIT) for end in (low, high))
    size = max(abs(low), abs(high))
    if high - low > max(size * 1e-12, 1 / LIMIT):
        return low, high
    room = size / 10 if size > 1 / LIMIT else 1.0
    return low - room, high + room


def rounded(low: float, high: float, most_ticks: float) -> Span:
    """Widened to round numbers, so that a live range grows in jumps and not in every frame."""
    low, high = usable(low, high)
    size = spacing(high - low, most_ticks)
    first, last = math.floor(low / size + 1e-9) * size, math.ceil(high / size - 1e-9) * size
    return min(first, low), max(last, high)


def ticks(span: Span, most_ticks: float, whole: bool = False) -> list[float]:
    low, high = span
    size = spacing(high - low, most_ticks)
    if whole and size < 3:
        size = 5.0 if size == 2.5 else max(size, 1.0)
    first, last = math.ceil(low / size - 1e-9), math.floor(high / size + 1e-9)
    return [number * size for number in range(first, last + 1)]


def labels(values: Sequence[float]) -> list[str]:
    """With as few digits as say each value truly."""
    error = (values[1] - values[0]) / 1000 if len(values) > 1 else 0.0
    for digits in range(3, 16):
        if all(abs(float(f"{value:.{digits}g}") - value) <= error for value in values):
            break
    if digits > 5 and all(value.is_integer() and abs(value) < 1e16 for value in values):
        return [f"{value:,.0f}" for value in values]
    return [readable(value, digits) for value in values]
