"""Config files as bytes: bounded reading, encodings, and writing that is all or nothing."""

from __future__ import annotations

import codecs
import os
from pathlib import Path

from rollscope.config._errors import ConfigError, Fault
from rollscope.files import replacing

MAX_BYTES = 1 << 20
TOO_LARGE = "is larger than 1 MiB; this is not a config"

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def read_text(path: Path) -> tuple[str, bytes]:
    """Return the text, line ends untouched, and its byte-order mark. Raises ConfigError."""
    try:
        # Opening a pipe would wait for a writer.
        if path.exists() and not path.is_file():
            raise ConfigError(Fault((), "is not a file", str(path)))
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(Fault((), f"cannot be read: {error.strerror}", str(path))) from error
    if len(raw) > MAX_BYTES:
        raise ConfigError(Fault((), TOO_LARGE, str(path)))
    mark = next((mark for mark in _MARKS if raw.startswith(mark)), b"")
    try:
        return raw[len(mark) :].decode(_MARKS.get(mark, "utf-8")), mark
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, len(mark) + error.start) + 1
        raise ConfigError(Fault((), "is not UTF-8; save it as UTF-8", str(path), line)) from None


def write_text(path: Path, text: str, mark: bytes) -> None:
    """Replace the file at once, keeping its permissions and any link to it. Raises ConfigError."""
    try:
        raw = mark + text.encode(_MARKS.get(mark, "utf-8"))
    except UnicodeEncodeError as error:
        raise ConfigError(Fault((), f"cannot be written: {error.reason}", str(path))) from None
    try:
        Path(os.path.realpath(path)).parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(raw)
    except OSError as error:
        raise ConfigError(Fault((), f"cannot be written: {error.strerror}", str(path))) from error
