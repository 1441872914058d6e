"""The session file: one Parquet file, written whole and read a series at a time."""

import bisect
import functools
import itertools
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from rollscope.errors import LoadError, reason
from rollscope.files import replacing
from rollscope.journal.records import KeyInfo
from rollscope.media.codec import KINDS as MEDIA_KINDS
from rollscope.media.item import Media
from rollscope.session import table
from rollscope.session.paged import PagedRun, PagedTrack
from rollscope.session.run import Attached, LoadedRun
from rollscope.session.series import Series

VERSION = 1
_ROW_GROUP = 1 << 17
_CACHED_BYTES = 32 << 20  # of decoded row groups: a key's runs are not asked for in order
_POINTS = ("segment", "step", "time", "value")
_HEADS = ("kind", "segment", "step", "time")
_WHOLE = (*_HEADS, "payload")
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
    media: _Count = 0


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

        def write_waiting() -> None:
            rows = pa.Table.from_batches(waiting).unify_dictionaries().combine_chunks()
            writer.write_table(rows, row_group_size=_ROW_GROUP)
            waiting.clear()

        for done, (key, number, events) in enumerate(blocks):
            progress(done / len(blocks))
            block = table.read_block(runs, key, number, events)
            index.setdefault(key, []).append(_entry(block, runs[number]))
            for batch in table.to_batches(block, runs[number], names[number]):
                waiting.append(batch)
                waiting_rows += len(batch) + batch["payload"].nbytes // 64
                if waiting_rows >= _ROW_GROUP // 2:
                    write_waiting()
                    waiting_rows = 0
        if waiting:
            write_waiting()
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
        write_statistics=["run", "key", "step", "count"],
        write_page_checksum=True,
        store_schema=False,  # so that other tools see plain text, not categories
    )


def _entry(block: table.Block, run: LoadedRun) -> _BlockEntry:
    counts = (block.run, len(block.points), len(block.attachments), len(block.events))
    if not len(block.points):
        return _BlockEntry(*counts, media=len(block.media))
    info = run.info(block.key)
    last = int(block.points.step[-1]), repr(float(block.points.value[-1]))
    odd = bool(block.points.nonfinite.any())
    return _BlockEntry(*counts, info.kind, info.reduce, info.window, *last, odd, len(block.media))


class _Rows:
    """Reads ranges of rows. It keeps the file open, so that saving over it does no harm."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = pq.ParquetFile(pa.OSFile(bytes(path)), page_checksum_verification=True)
        self.metadata = self._file.metadata
        sizes = [self.metadata.row_group(n).num_rows for n in range(self.metadata.num_row_groups)]
        self._starts = [0, *itertools.accumulate(sizes)]
        self._lock = threading.Lock()
        self._cache: OrderedDict[object, tuple[pa.Table, int]] = OrderedDict()

    def read(self, first: int, count: int, columns: tuple[str, ...]) -> pa.Table:
        low, high = (
            bisect.bisect_right(self._starts, row) - 1 for row in (first, first + count - 1)
        )
        numbers = range(low, high + 1)
        with self._lock:
            if columns is _POINTS and any(map(self._has_details, numbers)):
                columns = (*_POINTS, *table.DETAILS)
            groups = [self._group(number, columns) for number in numbers]
        return pa.concat_tables(groups).slice(first - self._starts[low], count)

    def _group(self, number: int, columns: tuple[str, ...]) -> pa.Table:
        name, cache = (number, columns), self._cache
        if name not in cache:
            group = self._file.read_row_group(number, columns, use_threads=False)
            cache[name] = group, group.get_total_buffer_size()
            while len(cache) > 2 and sum(size for _, size in cache.values()) > _CACHED_BYTES:
                cache.popitem(last=False)
        cache.move_to_end(name)
        return cache[name][0]

    def _has_details(self, number: int) -> bool:
        """Columns of nothing but nulls would take as long to read as the others."""
        group = self.metadata.row_group(number)
        known = group.column(table.SCHEMA.names.index("count")).statistics
        return known is None or not known.has_null_count or known.null_count < group.num_rows


class SavedRun(PagedRun):
    def __init__(self, entry: _RunEntry, rows: _Rows) -> None:
        super().__init__(entry.uid, entry.name, rows.path)
        self.id, self.step = entry.id, entry.step
        self.started, self.updated = entry.started, entry.updated
        self._state, self._problems, self._rows = entry.state, entry.problems, rows
        self._blocks: dict[str, tuple[int, _BlockEntry]] = {}
        self._shared: list[Callable[[], Any]] = [lambda: None] * 2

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
            self._paged[key] = PagedTrack([functools.partial(self._points, key)])
        if block.media:
            self._media[key] = []  # until it is asked for
        if block.events:
            first += block.points + block.attachments
            try:
                convert = functools.partial(table.to_events, key)
                events = self._read(key, first, block.events, _WHOLE, convert)
            except LoadError:
                return  # noted among the problems; the series may still be whole
            self._events = sorted([*self._events, *events], key=lambda event: event.time)

    def may_hold_nonfinite(self, key: str) -> bool:
        return self._blocks[key][1].has_nonfinite

    def attached_keys(self) -> list[str]:
        return [key for key, (_, block) in self._blocks.items() if block.attachments]

    def every_attachment(self, key: str) -> list[Attached]:
        if key not in self._blocks or not self._blocks[key][1].attachments:
            return []
        first, block = self._blocks[key]
        first += block.points
        return list(self._read(key, first, block.attachments, _WHOLE, table.to_attachments))

    def every_media(self, key: str) -> list[Media]:
        if key in self._media and not self._media[key]:
            first, block = self._blocks[key]
            first += block.points + block.attachments + block.events

            def convert(rows: pa.Table) -> list[Media]:
                found = []
                for row, (kind, segment, step, micros) in enumerate(table.to_heads(rows), first):
                    if kind in MEDIA_KINDS:
                        read = functools.partial(self._read, key, row, 1, ("payload",), _payload)
                        found.append(Media(key, kind, int(step), int(micros), int(segment), read))
                return found

            self._media[key] = self._read(key, first, block.media, _HEADS, convert)
        return super().every_media(key)

    def _points(self, key: str) -> Series:
        first, block = self._blocks[key]
        # Keys that were published together have the same steps and times, which are kept once.
        convert = functools.partial(table.to_series, like=[known() for known in self._shared])
        own: Series = self._read(key, first, block.points, _POINTS, convert)
        self._shared = [weakref.ref(own.step), weakref.ref(own._micros)]
        return own

    def _read(
        self,
        key: str,
        first: int,
        count: int,
        columns: tuple[str, ...],
        convert: Callable[[pa.Table], Any],
    ) -> Any:
        try:
            return convert(self._rows.read(first, count, columns))
        except _UNREADABLE as error:
            what = f'"{key}"' if key else "the events"
            problem = f'{self._rows.path}: damaged where it holds {what} of "{self.name}"'
            if problem not in self._problems:
                self._problems.append(problem)
                self.version += 1
            raise LoadError(f"{problem} ({reason(error)})") from error


def _payload(rows: pa.Table) -> bytes:
    return bytes(rows["payload"][0].as_py())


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
                first += block.points + block.attachments + block.events + block.media
        if first != rows.metadata.num_rows:
            raise ValueError("its index does not match its rows")
    except _UNREADABLE as error:
        raise LoadError(f"{path}: the file is damaged or cut off ({reason(error)})") from error
    return runs, contents.layout
