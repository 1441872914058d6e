"""Writing one segment without ever making the trainer wait for the disk."""

import contextlib
import io
import os
import queue
import threading
import time
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from rollscope.errors import reason
from rollscope.journal import points
from rollscope.journal.framing import HEADER, frame
from rollscope.journal.liveness import HEARTBEAT_SECONDS
from rollscope.journal.records import Gap, Heartbeat, Record, Start, now
from rollscope.notices import Notices

TAIL_CAP = 64 << 20
_RESERVE = 4 << 20  # beyond the cap, for records that the others cannot be read without
_KEPT_FOR_LINK = 1 << 20  # already on disk, but a live link then never has to read it
_PACK_AT = 1 << 19  # pending bytes at which the caller packs, should the threads be stuck
_WRITE_SECONDS = 0.2
_RETRY_SECONDS = 1.0
_SYNC_SECONDS = 3.0


class _Framed(NamedTuple):
    data: bytes
    essential: bool


def create_segment(path: Path) -> io.FileIO:
    """Raises FileExistsError if another process got there first."""
    return io.FileIO(path, "x")


class SegmentWriter:
    """A stream of bytes whose start is in the file and whose end is in memory.

    With no `file`, all of it stays in memory, up to the cap, and `failure` says why.
    """

    def __init__(self, path: Path, file: io.FileIO | None, start: Start, failure: str = "") -> None:
        self.path = path
        self.failure = failure  # why the disk is not taking records, while it is not
        self.dropped = 0
        self.on_pending: Callable[[], None] = lambda: None
        self.lock = threading.RLock()  # never held during I/O
        self._file = file
        self._notices = Notices()
        self._pending: list[points.Row | _Framed] = []
        self._pending_bytes = 0
        self._tail = bytearray(HEADER + frame(start))
        self._tail_start = 0
        self._written = 0
        self._dropped_noted = 0
        self._closing = threading.Event()
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()  # lighter than an Event
        self._progress = threading.Condition()
        # At once, so that others can see who has claimed this segment.
        self._write()
        self._threads = [
            threading.Thread(target=self._keep_writing, name="rollscope journal", daemon=True),
            threading.Thread(target=self._keep_syncing, name="rollscope sync", daemon=True),
        ]
        for thread in self._threads:
            thread.start()

    def add_row(self, row: points.Row) -> None:
        self._add(row, len(row[3]) + 64)

    def add(self, record: Record, essential: bool = False) -> None:
        """Raises ValueError for a record over the size limit."""
        data = frame(record)
        self._add(_Framed(data, essential), len(data))

    def _add(self, item: points.Row | _Framed, size: int) -> None:
        self._pending.append(item)
        self._pending_bytes += size
        if len(self._pending) == 1:
            self.on_pending()
        if self._pending_bytes >= _PACK_AT:
            self.pack()
            self._wake.put(None)

    def pack(self) -> int:
        """Turn what is pending into bytes, and return the length of the stream."""
        with self.lock:
            while items := self._pending[:]:
                self._pending_bytes = 0
                data = self._framed(items)
                # No call stands between these two, so Ctrl-C cannot come between them.
                self._tail += data
                del self._pending[: len(items)]
            return self._tail_start + len(self._tail)

    def read(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes of the stream. Raises OSError."""
        with self.lock:
            if offset >= self._tail_start:
                first = offset - self._tail_start
                return bytes(self._tail[first : first + size])
            size = min(size, self._tail_start - offset)
        return read_range(self.path, offset, size)

    def flush(self, deadline: float) -> None:
        """Wait until all so far is with the OS, the disk fails, or the monotonic `deadline`."""
        size = self.pack()
        self._wake.put(None)
        with self._progress:
            self._progress.wait_for(
                lambda: self._written >= size or bool(self.failure), deadline - time.monotonic()
            )

    def begin_closing(self) -> None:
        self._closing.set()
        self._wake.put(None)

    def close(self, deadline: float) -> None:
        """Write the rest, waiting until the monotonic `deadline` at most. `read` still works."""
        self.begin_closing()
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))
        if (unwritten := self.pack() - self._written) and not self.failure:
            self._notices.warn(
                "slow",
                f"the disk has not yet taken the last {unwritten:,} bytes of {self.path}; "
                "finish(timeout=...) waits longer",
            )

    def _framed(self, items: list[points.Row | _Framed]) -> bytearray:
        data = bytearray()
        room = TAIL_CAP - (self._tail_start + len(self._tail) - self._written)

        def put(framed: bytes, count: int, essential: bool) -> None:
            if len(data) + len(framed) > room + essential * _RESERVE:
                self.dropped += count
                self._notices.warn(
                    "dropped",
                    f"{TAIL_CAP >> 20} MB are waiting for {self.path}, so new points are dropped "
                    "until the disk takes them",
                )
                return
            if unnoted := self.dropped - self._dropped_noted:
                data.extend(frame(Gap(now(), unnoted)))
                self._dropped_noted = self.dropped
            data.extend(framed)

        for _, group in groupby(items, type):
            rows = []
            for item in group:
                if isinstance(item, _Framed):
                    put(item.data, 1, item.essential)
                else:
                    rows.append(item)
            if rows:
                record = points.pack(rows)
                put(frame(record), len(record.keys) // 4, False)
        return data

    def _write(self) -> None:
        size = self.pack()
        try:
            while self._file is not None and self._written < size:
                self._written += self._file.write(self.read(self._written, 1 << 20)) or 0
                self.failure = ""
                with self.lock:
                    if (spare := self._written - _KEPT_FOR_LINK - self._tail_start) > 0:
                        del self._tail[:spare]
                        self._tail_start += spare
        except OSError as error:
            self._failed(error)
        with self._progress:
            self._progress.notify_all()

    def _failed(self, error: OSError) -> None:
        self.failure = reason(error)
        self._notices.warn(
            "failed",
            f"cannot write {self.path}: {self.failure}. Training and the live view go on, and "
            "records wait in memory until the disk takes them",
        )

    def _keep_writing(self) -> None:
        size, grew_at = 0, time.monotonic()
        while not self._closing.is_set():
            with contextlib.suppress(queue.Empty):
                self._wake.get(timeout=_RETRY_SECONDS if self.failure else _WRITE_SECONDS)
                while not self._wake.empty():  # one turn serves all who asked
                    self._wake.get()
            if (new_size := self.pack()) > size:
                size, grew_at = new_size, time.monotonic()
            elif time.monotonic() - grew_at >= HEARTBEAT_SECONDS:
                self._heartbeat()
            if self._pending or size > self._written:
                self._write()
        self._write()
        self._threads[1].join()
        if self._file is not None:
            self._sync(self._file)
            with contextlib.suppress(OSError):
                self._file.close()

    def _heartbeat(self) -> None:
        if not self.failure and not self._closing.is_set():
            self.add(Heartbeat(now()))

    def _keep_syncing(self) -> None:
        """On a thread of its own, because a sync can take seconds that writes should not wait."""
        synced = 0
        while not self._closing.wait(_SYNC_SECONDS):
            if self._file is not None and self._written > synced:
                synced = self._written
                self._sync(self._file)

    def _sync(self, file: io.FileIO) -> None:
        try:
            os.fsync(file.fileno())
        except OSError as error:
            # Network file systems report a full disk only here; others have no sync at all.
            self._notices.warn("failed", f"cannot sync {self.path}: {reason(error)}")


def read_range(path: Path, offset: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)
