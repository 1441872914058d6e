"""The session file: one Parquet file, written whole and read a series at a time."""

import functools
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rollscope.errors import LoadError, reason
from rollscope.files import replacing
from rollscope.journal.records import KeyInfo
from rollscope.session import table
from rollscope.session.run import Attached, LoadedRun
from rollscope.session.series import NO_POINTS, Series, Track

VERSION = 1
_ROW_GROUP = 1 << 17
_Count = Annotated[int, msgspec.Meta(ge=0)]
_UNREADABLE = (pa.ArrowException, OSError, ValueError, TypeError, LookupError, msgspec.MsgspecError)


class _RunEntry(msgspec.Struct):
    uid: str
    id: str
    name: str
    state: str
    step: int | None
    started: float
    updated: float
    problems: list[str]


class _BlockEntry(msgspec.Struct, array_like=True):
    run: _Count
    points: _Count
    attachments: _Count
    events: _Count
    kind: str = ""
    reduce: str = ""
    window: int | None = None
    last_step: int = 0
    last_value: str = "nan"  # as text, because JSON has no NaN
    has_nonfinite: bool = True


class _Contents(msgspec.Struct):
    runs: list[_RunEntry]
    index: list[tuple[str, list[_BlockEntry]]]
    layout: dict[str, Any]


def write(
    path: Path,
    runs: Sequence[LoadedRun],
    layout: dict[str, Any],
    progress: Callable[[float], None],
) -> None:
    """Raises OSError, or whatever `progress` raises to cancel. The old file then stays whole."""
    entries = [
        _RunEntry(r.uid, r.id, r.name, r.state, r.step, r.started, r.updated, r.problems)
        for r in runs
    ]
    names, blocks = table.unique_names(runs), table.blocks(runs)
    index: dict[str, list[_BlockEntry]] = {}
    with replacing(path) as draft, draft.open("wb") as file, _parquet_writer(file) as writer:
        waiting: list[pa.RecordBatch] = []
        waiting_rows = 0
        for done, (key, number, events) in enumerate(blocks):
            progress(done / len(blocks))
            block = table.read_block(runs, key, number, events)
            index.setdefault(key, []).append(_entry(block, runs[number]))
            for batch in table.to_batches(block, runs[number], names[number]):
                waiting.append(batch)
                waiting_rows += len(batch) + batch["payload"].nbytes // 64
            if waiting and (waiting_rows >= _ROW_GROUP // 2 or done == len(blocks) - 1):
                rows = pa.Table.from_batches(waiting).unify_dictionaries()
                writer.write_table(rows, row_group_size=_ROW_GROUP)
                waiting, waiting_rows = [], 0
        contents = msgspec.json.encode(_Contents(entries, list(index.items()), layout))
        writer.add_key_value_metadata({"rollscope.version": str(VERSION), "rollscope": contents})


def _parquet_writer(file: Any) -> pq.ParquetWriter:
    floats = dict.fromkeys(("value", "min", "max", "std"), "BYTE_STREAM_SPLIT")
    integers = dict.fromkeys(("step", "time", "count"), "DELTA_BINARY_PACKED")
    return pq.ParquetWriter(
        file,
        table.SCHEMA,
        compression="zstd",
        use_dictionary=["run", "key", "kind", "segment", "nonfinite"],
        column_encoding=floats | integers,
        write_statistics=["run", "key", "step"],
        write_page_checksum=True,
        store_schema=False,  # so that other tools see plain text, not categories
    )


def _entry(block: table.Block, run: LoadedRun) -> _BlockEntry:
    counts = (block.run, len(block.points), len(block.attachments), len(block.events))
    if not len(block.points):
        return _BlockEntry(*counts)
    info = run.info(block.key)
    last = int(block.points.step[-1]), repr(float(block.points.value[-1]))
    has_nonfinite = bool(block.points.nonfinite.any())
    return _BlockEntry(*counts, info.kind, info.reduce, info.window, *last, has_nonfinite)


class _Rows:
    """Reads ranges of rows. It keeps the file open, so that saving over it does no harm."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = pq.ParquetFile(pa.OSFile(bytes(path)), page_checksum_verification=True)
        self.metadata = self._file.metadata
        sizes = [self.metadata.row_group(n).num_rows for n in range(self.metadata.num_row_groups)]
        self._starts = np.cumsum([0, *sizes])
        self._lock = threading.Lock()
        columns = table.SCHEMA.names[2:]
        read = functools.partial(self._file.read_row_group, columns=columns, use_threads=False)
        self._group = functools.lru_cache(maxsize=2)(read)

    def read(self, first: int, count: int) -> pa.Table:
        low, high = np.searchsorted(self._starts, [first, first + count - 1], side="right") - 1
        with self._lock:
            groups = [self._group(number) for number in range(low, high + 1)]
        return pa.concat_tables(groups).slice(first - int(self._starts[low]), count)


class SavedRun(LoadedRun):
    def __init__(self, entry: _RunEntry, rows: _Rows) -> None:
        super().__init__(entry.uid, entry.name, rows.path)
        self.id, self.step = entry.id, entry.step
        self.started, self.updated = entry.started, entry.updated
        self._state, self._problems, self._rows = entry.state, entry.problems, rows
        self._blocks: dict[str, tuple[int, _BlockEntry]] = {}

    @property
    def state(self) -> str:
        return self._state

    @property
    def problems(self) -> list[str]:
        return list(self._problems)

    def add_block(self, key: str, first: int, block: _BlockEntry) -> None:
        self._blocks[key] = first, block
        if block.points:
            self._keys[key] = KeyInfo(key, block.kind, block.reduce, block.window)
            self._last[key] = block.last_step, float(block.last_value)
        if block.events:
            first += block.points + block.attachments
            try:
                events = self._read(
                    key, first, block.events, functools.partial(table.to_events, key)
                )
            except LoadError:
                return  # noted among the problems; the series may still be whole
            self._events = sorted([*self._events, *events], key=lambda event: event.time)

    def is_in_memory(self, key: str) -> bool:
        return key in self._tracks

    def may_hold_nonfinite(self, key: str) -> bool:
        return self._blocks[key][1].has_nonfinite

    def every_point(self, key: str) -> Series:
        if key not in self._keys:
            return NO_POINTS
        first, block = self._blocks[key]
        series: Series = self._read(key, first, block.points, table.to_series)
        return series

    def attached_keys(self) -> list[str]:
        return [key for key, (_, block) in self._blocks.items() if block.attachments]

    def every_attachment(self, key: str) -> list[Attached]:
        if key not in self._blocks or not self._blocks[key][1].attachments:
            return []
        first, block = self._blocks[key]
        return list(self._read(key, first + block.points, block.attachments, table.to_attachments))

    def _track(self, key: str) -> Track:
        if key in self._keys and key not in self._tracks:
            track = Track()
            track.extend(self.every_point(key))
            self._tracks[key] = track
        return super()._track(key)

    def _read(self, key: str, first: int, count: int, convert: Callable[[pa.Table], Any]) -> Any:
        try:
            return convert(self._rows.read(first, count))
        except _UNREADABLE as error:
            what = f'"{key}"' if key else "the events"
            problem = f'{self._rows.path}: damaged where it holds {what} of "{self.name}"'
            if problem not in self._problems:
                self._problems.append(problem)
                self.version += 1
            raise LoadError(f"{problem} ({reason(error)})") from error


def read(path: Path) -> tuple[list[SavedRun], dict[str, Any]]:
    """The runs and the layout. Raises LoadError."""
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise LoadError(f"{path}: {reason(error)}") from error
    if magic != b"PAR1":
        cause = "this is not a session file or a run folder" if magic else "the file is empty"
        raise LoadError(f"{path}: {cause}")
    try:
        rows = _Rows(path)
        metadata = rows.metadata.metadata or {}
        if b"rollscope.version" not in metadata:
            raise LoadError(f"{path}: this is a Parquet file, but not a rollscope session")
        if (version := int(metadata[b"rollscope.version"])) > VERSION:
            raise LoadError(
                f"{path}: its format is version {version}, and this rollscope reads up to "
                f"version {VERSION}; upgrade rollscope"
            )
        contents = msgspec.json.decode(metadata[b"rollscope"], type=_Contents)
        runs = [SavedRun(entry, rows) for entry in contents.runs]
        first = 0
        for key, blocks in contents.index:
            for block in blocks:
                runs[block.run].add_block(key, first, block)
                first += block.points + block.attachments + block.events
        if first != rows.metadata.num_rows:
            raise ValueError("its index does not match its rows")
    except _UNREADABLE as error:
        raise LoadError(f"{path}: the file is damaged or cut off ({reason(error)})") from error
    return runs, contents.layout
