"""Each counter of the selected run: its total, and its rate now, since restore and over time."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

from PySide6.QtWidgets import QStackedLayout

from rollscope.analysis.pyramid import Columns, Pyramid
from rollscope.analysis.rates import Rates, counter_rates
from rollscope.errors import LoadError
from rollscope.session.run import LoadedRun
from rollscope.session.session import Session
from rollscope.text import readable
from rollscope_app.charts.chart import Chart
from rollscope_app.charts.painting import Trace
from rollscope_app.theme import Theme
from rollscope_app.view import View
from rollscope_app.widgets import Card, Hint, Label, Panel, ShortLabel, column, row, scrolling

_MOST_COUNTERS = 24
_UPDATE_SECONDS = 0.5


def _clock_labels(seconds: list[float]) -> list[str]:
    size, unit = next(
        (size, unit)
        for size, unit in ((3600, "h"), (60, "min"), (1, "s"))
        if size == 1 or max(seconds, default=0) >= 5 * size
    )
    return [f"{value / size:.3g} {unit}" if value else "0" for value in seconds]


class CounterCard(Card):
    def __init__(self, key: str) -> None:
        super().__init__()
        self.now, self.total = Label(style="figure"), Label(style="figure")
        self.since_restore, self._now_caption = Label(style="muted"), Label(style="muted")
        self.chart = Chart(_clock_labels)
        self.chart.from_zero = True
        title = ShortLabel(key, "title")
        figures = column(
            title, None, self._now_caption, self.now, self.since_restore, None, spacing=3
        )
        figures.addWidget(Label("Total", "muted"))
        figures.addWidget(self.total)
        title.setFixedWidth(210)
        layout = row(figures, self.chart, margins=(14, 12, 6, 10))
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self.setMinimumHeight(200)

    def show_rates(self, rates: Rates, is_live: bool, colour: str, theme: Theme) -> None:
        self._now_caption.setText("Now" if is_live else "At the end")
        self.now.setText(f"{readable(rates.now, 3)} / s")
        self.since_restore.setText(f"{readable(rates.since_restore, 3)} / s since restore")
        whole = rates.total.is_integer() and abs(rates.total) < 1e12
        self.total.setText(f"{rates.total:,.0f}" if whole else readable(rates.total, 6))
        seconds, values = rates.over_time
        pyramid = Pyramid()
        pyramid.extend(Columns(seconds, values, values, values))
        span = (0.0, max(float(seconds[-1]), 1.0) if len(seconds) else 1.0)
        self.chart.show_traces([Trace(pyramid, colour, band=True)], [], span, None, theme)


class ThroughputPanel(Panel):
    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        self.cards: dict[str, CounterCard] = {}
        self.hint = Hint()
        self._heading = ShortLabel(style="muted")
        self._list = column(spacing=10)
        self._area = scrolling(self._list)
        self._pages = QStackedLayout()
        self._pages.addWidget(self._area)
        self._pages.addWidget(self.hint)
        self.setLayout(column(self._heading, self._pages, spacing=10, margins=(14, 14, 12, 10)))
        self._pool = ThreadPoolExecutor(1, "rollscope rates")
        self._working: tuple[LoadedRun, Future[dict[str, Rates]]] | None = None
        self._asked_for: object = None
        self._asked_at = 0.0

    def refresh(self) -> None:
        run = self.view.selected_run(self.session)
        if self._working is not None and self._working[1].done():
            (worked_on, future), self._working = self._working, None
            if worked_on is run:
                self._show(worked_on, future.result())
        if run is None:
            self._say("Select a run on the left.")
            return
        wanted = (run, self.view.theme, run.is_live, None if run.is_live else run.version)
        is_due = run.is_live and time.monotonic() >= self._asked_at + _UPDATE_SECONDS
        if self._working is None and (wanted != self._asked_for or is_due):
            self._asked_for, self._asked_at = wanted, time.monotonic()
            self._working = (run, self._pool.submit(_all_rates, run))
            self._working[1].add_done_callback(lambda _: self.view.touch())

    def shut_down(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _say(self, text: str) -> None:
        self._heading.setText("")
        self.hint.setText(text)
        self._pages.setCurrentWidget(self.hint)

    def _show(self, run: LoadedRun, rates: dict[str, Rates]) -> None:
        if list(rates) != list(self.cards):
            for card in self.cards.values():
                card.hide()
                card.deleteLater()
            self.cards = {key: CounterCard(key) for key in rates}
            for card in self.cards.values():
                self._list.addWidget(card)
        if not rates:
            self._say(f'{run.name} has no counters yet. Add run.count("env_steps", n) to its loop.')
            return
        self._heading.setText(f"Counters of {run.name}, per second, since it last started")
        self._pages.setCurrentWidget(self._area)
        for key, card in self.cards.items():
            card.show_rates(rates[key], run.is_live, self.view.colour(run), self.view.theme)


def _all_rates(run: LoadedRun) -> dict[str, Rates]:
    keys = [key for key in run if run.info(key).kind == "counter"]
    keys.sort(key=lambda key: (key.startswith("workers/"), key != "env_steps"))
    rates = {}
    for key in keys[:_MOST_COUNTERS]:
        try:
            rates[key] = counter_rates(run, key, time.time() if run.is_live else None)
        except LoadError:
            continue  # the run lists it among its problems
    return rates
