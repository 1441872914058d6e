"""Finding the separator and the row of names in the first lines of a table."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rollscope.importers import cells, columns

_SEPARATORS = ",;\t| "
_EXCEL_HINT = re.compile(r'"?sep=(.)"?', re.IGNORECASE)
_ROWS_OF_NUMBERS = 8  # enough to tell which separator is right


class Header(NamedTuple):
    separator: str
    cells: list[str]
    lines: int  # how many it and all above it take


def reader(lines: Iterable[str], separator: str) -> Any:
    # RLlib puts whole configs and lists in one cell. The limit is for the process, and only rises.
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
    if separator == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def trimmed(row: list[str]) -> list[str]:
    """Without the empty cells at its end."""
    width = len(row)
    while width and not row[width - 1].strip():
        width -= 1
    return row[:width]


def names(header: list[str]) -> list[str]:
    """One for each cell, all different."""
    found: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        first = name = cell.strip() or f"column {number}"
        repeat = 1
        while name in found:
            repeat += 1
            name = f"{first} ({repeat})"
        found[name] = None
    return list(found)


def find(lines: list[str]) -> Header | None:
    """The header under which most cells are numbers."""
    hint = _EXCEL_HINT.fullmatch(lines[0].strip("\n")) if lines else None
    separators = hint[1] if hint and hint[1] in _SEPARATORS else _SEPARATORS
    best, most = None, 0.0
    for separator in separators:
        # Spaces part columns only where nothing else does: they also follow commas.
        if separator == " " and best and len(best.cells) > 1:
            break
        for score, header in _candidates(lines, separator):
            if score > most:
                best, most = header, score
    return best


def _candidates(lines: list[str], separator: str) -> Iterator[tuple[float, Header]]:
    rows: list[tuple[list[str], int, int]] = []
    parsed = reader(lines, separator)
    for row in parsed:
        rows.append((row, sum(map(cells.is_number, row)), parsed.line_num))
        if sum(2 * numbers > len(trimmed(r)) for r, numbers, _ in rows) >= _ROWS_OF_NUMBERS:
            break
    numbers_by_width = Counter[int]()
    for row, numbers, _ in rows:
        numbers_by_width[len(row)] += numbers
    last = max((at for at, (_, numbers, _) in enumerate(rows) if numbers), default=0)
    if not last:
        return
    width = numbers_by_width.most_common(1)[0][0]
    ranked = []
    for at, (row, numbers, line) in enumerate(rows[:last]):
        own = trimmed(row)
        has_step = any(map(columns.is_step_name, own))
        if own and len(own) <= width <= len(row) + 1 and (has_step or not numbers):
            words = len({cell for cell in own if cell.strip()}) - numbers
            ranked.append((has_step and 2 * len(own) > width, words, -at, line))
    if ranked:
        *_, place, line = max(ranked)
        own = trimmed(rows[-place][0])
        below = [
            n for row, n, _ in rows[1 - place :] if n and len(trimmed(row)) <= len(own) <= len(row)
        ]
        if below:
            yield sum(below) / len(below) + len(own) / 1e6, Header(separator, own, line)
