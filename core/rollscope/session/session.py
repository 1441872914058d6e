"""A set of runs, and opening paths into it."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rollscope.errors import LoadError, reason
from rollscope.journal import folder
from rollscope.notices import warn
from rollscope.session.journal_run import JournalRun
from rollscope.session.run import LoadedRun

Progress = Callable[[float], None]  # takes 0 to 1, and may raise to cancel
StrPath = str | os.PathLike[str]


def _unwatched(fraction: float) -> None:
    pass


class Session:
    """Runs from any number of sources. Any thread may use it."""

    def __init__(self) -> None:
        self.layout: dict[str, Any] = {}
        self._lock = threading.RLock()
        self._runs: list[LoadedRun] = []
        self._problems: list[str] = []
        self._followed: list[Path] = []
        self._folders_seen: set[Path] = set()

    @property
    def runs(self) -> list[LoadedRun]:
        return list(self._runs)

    @property
    def problems(self) -> list[str]:
        """Everything that could not be read or was not recorded, in words."""
        return [*self._problems, *(problem for run in self.runs for problem in run.problems)]

    def __repr__(self) -> str:
        return f"<Session of {len(self._runs)} runs>"

    def save(self, path: StrPath) -> None:
        """Write a session file. Raises OSError or LoadError, and then leaves an old file whole."""
        self.write(Path(path).expanduser(), _unwatched)

    def to_arrow(self) -> Any:
        """A pyarrow Table with the rows of a session file, superseded points included."""
        import pyarrow as pa

        from rollscope.session import table

        runs = self.runs
        names = table.unique_names(runs)
        blocks = (table.read_block(runs, *block) for block in table.blocks(runs))
        batches = [b for k in blocks for b in table.to_batches(k, runs[k.run], names[k.run])]
        plain = [f.with_type(getattr(f.type, "value_type", f.type)) for f in table.SCHEMA]
        return pa.Table.from_batches(batches, table.SCHEMA).cast(pa.schema(plain))

    # The rest serves the app and the commands, and is not public.

    def write(self, path: Path, progress: Progress) -> None:
        from rollscope.session import file

        file.write(path, self.runs, self.layout, progress)

    def open(self, path: Path, progress: Progress = _unwatched) -> None:
        """Add what `path` holds. Raises LoadError if that is nothing; see `problems` too."""
        path = path.expanduser()
        try:
            path.stat()
        except (OSError, ValueError) as error:
            raise LoadError(f"{path}: {reason(error)}") from error
        if folder.segment_index(path.name) is not None:
            path = path.parent
        if path.is_dir():
            self._open_folder(path, progress)
        else:
            self._open_file(path)

    def adopt(self, run: LoadedRun) -> LoadedRun:
        """Add a run. Of two versions of one run, the more recent stays, and is returned."""
        with self._lock:
            known = self.find(run.uid)
            if known is None:
                self._runs = [*self._runs, run]
            elif _recency(run) > _recency(known):
                self.replace(known, run)
            else:
                return known
            return run

    def find(self, uid: str) -> LoadedRun | None:
        return next((run for run in self._runs if run.uid == uid), None)

    def replace(self, old: LoadedRun | None, new: LoadedRun) -> None:
        with self._lock:
            kept = [new if run is old else run for run in self._runs]
            self._runs = kept if new in kept else [*kept, new]

    def remove(self, unwanted: list[LoadedRun]) -> None:
        with self._lock:
            self._runs = [run for run in self._runs if run not in unwanted]

    def forget_paths(self) -> None:
        """Stop following the opened folders, and drop what was reported about them."""
        with self._lock:
            self._problems, self._followed, self._folders_seen = [], [], set()

    def report(self, problem: str) -> None:
        with self._lock:
            if problem not in self._problems:
                self._problems = [*self._problems, problem]

    def withdraw(self, problems: list[str]) -> None:
        with self._lock:
            self._problems = [problem for problem in self._problems if problem not in problems]

    def watch(self, top: Path) -> None:
        """Have `follow` search this folder, which need not exist yet."""
        with self._lock:
            self._followed = [*(other for other in self._followed if other != top), top]

    def follow(self, search: bool) -> None:
        """Read on in running journals. With `search`, look for new and resumed runs too."""
        for run in self.runs:
            if isinstance(run, JournalRun) and (search or run.is_live):
                run.refresh()
        for top in self._followed if search else ():
            for path in folder.find_run_folders(top, []):
                if path not in self._folders_seen and folder.identify(path):
                    self._open_run(path)

    def _open_file(self, path: Path) -> None:
        from rollscope.session import file

        runs, layout = file.read(path)
        for run in runs:
            self.adopt(run)
        self.layout = layout or self.layout

    def _open_folder(self, top: Path, progress: Progress) -> None:
        errors: list[OSError] = []
        paths = []
        for path in folder.find_run_folders(top, errors):
            progress(0.0)
            paths.append(path)
        problems = [f"{error.filename}: {reason(error)}" for error in errors]
        opened = 0
        for done, path in enumerate(paths):
            progress(done / len(paths))
            refusals = self._open_run(path)
            problems += refusals
            opened += not refusals
        self.watch(top)
        if not opened:
            raise LoadError("\n".join(problems) or f"{top}: no runs in this folder or below it")
        for problem in problems:
            self.report(problem)

    def _open_run(self, path: Path) -> list[str]:
        """Returns why the folder gave no run, if it did not."""
        start = folder.identify(path)
        run = self.find(start.uid) if start else None
        if not (isinstance(run, JournalRun) and run.source == path.absolute()):
            run = JournalRun(
                start.uid if start else str(path.resolve()), path.name, path.absolute()
            )
        run.refresh()
        if not run.has_started and not run.key_count():
            return run.problems or [f"{path}: the journal holds no run"]
        self._folders_seen.add(path)
        self.adopt(run)
        return []


def _recency(run: LoadedRun) -> tuple[bool, float, bool]:
    # A journal that is still growing must not give way to a snapshot of itself.
    return run.is_live, run.updated, isinstance(run, JournalRun)


def load(path: StrPath) -> Session:
    """Open a run folder, a folder of runs or a session file.

    Raises LoadError if nothing there can be opened. Lesser damage is warned about and listed in
    `session.problems`.
    """
    session = Session()
    session.open(Path(path))
    for problem in session.problems:
        warn(problem)
    return session
