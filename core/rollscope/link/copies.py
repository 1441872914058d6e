"""A receiver's own copies of journals, byte for byte."""

import os
from pathlib import Path

from rollscope.journal import folder
from rollscope.link.messages import Hello

# Only a folder with this file is ever appended to, so a trainer's own journal is never touched.
_MARKER = "received"


def holds(run_folder: Path, hello: Hello) -> bool:
    """Whether the folder has this very run, and not one that went another way."""
    try:
        starts = {i: folder.read_start(path) for i, path in folder.segments(run_folder).items()}
    except (OSError, ValueError):
        return False
    first = next(filter(None, starts.values()), None)
    lives = {index: start.life if start else None for index, start in starts.items()}
    return first is not None and first.uid == hello.uid and hello.agrees_with(lives)


def original_folder(hello: Hello) -> Path | None:
    """The trainer's own folder, if its journal can be read from here."""
    path = Path(os.fsdecode(hello.folder))
    return path if path.is_absolute() and holds(path, hello) else None


class Copy:
    """A Replica in a folder. Its methods raise OSError."""

    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder
        self._sizes = {i: path.stat().st_size for i, path in folder.segments(run_folder).items()}

    def size(self, segment: int) -> int:
        return self._sizes.get(segment, 0)

    def write(self, segment: int, offset: int, data: bytes) -> None:
        # By position, since a run that connects anew has two writers for a while. Both write the
        # same bytes to the same place.
        path = folder.segment_path(self.folder, segment)
        flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
        with os.fdopen(os.open(path, flags, 0o666), "wb") as file:
            size = file.seek(0, os.SEEK_END)
            if size < self.size(segment):
                raise OSError(f"something else has shortened {path}")
            file.write(memoryview(data)[size - offset :])
        self._sizes[segment] = max(size, offset + len(data))

    def heard(self, hello: Hello) -> None:
        pass


def copy_for(parent: Path, hello: Hello) -> Copy:
    """The copy of this run in `parent`, begun now if there is none. Raises OSError."""
    original = original_folder(hello)
    for marker in sorted(parent.glob(f"*/{_MARKER}")):
        if not marker.is_file() or marker.read_bytes() != hello.uid.encode():
            continue
        if original is not None and marker.parent.samefile(original):
            continue  # a copy that has since been resumed
        if folder.identify(marker.parent) is None or holds(marker.parent, hello):
            return Copy(marker.parent)
    run_folder, _ = folder.claim_folder(parent, hello.name)
    (run_folder / _MARKER).write_bytes(hello.uid.encode())
    return Copy(run_folder)
