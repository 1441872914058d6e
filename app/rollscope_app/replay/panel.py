"""A look inside the selected run's replay buffer, now or at any earlier report."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QComboBox, QSlider, QStackedLayout

from rollscope.analysis.replay import BufferView, buffer_names, view_buffer
from rollscope.errors import LoadError
from rollscope.session.run import LoadedRun
from rollscope.session.session import Session
from rollscope.text import one_line, readable
from rollscope_app.charts.chart import Chart
from rollscope_app.charts.painting import Marker, Trace
from rollscope_app.replay.cards import HISTOGRAMS, TILES, PictureCard, Tile, tile_texts
from rollscope_app.replay.pictures import BarsPicture, MapPicture
from rollscope_app.view import View
from rollscope_app.widgets import Hint, Label, Panel, ShortLabel, column, row, scrolling, tooltip

_UPDATE_SECONDS = 0.25
_HOW_TO = (
    "{name} has not reported a replay buffer.\n\n"
    "Give yours the run, and publish as usual:\n"
    "buffer = rollscope.replay.ReplayBuffer(100_000, run=run)\n\n"
    "To see one at work, run: rollscope demo dqn"
)

_Found = tuple[list[str], str, BufferView] | str  # all buffers and the one read, or why none


class ReplayPanel(Panel):
    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        self._name = ""  # of the chosen buffer
        self.hint = Hint()
        self.hint.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.heading, self.moment = ShortLabel(style="muted"), Label(style="muted")
        self.chooser = QComboBox()
        self.chooser.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.chooser.setAccessibleName("Replay buffer")
        self.chooser.activated.connect(lambda at: self._choose(self._names[at], None))
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self.slider.setAccessibleName("Report")
        self.slider.setToolTip(
            tooltip("Go back to an earlier report. The right end follows the run.")
        )
        self.slider.valueChanged.connect(
            lambda at: self._choose(self._name, at if at < self.slider.maximum() else None)
        )
        self.tiles = {title: Tile(title) for title in TILES}
        self.map = PictureCard(
            "Live items by age and reuse",
            "Age, in inserts since the item's own, runs to the right; times drawn run upwards.\n"
            "A stronger colour is more items.",
            MapPicture(),
        )
        self.histories = {
            name: PictureCard(title, TILES[title], Chart())
            for name, title in (("fill", "Fill"), ("ratio", "Replay ratio"))
        }
        self.histograms = {
            name: PictureCard(*words, BarsPicture()) for name, words in HISTOGRAMS.items()
        }
        self._lay_out()
        self._pool = ThreadPoolExecutor(1, "rollscope replay")
        self._working: tuple[LoadedRun, Future[_Found]] | None = None
        self._run: LoadedRun | None = None
        self._names: list[str] = []
        self._report: int | None = None  # None follows the newest
        self._asked_for: object = None
        self._asked_at = 0.0

    def _lay_out(self) -> None:
        self.map.body.pointed.connect(self.map.read_out)
        self.slider.setFixedWidth(240)
        top = row(self.chooser, self.heading, self.moment, self.slider, spacing=10)
        top.setStretch(1, 1)
        tiles, bottom, side = row(spacing=10), row(spacing=10), column(spacing=10)
        for tile in self.tiles.values():
            tiles.addWidget(tile, 1)
        for history in self.histories.values():
            history.body.from_zero = True
            side.addWidget(history, 1)
        for card in self.histograms.values():
            card.body.pointed.connect(card.read_out)
            bottom.addWidget(card, 1)
        middle = row(spacing=10)
        middle.addWidget(self.map, 2)
        middle.addLayout(side, 1)
        page = column(top, tiles, spacing=10)
        page.addLayout(middle, 2)
        page.addLayout(bottom, 1)
        self._area = scrolling(page)
        self._pages = QStackedLayout()
        self._pages.addWidget(self.hint)
        self._pages.addWidget(self._area)
        self.setLayout(column(self._pages, margins=(14, 12, 12, 10)))

    def refresh(self) -> None:
        run = self.view.selected_run(self.session)
        if run is not self._run:
            self._run, self._report = run, None
        if self._working is not None and self._working[1].done():
            (worked_on, future), self._working = self._working, None
            if worked_on is run:
                self._show(worked_on, future.result())
        if run is None:
            self._asked_for = None
            self._say("Select a run on the left.")
            return
        version = None if run.is_live else run.version
        wanted = (run, version, self._name, self._report, self.view.theme, self.view.colour(run))
        is_due = run.is_live and time.monotonic() >= self._asked_at + _UPDATE_SECONDS
        if self._working is None and (wanted != self._asked_for or is_due):
            self._asked_for, self._asked_at = wanted, time.monotonic()
            self._working = (run, self._pool.submit(_read, run, self._name, self._report))
            self._working[1].add_done_callback(lambda _: self.view.touch())

    def shut_down(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _choose(self, name: str, report: int | None) -> None:
        self._name, self._report = name, report
        self.view.touch()

    def _say(self, text: str) -> None:
        self.hint.setText(text)
        self._pages.setCurrentWidget(self.hint)

    def _show(self, run: LoadedRun, found: _Found) -> None:
        if isinstance(found, str):
            self._say(found)
            return
        names, name, buffer = found
        self._pages.setCurrentWidget(self._area)
        self._show_controls(run, names, name, buffer)
        texts = tile_texts(buffer)
        for title, tile in self.tiles.items():
            tile.setVisible(title in texts)
            figure, note = texts.get(title, ("", ""))
            tile.figure.setText(figure)
            tile.note.setText(note)
        self._show_pictures(buffer, self.view.colour(run))

    def _show_controls(
        self, run: LoadedRun, names: list[str], name: str, buffer: BufferView
    ) -> None:
        if names != self._names:
            self._names = names
            self.chooser.clear()
            self.chooser.addItems([one_line(each) for each in names])
        if not self.chooser.view().isVisible():
            self.chooser.setCurrentIndex(names.index(name))
        self.chooser.setVisible(len(names) > 1)
        sampler = f" · {buffer.map.sampler}" if buffer.map else ""
        self.heading.setText(f"Replay buffer of {run.name}{sampler}")
        when = "Step"
        if buffer.report == buffer.reports - 1:
            when = "Now, step" if run.is_live else "At the end, step"
        self.moment.setText(f"{when} {buffer.step:,}")
        self.slider.setVisible(buffer.reports > 1)
        if not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setMaximum(max(buffer.reports - 1, 0))
                self.slider.setValue(buffer.reports - 1 if self._report is None else self._report)

    def _show_pictures(self, buffer: BufferView, colour: str) -> None:
        theme, shown = self.view.theme, buffer.map
        blank = "The buffer holds no live items."
        if shown is None:
            blank = "There is no map: only a buffer in the run's own process records one."
        self.map.body.show_map(shown, colour, theme, blank)
        is_estimate = shown is not None and shown.examined < shown.live
        self.map.say(f"age in inserts →   times drawn ↑{'   estimated' if is_estimate else ''}")

        steps = buffer.histories["fill"].points().x
        span = (0.0, 1.0)
        if len(steps):
            span = (min(float(steps[0]), 0.0), max(float(steps[-1]), 1.0))
        is_past = buffer.report < buffer.reports - 1
        markers = [Marker(buffer.step, "", theme.muted)] if is_past else []
        for name, history in self.histories.items():
            pyramid = buffer.histories[name]
            history.setVisible(bool(len(pyramid)))
            history.say("by step")
            traces = [Trace(pyramid, colour, band=True)] if len(pyramid) else []
            y_span = (0.0, 1.0) if name == "fill" else None
            history.body.show_traces(traces, markers, span, y_span, theme)

        for name, card in self.histograms.items():
            bars = buffer.histograms.get(name)
            card.setVisible(bars is not None or name in ("sample_age", "reuse"))
            card.body.show_bars(bars, colour, theme)
            if bars is None:
                card.say("")
            else:
                card.say(f"median {readable(bars.median, 3)} · max {readable(bars.highest, 3)}")


def _read(run: LoadedRun, name: str, report: int | None) -> _Found:
    if not (names := buffer_names(run)):
        return _HOW_TO.format(name=one_line(run.name))
    name = name if name in names else names[0]
    try:
        return names, name, view_buffer(run, name, report, time.time() if run.is_live else None)
    except LoadError as error:
        return f"The buffer's reports cannot be read.\n\n{one_line(str(error))}"
