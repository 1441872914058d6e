"""Reading ranges of rows from a session file that may be anybody's, in bounded memory."""

import itertools
import os
import shutil
import threading
import weakref
from bisect import bisect_left, bisect_right
from collections import OrderedDict
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from rollscope import limits, text
from rollscope.limits import OverLimit
from rollscope.session import scratch, table, thrift

POINTS = ("segment", "step", "time", "value")
HEADS = ("kind", "segment", "step", "time")
WHOLE = (*HEADS, "payload")

_CACHED_BYTES = 32 << 20  # of decoded row groups: a key's runs are not asked for in order
_POINT_BYTES, _OBJECT_BYTES = 70, 400  # what a row comes to take, in arrays or as Python objects
_SURELY_FITS = 64 << 20
_TRUSTED_FOOTER = 4 << 20  # looking through it first would slow down every opening
_PLACES = {name: place for place, name in enumerate(table.SCHEMA.names)}

# Parquet's numbers for the fields of a page header.
_TYPE, _UNPACKED, _PACKED, _VALUE_COUNT = 1, 2, 3, 1
_DICTIONARY_PAGE = 2
# For each type of page: the field that describes it, and the field in that with its encoding.
_DESCRIBED_IN = {0: (5, 2), _DICTIONARY_PAGE: (7, 2), 3: (8, 4)}
_ENCODINGS = (0, 2, 3, 5, 6, 8, 9)  # not that of shared prefixes

_open_ones: "weakref.WeakSet[RowGroups]" = weakref.WeakSet()


class RowGroups:
    """It keeps the file open, so that saving over it does no harm.

    It raises OSError, ValueError, which may be OverLimit, or pyarrow's errors.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._source = pa.OSFile(bytes(path))
        self._status = path.stat()
        check_footer(self._source)
        self._file = self._parquet(None)
        self.metadata = self._file.metadata
        sizes = [self.metadata.row_group(n).num_rows for n in range(self.metadata.num_row_groups)]
        if min(sizes, default=0) < 0:
            raise ValueError("a row group has a negative number of rows")
        self._starts = [0, *itertools.accumulate(sizes)]
        self._lock = threading.Lock()
        self._cache: OrderedDict[object, tuple[pa.Table, int]] = OrderedDict()
        self._detailed: dict[int, bool] = {}
        _open_ones.add(self)

    def __len__(self) -> int:
        return self._starts[-1]

    def check_columns(self) -> None:
        """Call this before `read`."""
        found = [(f.name, getattr(f.type, "value_type", f.type)) for f in self._file.schema_arrow]
        is_flat = self.metadata.num_columns == len(found) and not any(
            field.type.num_fields for field in self._file.schema_arrow
        )
        if not is_flat or found[: len(_PLACES)] != [(f.name, f.type) for f in table.PLAIN_SCHEMA]:
            raise ValueError("its columns are not those of a session file")
        # As a dictionary, or one long kind could be copied for every row.
        self._file = self._parquet(self.metadata, ["kind"])

    def read(self, first: int, count: int, columns: tuple[str, ...]) -> pa.Table:
        numbers = self._numbers(first, count)
        if columns is POINTS and any(map(self._has_details, numbers)):
            columns = (*POINTS, *table.DETAILS)
        self.check_room([(first, count)], columns)
        with self._lock:
            groups = [self._group(number, columns) for number in numbers]
        return pa.concat_tables(groups).slice(first - self._starts[numbers[0]], count)

    def check_room(self, ranges: list[tuple[int, int]], columns: tuple[str, ...]) -> None:
        """Raises OverLimit unless all these rows, each a first and a count, fit in memory."""
        # A real series may pack thousands to one, so no fixed size tells it from a hostile one.
        each = _OBJECT_BYTES if "kind" in columns else _POINT_BYTES * len(columns) // len(POINTS)
        needed = each * sum(count for _, count in ranges)
        if "payload" in columns:  # held twice: in its row groups, and as Python's bytes
            numbers = {number for own in ranges for number in self._numbers(*own)}
            sizes = (self._chunk(number, "payload").total_uncompressed_size for number in numbers)
            needed += 2 * sum(map(abs, sizes))
        if needed > _SURELY_FITS and needed > (free := psutil.virtual_memory().available):
            raise OverLimit(f"it would take {text.size(needed)}, and {text.size(free)} are free")

    def _parquet(self, metadata: Any, dictionaries: list[str] | None = None) -> pq.ParquetFile:
        return pq.ParquetFile(
            self._source,
            metadata=metadata,
            read_dictionary=dictionaries,
            pre_buffer=False,  # it would read on threads of its own, which a fork loses
            thrift_string_size_limit=limits.FOOTER_BYTES,
            thrift_container_size_limit=limits.ROW_GROUPS,
            page_checksum_verification=True,
        )

    def _numbers(self, first: int, count: int) -> range:
        return range(
            bisect_right(self._starts, first) - 1, bisect_left(self._starts, first + count)
        )

    def _chunk(self, number: int, column: str) -> Any:
        return self.metadata.row_group(number).column(_PLACES[column])

    def _group(self, number: int, columns: tuple[str, ...]) -> pa.Table:
        name, cache = (number, columns), self._cache
        if name not in cache:
            rows = self._starts[number + 1] - self._starts[number]
            limits.check(rows, limits.ROW_GROUP_ROWS, "rows in a row group")
            chunks = {column: self._chunk(number, column) for column in columns}
            size = sum(abs(chunk.total_uncompressed_size) for chunk in chunks.values())
            limits.check(size, limits.ROW_GROUP_BYTES, "bytes in a row group, unpacked")
            for column, chunk in chunks.items():
                _check_pages(self._source, chunk, column, rows)
            group = self._file.read_row_group(number, columns, use_threads=False)
            if len(group) != rows:
                raise ValueError("a row group lacks some of its rows")
            cache[name] = group, group.get_total_buffer_size()
            while len(cache) > 2 and sum(size for _, size in cache.values()) > _CACHED_BYTES:
                cache.popitem(last=False)
        cache.move_to_end(name)
        return cache[name][0]

    def _has_details(self, number: int) -> bool:
        """Columns of nothing but nulls would take as long to read as the others."""
        if number not in self._detailed:
            known = self._chunk(number, "count").statistics
            nulls = known.null_count if known is not None and known.has_null_count else 0
            self._detailed[number] = nulls < self._starts[number + 1] - self._starts[number]
        return self._detailed[number]

    def _move_to_copy(self) -> None:
        with self._lock:
            copy = scratch.nameless_file()
            weakref.finalize(self, copy.close).atexit = False
            self._source.seek(0)
            shutil.copyfileobj(self._source, copy)
            self._source.close()
            self._source = pa.PythonFile(copy, "r")
            self._file = self._parquet(self.metadata, ["kind"])
            _open_ones.discard(self)


def let_go_of(path: Path) -> None:
    """Have those who read this file go on from a copy in the cache folder. Raises OSError."""
    if path.exists():
        for reader in list(_open_ones):
            if os.path.samestat(reader._status, path.stat()):
                reader._move_to_copy()


def check_footer(source: Any) -> None:
    """Of an open pyarrow file. Raises OverLimit, or another ValueError or IndexError for damage."""
    end = source.size() - 8
    size = int.from_bytes(source.read_at(4, max(end, 0)), "little")
    if _TRUSTED_FOOTER < size <= end:  # pyarrow says what is wrong with the others
        limits.check(size, limits.FOOTER_BYTES, "bytes in its footer")
        thrift.read_struct(source.read_at(size, end - size))


def _check_pages(source: Any, chunk: Any, column: str, rows: int) -> None:
    """That a column of a row group unpacks to no more than the footer says."""
    at = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < at:
        at = chunk.dictionary_page_offset
    end, room = at + chunk.total_compressed_size, chunk.total_uncompressed_size
    if not 0 <= at <= end <= source.size() or chunk.num_values != rows:
        raise ValueError("a column does not fit its row group")
    values = 0
    while values < rows:
        if at >= end:
            raise ValueError("a column lacks some of its pages")
        try:
            header, size = thrift.read_struct(source.read_at(256, at))
        except IndexError:  # long statistics
            header, size = thrift.read_struct(source.read_at(1 << 14, at))
        field, encoding = _DESCRIBED_IN[header[_TYPE]]
        count, room = header[field][_VALUE_COUNT], room - header[_UNPACKED]
        if min(room, header[_UNPACKED], header[_PACKED]) < 0 or not 0 <= count <= rows:
            raise ValueError("a page is larger than its row group says")
        # With shared prefixes or a dictionary, each of many rows can stand for one long value.
        is_dictionary = header[_TYPE] == _DICTIONARY_PAGE
        if header[field][encoding] not in _ENCODINGS or (is_dictionary and column == "payload"):
            raise ValueError(f'"{column}" is not encoded as rollscope writes it')
        values += 0 if is_dictionary else count
        at += size + header[_PACKED]
