"""The Plots tab: a toolbar over the grid."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QPushButton, QSlider, QStackedLayout

from rollscope.session.session import Session
from rollscope_app.charts import gestures
from rollscope_app.plots.choice import MOST_FOUND, plotted_keys
from rollscope_app.plots.curves import Curves
from rollscope_app.plots.grid import PlotGrid
from rollscope_app.ranked import RankedKeys
from rollscope_app.view import MOST_SMOOTHING, View
from rollscope_app.widgets import Hint, Label, Panel, ShortLabel, column, row


class PlotsPanel(Panel):
    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        self._ranked = RankedKeys()
        self._curves = Curves(view.touch)
        self.grid = PlotGrid(view, self._curves)
        self.hint = Hint()
        self.band = self._toggle("Min/max band", "show_band")
        self.link = self._toggle("Link zoom", "link_zoom")
        self.reset = QPushButton("Reset zoom")
        self.reset.clicked.connect(self.grid.reset_zoom)
        self.smoothing = QSlider(Qt.Orientation.Horizontal)
        self.smoothing.setMaximum(round(MOST_SMOOTHING * 100))
        self.smoothing.setFixedWidth(130)
        self.smoothing.setAccessibleName("Smoothing")
        self.smoothing.valueChanged.connect(lambda value: setattr(view, "smoothing", value / 100))
        self._weight = Label(style="muted")
        self._weight.setMinimumWidth(32)
        self._help = ShortLabel(style="muted")
        smoothing = row(Label("Smoothing", "muted"), self.smoothing, self._weight)
        smoothing.setContentsMargins(10, 0, 0, 0)
        toolbar = row(self.band, self.link, self.reset, smoothing, None, self._help)
        self._pages = QStackedLayout()
        self._pages.addWidget(self.grid.widget)
        self._pages.addWidget(self.hint)
        self.setLayout(column(toolbar, self._pages, spacing=10, margins=(14, 10, 12, 10)))

    def refresh(self) -> None:
        view = self.view
        runs = view.shown_runs(self.session)
        ranked = self._ranked.of(runs)
        keys = plotted_keys(ranked, view)
        self._pages.setCurrentWidget(self.grid.widget if keys else self.hint)
        self.grid.refresh(keys, runs)
        if not runs:
            self.hint.setText("No run is shown. Click a run's colour square, or clear the filter.")
        elif not ranked:
            self.hint.setText("Nothing has been published yet. Plots appear at run.publish(step).")
        elif view.search.strip():
            self.hint.setText(f'No metric matches "{view.search}". Press Esc to clear the search.')
        else:
            self.hint.setText("Every plot is closed. Click a metric on the left to plot it.")
        has_more = view.search.strip() and len(keys) >= MOST_FOUND
        self._help.setText(f"The first {MOST_FOUND} matches" if has_more else gestures.HELP)
        self.band.setChecked(view.show_band)
        self.link.setChecked(view.link_zoom)
        self.reset.setEnabled(self.grid.is_zoomed)
        self.smoothing.setValue(round(view.smoothing * 100))
        self._weight.setText(f"{view.smoothing:g}")

    def shut_down(self) -> None:
        self._curves.shut_down()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.view.touch()

    def _toggle(self, text: str, setting: str) -> QPushButton:
        button = QPushButton(text)
        button.setCheckable(True)
        button.toggled.connect(partial(setattr, self.view, setting))
        return button
