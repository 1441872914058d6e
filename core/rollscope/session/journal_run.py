"""A run read from its journal, be it from the folder, over the link, or both at once."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rollscope.errors import reason
from rollscope.journal import folder, liveness, points, records
from rollscope.journal.framing import VERSION, FrameReader
from rollscope.journal.records import KeyInfo, Record
from rollscope.media.codec import KINDS as MEDIA_KINDS
from rollscope.media.item import Media
from rollscope.session.paged import PagedBytes, PagedRun, PagedTrack
from rollscope.session.run import Attached, Event
from rollscope.session.series import Series

_READ_SIZE = 2 << 20
_FIRST_READ_SIZE = 16 << 20  # quicker, while nothing is shown that would wait for the lock
_STATES = ("finished", "stopped", "failed")


@dataclass
class _Life:
    """One segment, as far as it has been read."""

    reader: FrameReader = field(default_factory=FrameReader)
    keys: dict[int, KeyInfo] = field(default_factory=dict)
    start: records.Start | None = None
    end: records.End | None = None
    signalled: bool = False
    step: int | None = None
    resume_event: Event | None = None  # until its step is known
    unreadable_points: int = 0
    error: str = ""


class JournalRun(PagedRun):
    """`only_kind` keeps the points of that kind of key alone."""

    def __init__(
        self, uid: str, name: str, source: Path | None, only_kind: str | None = None
    ) -> None:
        super().__init__(uid, name, source)
        self._only_kind = only_kind
        self._lives: dict[int, _Life] = {}
        self._alive = False
        self._heard_at: float | None = None
        self._dropped = 0
        self._dropped_unnoted = 0
        self._recording_failure = ""

    @property
    def state(self) -> str:
        life = self._newest_life()
        if life.end is not None:
            return life.end.state if life.end.state in _STATES else "stopped"
        if self._alive:
            return "running"
        return "stopped" if life.signalled else "lost"

    @property
    def problems(self) -> list[str]:
        with self._lock:
            lives, running = sorted(self._lives.items()), self.state == "running"
            found = []
            for index, life in lives:
                damage = life.reader.damage(complete=not running or index < lives[-1][0])
                if life.unreadable_points:
                    damage.append(f"{life.unreadable_points:,} points could not be read")
                path = folder.segment_path(self.source or Path(self.name), index)
                found += [f"{path}: {cause}" for cause in ([life.error] if life.error else damage)]
        if self._recording_failure:
            found.append(
                f"{self.name}: recording failed ({self._recording_failure}); "
                "save the session to keep what is shown"
            )
        if dropped := max(self._dropped, self._dropped_unnoted):
            found.append(f"{self.name}: {dropped:,} points were dropped while the disk failed")
        return found

    @property
    def is_live(self) -> bool:
        return self.state == "running"

    @property
    def is_unrecorded(self) -> bool:
        """Whether some of it exists only in this process."""
        return bool(self._recording_failure) or self.source is None

    @property
    def has_started(self) -> bool:
        """Whether any segment has said which run this is."""
        return self._newest_life().start is not None

    @property
    def is_of_newer_format(self) -> bool:
        return any(life.reader.version > VERSION for life in self._lives.values())

    @property
    def newest_segment(self) -> int:
        return max(self._lives, default=0)

    @property
    def process(self) -> records.Process | None:
        start = self._newest_life().start
        return start.process if start else None

    def size(self, segment: int) -> int:
        life = self._lives.get(segment)
        return life.reader.size if life else 0

    def last_steps(self) -> list[int]:
        """Where each key stands, whatever its kind."""
        return [step for step, _ in self._last.values()]

    def lives(self) -> dict[int, str]:
        with self._lock:
            return {index: life.start.life for index, life in self._lives.items() if life.start}

    def has_life(self, segment: int, life: str) -> bool:
        """False only if that segment is known here with other contents."""
        start = self._lives[segment].start if segment in self._lives else None
        return start is None or start.life == life

    def feed(self, segment: int, offset: int, data: bytes) -> None:
        """Take bytes from `offset` on, which is at most `size(segment)`. Repeats are ignored."""
        with self._lock:
            life = self._lives.setdefault(segment, _Life())
            batch = []
            for record in life.reader.feed(memoryview(data)[life.reader.size - offset :]):
                if not isinstance(record, records.Points):
                    self._take(segment, life, record)
                elif points.is_consistent(record):
                    batch.append(record)
                    self._advance(life, record)
                else:
                    life.unreadable_points += len(record.keys) // 4
            if batch:
                self._take_points(segment, life, batch)

    def heard(self, failure: str | None = None, dropped: int = 0) -> None:
        """The trainer has just spoken over the link."""
        self._heard_at, self._alive = time.monotonic(), True
        known = (self._recording_failure, self._dropped_unnoted)
        if failure is not None and (failure, dropped) != known:
            self._recording_failure, self._dropped_unnoted = failure, dropped
            self.version += 1

    def refresh(self) -> None:
        """Read what is new in the folder, and find out whether the trainer is alive."""
        # First, so that a trainer that ends in between is not taken for lost.
        was_running, exists = self.state == "running", self._process_exists()
        had_process = self.process
        self._read_folder()
        if self.process != had_process:
            exists = self._process_exists()
            self._read_folder()
        self._alive = self.silence() < liveness.LOST_AFTER_SECONDS if exists is None else exists
        if was_running != (self.state == "running"):
            self.version += 1

    def silence(self) -> float:
        """Seconds since the last sign of life. The link's word needs no agreement of clocks."""
        silence = time.time() - self.updated
        if self._heard_at is None:
            return silence
        return min(abs(silence), time.monotonic() - self._heard_at)

    def _process_exists(self) -> bool | None:
        life = self._newest_life()
        return liveness.exists(life.start.process) if life.start and not life.end else None

    def _newest_life(self) -> _Life:
        with self._lock:
            known = [index for index, life in self._lives.items() if life.start or life.end]
            return self._lives[max(known)] if known else _Life()

    def _read_folder(self) -> None:
        try:
            paths = folder.segments(self.source) if self.source else {}
        except OSError:
            return  # moved or deleted: what has been read stays
        for index, path in paths.items():
            with self._lock:
                life = self._lives.setdefault(index, _Life())
            try:
                if path.stat().st_size > life.reader.size:
                    size = _READ_SIZE if self._keys else _FIRST_READ_SIZE
                    with path.open("rb") as file:
                        offset = file.seek(life.reader.size)
                        while data := file.read(size):
                            self.feed(index, offset, data)
                            offset += len(data)
                life.error = ""
            except OSError as error:
                life.error = reason(error)

    def _take(self, segment: int, life: _Life, record: Record) -> None:
        def happened(kind: str, at: int, text: str = "") -> Event:
            self._events.append(Event(kind, life.step, at / 1e6, text=text, segment=segment))
            return self._events[-1]

        match record:
            case records.Start():
                life.start, self.id, self.name = record, record.id, record.name + record.suffix
                self.pace = ()
                self.started = min(self.started or np.inf, record.time / 1e6)
                if segment > 1:
                    life.resume_event = happened("resume", record.time, record.process.host)
                else:
                    happened("start", record.time, record.process.host)
            case records.Keys():
                life.keys.update(record.keys)
            case records.Attachment(at, step, key, kind) if kind in MEDIA_KINDS:
                if self._only_kind is None:
                    media = Media(key, kind, step, at, segment, PagedBytes(record.payload))
                    self._media.setdefault(key, []).append(media)
            case records.Attachment() if self._only_kind in (None, record.kind):
                item = Attached(record.kind, segment, record.step, record.time, record.payload)
                self._attached.setdefault(record.key, []).append(item)
            case records.Note(at, step, kind, key, text, data):
                self._events.append(Event(kind, step, at / 1e6, key, text, data, segment))
            case records.Gap():
                self._dropped += record.dropped
                happened("gap", record.time, f"{record.dropped:,} points were dropped")
            case records.Signal():
                life.signalled = True
                happened("signal", record.time, record.name)
            case records.End():
                life.end = record
                happened(record.state, record.time, record.text)
        self.updated = max(self.updated, getattr(record, "time", 0) / 1e6)
        if not isinstance(record, records.Heartbeat):
            self.version += 1

    def _advance(self, life: _Life, record: records.Points) -> None:
        if (event := life.resume_event) is not None:
            first_step = int.from_bytes(record.steps[:8], "little", signed=True)
            placed = Event("resume", first_step, event.time, text=event.text, segment=event.segment)
            self._events[self._events.index(event)] = placed
            life.resume_event = None
        life.step, micros = points.last_row(record)
        self.updated = max(self.updated, micros / 1e6)
        if not self.pace or micros / 1e6 >= self.pace[-1][0] + 1:
            self.pace = (*self.pace[-5:], (micros / 1e6, life.step))

    def _take_points(self, segment: int, life: _Life, batch: list[records.Points]) -> None:
        for number, step, micros, value, details in points.unpack(batch):
            info = life.keys.get(number)
            if info is None:
                life.unreadable_points += len(step)
            elif self._only_kind not in (None, info.kind):
                self._last[info.name] = int(step[-1]), float(value[-1])
            else:
                if (track := self._paged.get(info.name)) is None:
                    track = self._paged[info.name] = PagedTrack()
                in_segment = np.full(len(step), segment, dtype=np.int32)
                if track.extend(Series(step, value, micros, in_segment, details)):
                    self._last[info.name] = int(step[-1]), float(value[-1])
                    self._keys[info.name] = info
                self.points_read += len(step)
        newest = max(index for index, other in self._lives.items() if other.step is not None)
        self.step = self._lives[newest].step
        self.version += 1
