"""Finding the logs in a folder, and which of them make one run."""

import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rollscope import limits
from rollscope.importers import configs
from rollscope.importers.tail import head
from rollscope.journal import folder as journals

# Tables with these names speak for their folder. Any other is a run of its own.
_FOLDER_TABLE = re.compile(
    r"(progress|result|metrics|log|history|scalars)\.(csv|tsv|jsonl|ndjson)"
    r"|(progress|result)\.json|progress\.txt|(.*[._-])?monitor\.csv",
    re.IGNORECASE,
)
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
_NOT_EVENTS = (".profile-empty", ".sagemaker-uploaded", ".gz", ".zip")
_HPARAMS_FOLDER = re.compile(r"[0-9]{10}\.[0-9]+")  # `add_hparams` names it after the time
_OUR_EXPORT = b"run,key,step,time,value,count,min,max,std,nonfinite"


class Found(NamedTuple):
    """The files of one run."""

    source: Path  # its folder, or its file
    name: str
    files: list[Path]
    config: Path | None = None


def is_event_name(name: str) -> bool:
    return "tfevents" in name.lower() and not name.lower().endswith((*_NOT_EVENTS, *_TABLES))


def is_config(path: Path) -> bool:
    return path.name in configs.NAMES or path.suffix.lower() in (".yaml", ".yml", ".toml")


def _speaks_for_folder(name: str) -> bool:
    return is_event_name(name) or bool(_FOLDER_TABLE.fullmatch(name))


def _config(folder: Path, files: list[str], has_events: bool) -> Path | None:
    if name := next((name for name in configs.NAMES if name in files), None):
        return folder / name
    above = folder.parent / configs.ABOVE
    return above if has_events and os.path.isfile(above) else None  # noqa: PTH113 (never raises)


def _absolute(path: Path) -> Path:
    """A link keeps its own name, which is the one that the user knows."""
    return path.resolve() if ".." in path.parts else path.absolute()


def alone(path: Path) -> Found:
    """A file that was opened by itself."""
    path = _absolute(path)
    if not _speaks_for_folder(path.name):
        return Found(path, path.stem, [path])
    beside = [name for name in configs.NAMES if (path.parent / name).is_file()]
    config = _config(path.parent, beside, is_event_name(path.name))
    return Found(path, path.parent.name or path.name, [path], config)


def walk(top: Path, errors: list[OSError]) -> Iterator[Path | Found | None]:
    """Our own run folders as paths, other tools' runs, and None after each folder searched.

    Folders that cannot be listed are added to `errors`.
    """
    top = _absolute(top)
    seen, ours = set(), set()
    for place, folders, files in os.walk(top, onerror=errors.append, followlinks=True):
        here, real = Path(place), os.path.realpath(place)
        if real in seen or ("pyvenv.cfg" in files and here != top):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(n for n in folders if n[0] != "." and n not in journals.NEVER_RUNS)
        if folders and len(here.parts) - len(top.parts) >= limits.NESTING:
            cause = f"folders over {limits.NESTING} levels deep were not searched"
            errors.append(OSError(errno.ELOOP, cause, place))
            folders.clear()
        if any(journals.segment_index(name) is not None for name in files):
            ours.add(here)
            yield here
        elif here.parent in ours:  # logs below a journal are copies made by its writers
            ours.add(here)
        else:
            yield from _runs_in(top, here, folders, sorted(n for n in files if n[0] != "."))
        yield None


def _runs_in(top: Path, here: Path, folders: list[str], files: list[str]) -> Iterator[Found]:
    own = [here / name for name in files if _speaks_for_folder(name)]
    has_events = any(map(is_event_name, files))
    for name in list(filter(_HPARAMS_FOLDER.fullmatch, folders)) if has_events else ():
        _, inner_folders, inner = next(os.walk(here / name), ("", [], []))
        if not inner_folders and inner and all(map(is_event_name, inner)):
            folders.remove(name)
            own += [here / name / file for file in sorted(inner)]
    if own:
        name = (top.name or str(top)) if here == top else here.relative_to(top).as_posix()
        yield Found(here, name, own, _config(here, files, has_events))
    by_stem: dict[str, list[Path]] = {}
    for name in files:
        if name.lower().endswith(_TABLES) and not _speaks_for_folder(name):
            by_stem.setdefault(Path(name).stem, []).append(here / name)
    for stem, paths in by_stem.items():
        yield Found(paths[0], (here.relative_to(top) / stem).as_posix(), paths)


def is_our_export(found: Found) -> bool:
    """Whether it is a CSV from `rollscope export`, whose runs are probably beside it."""
    return head(found.source, len(_OUR_EXPORT)) == _OUR_EXPORT
