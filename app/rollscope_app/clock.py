"""The time by a trainer's own clock, which may be hours from ours. It knows no Qt."""

import time

from rollscope.journal.liveness import HEARTBEAT_SECONDS
from rollscope.session.journal_run import JournalRun
from rollscope.session.run import LoadedRun

_BETWEEN_RECORDS_SECONDS = 2 * HEARTBEAT_SECONDS  # of a live trainer, at most


def now_of(run: LoadedRun) -> float:
    """Our time, as far as a live run's newest record and its silence allow. Seconds since 1970."""
    now = time.time()
    if not (isinstance(run, JournalRun) and run.is_live):
        return now
    latest = run.updated + max(_BETWEEN_RECORDS_SECONDS, run.silence())
    return now if run.updated <= now <= latest else run.updated + run.silence()
