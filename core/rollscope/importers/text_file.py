"""One text log as it grows: its encoding, its format, and its unfinished last line."""

import codecs
import io
import math
import re
import time
from pathlib import Path

from rollscope import limits
from rollscope.errors import reason
from rollscope.importers.delimited import NO_TABLE, Delimited
from rollscope.importers.json_lines import JsonLines
from rollscope.importers.rows import Rows, joined
from rollscope.importers.table_format import NotATable, TableFormat
from rollscope.importers.tail import Advance, Rewritten, Tail
from rollscope.limits import OverLimit
from rollscope.text import plural

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WINDOWS_LETTERS = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_FIRST_WORD = re.compile(r"^[ \t]*(?!#|//|```)(\[\s*[\[{]|\S)", re.MULTILINE)
_SETTLED_SECONDS = 60.0
_NOT_TEXT = "this is not a session file, an event file or a table of numbers"


def _decoder(start: bytes) -> io.IncrementalNewlineDecoder:
    encoding = next((name for mark, name in _MARKS if start.startswith(mark)), "utf-8-sig")
    start = start[:64]
    if encoding == "utf-8-sig" and b"\0" in start:
        even, odd = start[0::2], start[1::2]
        if (b"\0" in even) == (b"\0" in odd):
            raise NotATable(_NOT_TEXT)
        encoding = "utf-16-le" if b"\0" in odd else "utf-16-be"
    errors = "surrogateescape" if encoding == "utf-8-sig" else "replace"
    return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), True)


class TextFile:
    def __init__(self, path: Path, has_just_changed: bool) -> None:
        self.tail = Tail(path)
        self.format: TableFormat | None = None
        self.error = ""
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._refusal = ""
        self._waiting = ""
        self._is_in_long_line = False
        self._last_tried = -1  # the file's size when its unended last line was tried
        self._took_unended = False
        self._grew_at = time.monotonic() if has_just_changed else -math.inf

    def read(self, advance: Advance) -> Rows:
        """The rows that are new. Raises Rewritten."""
        parts: list[Rows | None] = []
        had = self.tail.offset
        try:
            for chunk in self.tail.chunks(advance):
                if self._refusal:
                    break
                parts.append(self._take(chunk))
            if had and self.tail.offset > had:
                self._grew_at = time.monotonic()
            parts.append(self._take_unended())
            self.error = ""
        except (NotATable, OverLimit) as refusal:
            self._refusal, self._waiting = str(refusal), ""
        except OSError as error:
            is_gone = isinstance(error, FileNotFoundError) and had
            self.error = "" if is_gone else reason(error)  # what was read stays
        return joined([part for part in parts if part is not None])

    def problems(self, is_growing: bool) -> list[str]:
        path, form = self.tail.path, self.format
        if cause := self.error or self._refusal:
            return [f"{path}: {cause}"]
        found = form.problems(path) if form else []
        if is_growing:
            return found
        if form is None:
            return [f"{path}: {NO_TABLE if self._waiting.strip() else 'the file is empty'}"]
        if isinstance(form, Delimited) and not form.has_header:
            return [*found, f"{path}: {NO_TABLE}"] if form.start_time is None else found
        if (rest := self._waiting.strip()) and rest != "```":
            lines = rest.count("\n") + 1
            cause = (
                "the last row is cut off, and was left out"
                if lines == 1
                else f"a quote or bracket is never closed, so {lines:,} lines were left out"
            )
            found.append(f"{path}:{form.line}: {cause}")
        elif not any(list(form.names.values())) and not found:
            found.append(f"{path}: it holds no numbers")
        return found

    def _take(self, chunk: bytes) -> Rows | None:
        self._decoder = self._decoder or _decoder(chunk)
        text = self._decoder.decode(chunk).replace("\0", "\ufffd")
        if not text.isascii() and _UNDECODED.search(text):
            text = text.translate(_WINDOWS_LETTERS)
        if self._took_unended and text:
            if not text.startswith("\n"):  # the row that looked whole was not
                raise Rewritten
            self._took_unended = False
        if self._is_in_long_line:
            _, line_end, text = text.partition("\n")
            self._is_in_long_line, text = not line_end, line_end + text
        self._waiting += text
        rows = self._take_lines() if "\n" in text or self.format is None else None
        if len(self._waiting) > (self.format.longest_row if self.format else limits.ROW_CHARACTERS):
            self._drop_long_row()
        return rows

    def _drop_long_row(self) -> None:
        form = self.format
        if isinstance(form, JsonLines) and form.is_array:
            cause = f"a JSON array has {form.longest_row:,} characters at most"
            raise NotATable(f"{cause}; save it with one row to a line")
        cause = f"a row has {limits.ROW_CHARACTERS:,} characters at most"
        if form is None or (isinstance(form, Delimited) and not form.has_header):
            raise NotATable(f"{NO_TABLE}; {cause}")
        ended, self._is_in_long_line = self._waiting.count("\n"), not self._waiting.endswith("\n")
        lines = plural(ended + self._is_in_long_line, "line")
        form.faults.add("long", form.line, f"{cause}, so {lines} went unread")
        form.line += ended
        self._waiting = ""

    def _take_lines(self) -> Rows | None:
        if self.format is None:
            if not (first := _FIRST_WORD.search(self._waiting)) or self._waiting.strip() == "[":
                return None
            is_json = first[1] == "{" or len(first[1]) > 1
            self.format = JsonLines(is_array=first[1] != "{") if is_json else Delimited()
        end = self._waiting.rfind("\n") + 1
        rows, rest = self.format.take(self._waiting[:end])
        self._waiting = rest + self._waiting[end:]
        return rows

    def _take_unended(self) -> Rows | None:
        """A last line with no line end counts, unless the file's writer is at work on it."""
        if self.format is None or not self._waiting.strip() or self._waiting.endswith("\n"):
            return None
        is_settled = time.monotonic() >= self._grew_at + _SETTLED_SECONDS
        if not is_settled or self._last_tried == self.tail.offset:
            return None
        self._last_tried = self.tail.offset
        rows = self.format.take_last(self._waiting)
        if rows is not None:
            self._waiting, self._took_unended = "", True
        return rows
