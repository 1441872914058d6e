"""One key's plot, across the runs on show."""

import math

from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QToolButton

from rollscope.analysis.curve import Curve, Reading
from rollscope.journal.records import KeyInfo
from rollscope.session.run import LoadedRun
from rollscope.text import readable
from rollscope_app.charts import scale
from rollscope_app.charts.chart import Chart
from rollscope_app.charts.gestures import Gestures
from rollscope_app.charts.painting import Marker, Trace
from rollscope_app.charts.readout import Line
from rollscope_app.plots.curves import Curves
from rollscope_app.view import Span, View
from rollscope_app.widgets import Card, ShortLabel, column, row, tooltip

_REACH = 3  # pixels around the pointer in which a spike is picked


class PlotCard(Card):
    def __init__(self, key: str, view: View) -> None:
        super().__init__()
        self.key = key
        self.x_span: Span | None = None  # the user's zoom
        self.chart = Chart()
        self.gestures = Gestures(self.chart)
        self.note = ShortLabel(style="muted")
        self.close_button = QToolButton()
        self.close_button.setText("×")
        self.close_button.setToolTip("Close this plot")
        self.close_button.clicked.connect(lambda: view.close_plot(key))
        title = ShortLabel(key, "title")
        title.setToolTip(tooltip(key))
        heading = row(title, None, self.note, self.close_button, margins=(9, 0, 4, 0))
        layout = column(heading, self.chart, spacing=4, margins=(4, 9, 4, 4))
        layout.setStretch(1, 1)
        self.setLayout(layout)
        self._view = view
        self._curves: list[tuple[LoadedRun, Curve]] = []
        self._drawn: object = None

    def refresh(self, runs: list[LoadedRun], curves: Curves, markers: list[Marker]) -> None:
        view = self._view
        runs = [run for run in runs if self.key in run]
        found = ((run, curves.get(run, self.key, view.smoothing)) for run in runs)
        self._curves = [(run, curve) for run, curve in found if curve is not None]
        if any(curves.is_building(run, self.key) for run in runs):
            self.note.setText("loading…")
        elif odd := sum(curve.nonfinite_values for _, curve in self._curves):
            self.note.setText(f"{odd:,} non-finite")
        elif runs:
            self.note.setText(_meaning(runs[0].info(self.key)) if self._curves else "unreadable")
        x_span, y_span = self.x_span or self._fitting_x(), self.gestures.y_span
        growth = [
            (view.colour(run), curve.pyramid, len(curve.pyramid), len(curve.marks))
            for run, curve in self._curves
        ]
        if (drawn := (growth, markers, x_span, y_span, view.show_band, view.theme)) != self._drawn:
            self._drawn = drawn
            self.chart.show_traces(self._traces(), markers, x_span, y_span, view.theme)

    def read(self, x: float, y: float | None = None) -> list[tuple[LoadedRun, Reading]]:
        frame = self.chart.frame
        reach = frame.from_x(_REACH) - frame.from_x(0)
        found = ((run, curve.read(x, reach, y)) for run, curve in self._curves)
        return [(run, reading) for run, reading in found if reading is not None]

    def show_cursor(self, x: float | None, readings: list[tuple[LoadedRun, Reading]]) -> None:
        dots = [
            (float(reading.step), reading.smoothed, self._view.colour(run))
            for run, reading in readings
            if math.isfinite(reading.smoothed)
        ]
        self.chart.show_cursor(x, dots)

    def describe(
        self, at: QPointF
    ) -> tuple[int, list[tuple[LoadedRun, Reading]], list[Line]] | None:
        """The step under the pointer, each run's point there, and the lines of the read-out."""
        frame = self.chart.frame
        x = frame.from_x(at.x())
        readings = self.read(x, frame.from_y(at.y()))
        if not readings:
            return None
        step = min((reading.step for _, reading in readings), key=lambda step: abs(step - x))
        readings.sort(
            key=lambda pair: -pair[1].value if pair[1].value == pair[1].value else math.inf
        )
        lines = [
            Line(self._view.colour(run), run.name, self._in_words(reading, step))
            for run, reading in readings
        ]
        return step, readings, lines

    def _in_words(self, reading: Reading, step: int) -> str:
        words = readable(reading.value, 6 if reading.values <= 1 else 4)
        if reading.values > 1:
            words += f" ± {readable(reading.std, 3)}"
        if self._view.smoothing and math.isfinite(reading.smoothed):
            words += f"  (smoothed {readable(reading.smoothed)})"
        return words if reading.step == step else f"{words}  at {reading.step:,}"

    def _traces(self) -> list[Trace]:
        traces = []
        for run, curve in self._curves:
            colour = self._view.colour(run)
            traces += [Trace(tail, colour, faint=True) for tail in curve.superseded]
            traces.append(Trace(curve.pyramid, colour, self._view.show_band, marks=curve.marks))
        return traces

    def _fitting_x(self) -> Span:
        extents = [extent for _, curve in self._curves if (extent := curve.extent())]
        if not extents:
            return 0.0, 1.0
        low, high = min(low for low, _ in extents), max(high for _, high in extents)
        if low == high:
            return low - max(1.0, abs(low) / 10), high + max(1.0, abs(low) / 10)
        return scale.rounded(low, high, min(12, high - low))


def _meaning(info: KeyInfo) -> str:
    if info.kind != "scalar":
        return "total" if info.kind == "counter" else "seconds a call"
    name = "" if info.reduce in ("mean", "last", "histogram", "series") else info.reduce
    return f"{name or 'mean'} of last {info.window:,}" if info.window else name
