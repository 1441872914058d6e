"""A receiver's own copies of journals, byte for byte."""

import os
from pathlib import Path

from rollscope.journal import folder
from rollscope.link.messages import Hello

# Only a folder with this file is ever appended to, so a trainer's own journal is never touched.
_MARKER = "received"


def holds(run_folder: Path, hello: Hello) -> bool:
    """Whether every segment in the folder is one that the run offers."""
    try:
        for index, path in folder.segments(run_folder).items():
            start, offer = folder.read_start(path), hello.segments.get(index)
            if offer is None or (start is not None and start.life != offer.life):
                return False
    except (OSError, ValueError):
        return False
    start = folder.identify(run_folder)
    return start is not None and start.uid == hello.uid


def original_folder(hello: Hello) -> Path | None:
    """The trainer's own folder, if its journal can be read from here."""
    path = Path(os.fsdecode(hello.folder))
    return path if holds(path, hello) else None


class Copy:
    """A Replica in a folder. Its methods raise OSError."""

    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder
        self._sizes = {i: path.stat().st_size for i, path in folder.segments(run_folder).items()}

    def size(self, segment: int) -> int:
        return self._sizes.get(segment, 0)

    def write(self, segment: int, offset: int, data: bytes) -> None:
        if new := data[self.size(segment) - offset :]:
            with folder.segment_path(self.folder, segment).open("ab") as file:
                if file.tell() != self.size(segment):
                    raise OSError(f"something else has changed {file.name}")
                file.write(new)
            self._sizes[segment] = self.size(segment) + len(new)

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
