"""Records as checked frames of bytes, and back."""

import struct
import zlib
from typing import get_args

import msgspec

from rollscope.journal.records import Record

VERSION = 1
MAX_RECORD = 32 << 20

_MAGIC = b"\x89ROLL\r\n\x1a"
HEADER = _MAGIC + struct.pack("<I", VERSION)

_MARKER = b"\xf5R"
_FRAME = struct.Struct("<2sIII")  # marker, length, the length's complement, CRC-32 of the record
_TAGS = {record.__struct_config__.tag for record in get_args(Record)}

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode


def frame(record: Record) -> bytes:
    """Raises ValueError for a record over MAX_RECORD."""
    body = _encode(record)
    if len(body) > MAX_RECORD:
        raise ValueError(f"it takes {len(body):,} bytes, and the limit is {MAX_RECORD:,}")
    return _FRAME.pack(_MARKER, len(body), len(body) ^ 0xFFFFFFFF, zlib.crc32(body)) + body


class FrameReader:
    """Decodes one segment from pieces of any size, and steps over damage to the next frame."""

    def __init__(self) -> None:
        self.size = 0  # bytes fed so far
        self.refusal = ""  # why this is no segment that can be read
        self.version = 0
        self._buffer = bytearray()
        self._has_header = False
        self._skipped = 0
        self._first_skipped = 0
        self._unknown = 0

    def feed(self, data: bytes | memoryview) -> list[Record]:
        self.size += len(data)
        if self.refusal:
            return []
        self._buffer += data
        if not self._has_header and not self._read_header():
            return []
        buffer, at = self._buffer, 0
        records: list[Record] = []
        while at + _FRAME.size <= len(buffer):
            marker, length, complement, crc = _FRAME.unpack_from(buffer, at)
            end = at + _FRAME.size + length
            if marker == _MARKER and length ^ complement == 0xFFFFFFFF and length <= MAX_RECORD:
                if end > len(buffer):
                    break
                body = buffer[at + _FRAME.size : end]
                if zlib.crc32(body) == crc:
                    self._decode(body, at, records)
                    at = end
                    continue
            following = buffer.find(_MARKER, at + 1)
            following = len(buffer) - 1 if following < 0 else following
            self._skip(at, following - at)
            at = following
        del buffer[:at]
        return records

    def damage(self, complete: bool) -> list[str]:
        """What is wrong, in words. An unfinished record is damage only once no more can come."""
        if self.refusal:
            return [self.refusal]
        found = []
        if self._skipped:
            found.append(
                f"{self._skipped:,} damaged bytes were skipped, from byte {self._first_skipped:,}"
            )
        if self._unknown:
            found.append(f"{self._unknown:,} records need a newer rollscope and were skipped")
        if complete and not self.size:
            found.append("the file is empty")
        elif complete and self._buffer:
            found.append(f"it is cut off in a record at byte {self.size - len(self._buffer):,}")
        return found

    def _read_header(self) -> bool:
        if not _MAGIC.startswith(self._buffer[: len(_MAGIC)]):
            self.refusal = "this is not a rollscope journal, or its first bytes are damaged"
        elif len(self._buffer) >= len(HEADER):
            (self.version,) = struct.unpack_from("<I", self._buffer, len(_MAGIC))
            self._has_header = self.version <= VERSION
            if not self._has_header:
                self.refusal = (
                    f"its journal format is version {self.version}, and this rollscope reads "
                    f"up to version {VERSION}; upgrade rollscope"
                )
            del self._buffer[: len(HEADER)]
        return self._has_header

    def _decode(self, body: bytearray, at: int, records: list[Record]) -> None:
        try:
            records.append(_decode(body))
        except (ValueError, RecursionError, msgspec.MsgspecError):
            if _has_unknown_tag(body):
                self._unknown += 1
            else:
                self._skip(at, _FRAME.size + len(body))

    def _skip(self, at: int, count: int) -> None:
        if not self._skipped:
            self._first_skipped = self.size - len(self._buffer) + at
        self._skipped += count


class _Tagged(msgspec.Struct, array_like=True):
    tag: str


def _has_unknown_tag(body: bytearray) -> bool:
    try:
        return msgspec.msgpack.decode(body, type=_Tagged).tag not in _TAGS
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return False
