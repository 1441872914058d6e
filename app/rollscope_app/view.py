"""What the user has chosen to look at. It knows no Qt.

Panels change it and never call each other: the window's timer sees `version` move, and has the
visible panels refresh.
"""

import itertools
import time
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from rollscope.session.run import LoadedRun
from rollscope.session.session import Session
from rollscope_app.theme import Theme, theme_named

Span = tuple[float, float]
MOST_SMOOTHING = 0.99

_versions = itertools.count(1)


class _Layout(msgspec.Struct):
    """The part that travels in a session file."""

    smoothing: Annotated[float, msgspec.Meta(ge=0, le=MOST_SMOOTHING)] = 0.0
    show_band: bool = True
    link_zoom: bool = True
    hidden_runs: frozenset[str] = frozenset()
    added_plots: tuple[str, ...] = ()
    closed_plots: frozenset[str] = frozenset()
    colours: dict[str, int] = {}


@dataclass
class View:
    theme_name: str = "dark"
    smoothing: float = 0.0
    show_band: bool = True
    link_zoom: bool = True
    hidden_runs: frozenset[str] = frozenset()  # by uid
    added_plots: tuple[str, ...] = ()
    closed_plots: frozenset[str] = frozenset()
    colours: dict[str, int] = field(default_factory=dict)
    chosen_run: str | None = None
    run_filter: str = ""
    search: str = ""
    wanted_plot: str | None = None  # to be brought into view
    cursor: float | None = None  # a step
    message: tuple[float, str] = (0.0, "")  # for the status bar, with its monotonic time
    version: int = 0

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self) or getattr(self, name) != value:
            super().__setattr__(name, value)
            self.touch()

    def touch(self) -> None:
        """Ask for a refresh. Any thread may."""
        super().__setattr__("version", next(_versions))

    def say(self, message: str) -> None:
        self.message = (time.monotonic(), message)

    @property
    def theme(self) -> Theme:
        return theme_named(self.theme_name)

    def colour(self, run: LoadedRun) -> str:
        palette = self.theme.curves
        return palette[self.colours.setdefault(run.uid, len(self.colours)) % len(palette)]

    def listed_runs(self, session: Session) -> list[LoadedRun]:
        return [run for run in session.runs if matches(run.name, self.run_filter)]

    def shown_runs(self, session: Session) -> list[LoadedRun]:
        return [run for run in self.listed_runs(session) if run.uid not in self.hidden_runs]

    def selected_run(self, session: Session) -> LoadedRun | None:
        """The user's choice, else the run that started last."""
        runs = self.listed_runs(session)
        chosen = (run for run in runs if run.uid == self.chosen_run)
        return next(chosen, None) or max(runs, key=lambda run: run.started, default=None)

    def toggle_run(self, run: LoadedRun) -> None:
        self.hidden_runs ^= {run.uid}

    def show_plot(self, key: str) -> None:
        self.closed_plots -= {key}
        self.added_plots = tuple(dict.fromkeys((*self.added_plots, key)))
        self.wanted_plot = key

    def close_plot(self, key: str) -> None:
        self.closed_plots |= {key}
        self.added_plots = tuple(other for other in self.added_plots if other != key)

    def reset_plots(self) -> None:
        self.added_plots, self.closed_plots = (), frozenset()

    def layout(self) -> dict[str, Any]:
        own = _Layout(**{name: getattr(self, name) for name in _Layout.__struct_fields__})
        return dict(msgspec.to_builtins(own))

    def restore(self, layout: dict[str, Any]) -> None:
        """A layout that makes no sense is ignored: the runs matter more."""
        try:
            saved = msgspec.convert(layout, _Layout)
        except msgspec.ValidationError:
            return
        for name, value in msgspec.structs.asdict(saved).items():
            setattr(self, name, value)


def matches(text: str, query: str) -> bool:
    """Whether every word of `query` is in `text`, in any letter case."""
    return all(word in text.casefold() for word in query.casefold().split())
