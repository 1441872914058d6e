"""Turning a run's summaries into journal records."""

from collections.abc import Mapping, Sequence

import numpy as np

from rollscope.journal import points
from rollscope.journal.records import Attachment, KeyInfo, Keys, now
from rollscope.journal.writer import SegmentWriter
from rollscope.stats.metric import Counter, Metric, as_float
from rollscope.stats.report import Settings
from rollscope.stats.summary import Summary

_STORED_VALUES = 501  # a histogram with more is stored as quantiles
_STORED_PERCENTS = np.linspace(0, 100, 201)
_EXACT_IN_FLOAT = 2**53
_LAST = Settings("last")


class Recorder:
    """Callers hold the run's lock."""

    def __init__(self, journal: SegmentWriter) -> None:
        self._journal = journal
        self._numbers: dict[tuple[str, Settings], int] = {}

    def packed_keys(self, metrics: Sequence[Metric]) -> bytes:
        """The keys' numbers. Those that are new are announced in the journal."""
        return self._packed([(metric.key, metric.settings) for metric in metrics])

    def record_plain(self, step: int, values: Mapping[str, float]) -> None:
        """Single values that no logger holds."""
        keys = self._packed([(key, _LAST) for key in values])
        self._journal.add_row((step, now(), keys, points.pack_values(list(values.values())), None))

    def _packed(self, wanted: list[tuple[str, Settings]]) -> bytes:
        numbers = self._numbers
        if unknown := [key for key in wanted if key not in numbers]:
            new = dict(enumerate(unknown, len(numbers)))
            self._journal.add(Keys({n: _info(*key) for n, key in new.items()}), essential=True)
            numbers.update((key, number) for number, key in new.items())
        return points.pack_keys([numbers[key] for key in wanted])

    def record(self, step: int, taken: Sequence[tuple[Metric, Summary]]) -> None:
        time = now()
        values: list[float] = []
        details: dict[int, points.Details] = {}
        attachments = []
        for position, (metric, s) in enumerate(taken):
            values.append(as_float(s.value))
            if type(metric) is Counter:
                if isinstance(s.value, int) and abs(s.value) > _EXACT_IN_FLOAT:
                    exact = f"{s.value:x}".encode()
                    attachments.append(Attachment(time, step, metric.key, "counter", exact))
                continue
            if s.count + s.nonfinite != 1 or (s.count and s.value != s.min):
                details[position] = (s.count, s.min, s.max, s.std, s.nonfinite)
            if s.count and metric.settings.reduce in ("histogram", "series"):
                attachments.append(Attachment(time, step, metric.key, *_distribution(metric, s)))
        keys = self.packed_keys([metric for metric, _ in taken])
        self._journal.add_row((step, time, keys, points.pack_values(values), details))
        for attachment in attachments:
            self._journal.add(attachment)


def _info(name: str, settings: Settings) -> KeyInfo:
    kind = settings.reduce if settings.reduce in ("counter", "timer") else "scalar"
    return KeyInfo(name, kind, settings.reduce, settings.window)


def _distribution(metric: Metric, summary: Summary) -> tuple[str, bytes]:
    values = np.array(summary._values)
    if metric.settings.reduce == "series":
        return "series", values.astype("<f8").tobytes()
    values = np.sort(values)
    if len(values) > _STORED_VALUES or len(values) < summary.count:
        values = np.interp(_STORED_PERCENTS, np.linspace(0, 100, len(values)), values)
    return "distribution", values.astype("<f8").tobytes()
