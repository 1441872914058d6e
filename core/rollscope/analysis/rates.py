"""How fast a loaded run's counters grow."""

from typing import NamedTuple

import numpy as np

from rollscope.arrays import Floats
from rollscope.session.run import LoadedRun

NOW_SECONDS = 5.0


class Rates(NamedTuple):
    """Per second. `over_time` holds seconds since the restore, and the rate up to each."""

    total: float
    now: float
    since_restore: float
    over_time: tuple[Floats, Floats]


def counter_rates(run: LoadedRun, key: str, now: float | None = None) -> Rates:
    """Rates since the run last started, resumed or loaded a state. Raises KeyError or LoadError.

    With `now`, for a live run, a counter that has fallen silent is seen to slow down.
    """
    series = run[key]
    began, base = _origin(run, key, int(series._segment[-1]))
    own = (series._segment == series._segment[-1]) & (series.time >= began)
    if not own.any():  # restored, and not published since
        return Rates(base, 0.0, 0.0, (np.empty(0), np.empty(0)))
    # The system clock may be set back.
    times = np.maximum.accumulate(np.concatenate([[began], series.time[own]]))
    totals = np.concatenate([[base], series.value[own]])
    last, end = float(totals[-1]), float(times[-1])
    first = max(int(np.searchsorted(times, end - NOW_SECONDS, side="right")) - 1, 0)
    usual_gap = (end - times[first]) / max(len(times) - 1 - first, 1)
    rate_now = _rate(last - totals[first], end - times[first])
    if now is not None and _is_overdue(now - end, usual_gap):
        rate_now, end = 0.0, now
    return Rates(last, rate_now, _rate(last - base, end - began), _over_time(times, totals))


def step_rate(run: LoadedRun, now: float) -> float:
    """Steps a second over the last few publishes, or 0 if the next is long overdue."""
    pace = run.pace
    if len(pace) < 2:
        return 0.0
    (began, first), (end, last) = pace[0], pace[-1]
    overdue = _is_overdue(now - end, (end - began) / (len(pace) - 1))
    return 0.0 if overdue else _rate(max(last - first, 0), end - began)


def _is_overdue(silence: float, usual_gap: float) -> bool:
    return silence > max(3 * usual_gap, NOW_SECONDS)


def _origin(run: LoadedRun, key: str, segment: int) -> tuple[float, float]:
    began, base = run.started, 0.0
    for event in run.events:
        if event.segment != segment:
            continue
        if event.kind in ("start", "resume"):
            began = max(began, event.time)
        elif event.kind == "restore" and isinstance(event.data, dict) and key in event.data:
            began, base = event.time, float(event.data[key])
    return began, base


def _rate(amount: float, seconds: float) -> float:
    return float(amount / seconds) if seconds > 0 else 0.0


def _over_time(times: Floats, totals: Floats) -> tuple[Floats, Floats]:
    # Intervals of a second or more: shorter ones show the timing of publishes, not of work.
    cell = max(1.0, float(times[-1] - times[0]) / 2_000)
    cells = np.floor((times - times[0]) / cell)
    ends = np.concatenate([[0], np.flatnonzero(np.diff(cells)) + 1])
    if len(ends) == 1 and times[-1] > times[0]:
        ends = np.array([0, len(times) - 1])
    return times[ends][1:] - times[0], np.diff(totals[ends]) / np.diff(times[ends])
