"""Choosing which run this process is, and taking the next segment of it."""

import io
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from rollscope.errors import reason
from rollscope.journal import folder, liveness
from rollscope.journal.records import Start, now
from rollscope.journal.writer import SegmentWriter, create_segment
from rollscope.notices import warn
from rollscope.session.journal_run import JournalRun

_CLAIM_SECONDS = 1.0  # how long a new segment may stay empty before its maker counts as dead


@dataclass(frozen=True)
class Claim:
    start: Start
    index: int
    journal: SegmentWriter
    past: JournalRun | None = None  # the earlier lives' counters and events


def claim(parent: Path, name: str, run_id: str | None, resume: bool) -> Claim:
    """Never raises for the disk's sake: without a folder, the run lives in memory."""
    if resume and (resumed := _resume(parent, name, run_id)):
        return resumed
    uid = secrets.token_hex(16)
    file: io.FileIO | None = None
    run_folder, suffix, failure = parent / "unrecorded", "", ""
    try:
        run_folder, suffix = folder.claim_folder(parent, name)
        file = create_segment(folder.segment_path(run_folder, 1))
    except OSError as error:
        failure = reason(error)
        warn(
            f"cannot create a run in {parent}: {failure}. Training and the live view go on, "
            "but nothing is recorded"
        )
    start = _start(uid, run_id or uid, name, suffix)
    return Claim(start, 1, SegmentWriter(folder.segment_path(run_folder, 1), file, start, failure))


def _start(uid: str, run_id: str, name: str, suffix: str) -> Start:
    return Start(now(), uid, secrets.token_hex(8), run_id, name, suffix, liveness.this_process())


def _resume(parent: Path, name: str, run_id: str | None) -> Claim | None:
    try:
        found = [(path, folder.identify(path)) for path in sorted(parent.iterdir())]
    except OSError:
        return None
    matches = [
        (path, start)
        for path, start in found
        if start and (start.id == run_id if run_id else start.name == name)
    ]
    wanted = f'the id "{run_id}"' if run_id else f'the name "{name}"'
    if len(matches) > 1:
        warn(
            f"{len(matches)} runs in {parent} have {wanted}, so a new run starts; "
            "give each run its own id= to resume it"
        )
    if len(matches) != 1:
        return None
    path, first = matches[0]
    past = JournalRun(first.uid, name, path, only_kind="counter")
    try:
        if _is_alive(past, path):
            raise FileExistsError
        if past.is_of_newer_format:
            warn(f"{path} was written by a newer rollscope, so a new run starts")
            return None
        index = past.newest_segment + 1
        file = create_segment(folder.segment_path(path, index))
    except FileExistsError:
        warn(f"the run with {wanted} in {parent} is still running, so a new run starts")
        return None
    except OSError as error:
        warn(f"cannot resume {path} ({reason(error)}), so a new run starts")
        return None
    start = _start(first.uid, first.id, first.name, first.suffix)
    return Claim(start, index, SegmentWriter(folder.segment_path(path, index), file, start), past)


def _is_alive(past: JournalRun, path: Path) -> bool:
    """Where the process cannot be looked up, this waits for its next heartbeat or its absence."""
    past.refresh()
    if not past.size(past.newest_segment):
        # Another process may be resuming at this very moment.
        made = folder.segment_path(path, past.newest_segment).stat().st_mtime
        time.sleep(min(max(made + _CLAIM_SECONDS - time.time(), 0), _CLAIM_SECONDS))
        past.refresh()
    heard = past.updated
    deadline = time.monotonic() + liveness.LOST_AFTER_SECONDS
    while past.state == "running" and time.monotonic() < deadline:
        if past.updated > heard or (past.process and liveness.exists(past.process)):
            return True
        time.sleep(0.1)
        past.refresh()
    return False
