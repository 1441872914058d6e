"""The scrolling grid of plots, with the zoom and the cursor that they share."""

import time
from functools import partial

from PySide6.QtCore import QPointF, QRect
from PySide6.QtWidgets import QGridLayout, QScrollArea

from rollscope.session.run import LoadedRun
from rollscope.text import one_line
from rollscope_app.charts.painting import Marker
from rollscope_app.charts.readout import Readout
from rollscope_app.plots.card import PlotCard
from rollscope_app.plots.curves import Curves
from rollscope_app.view import Span, View
from rollscope_app.widgets import column, holder, scrolling

_CARD_WIDTH, _CARD_HEIGHT, _GAP = 310, 240, 10
_FRAME_SECONDS = 0.04  # plots that do not fit in it wait for the next frame


class PlotGrid:
    def __init__(self, view: View, curves: Curves) -> None:
        self.cards: dict[str, PlotCard] = {}
        self._view, self._curves = view, curves
        self._layout = QGridLayout()
        self._layout.setSpacing(_GAP)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self.area: QScrollArea = scrolling(self._layout)
        self.area.verticalScrollBar().valueChanged.connect(lambda _: view.touch())
        self.widget = holder(column(self.area))
        self.readout = Readout(self.widget)
        self._arranged: tuple[list[str], int] = ([], 0)
        self._linked_span: Span | None = None
        self._pointer: tuple[PlotCard, QPointF] | None = None
        self._waiting: list[PlotCard] = []

    @property
    def is_zoomed(self) -> bool:
        return any(card.x_span or card.gestures.y_span for card in self.cards.values())

    def reset_zoom(self) -> None:
        self._linked_span = None
        for card in self.cards.values():
            card.x_span = card.gestures.y_span = None
        self._view.touch()

    def refresh(self, keys: list[str], runs: list[LoadedRun]) -> None:
        self._arrange(keys)
        self._curves.keep_only(runs, keys)
        if (wanted := self._view.wanted_plot) is not None:
            self._view.wanted_plot = None
            if wanted in self.cards:
                self.area.ensureWidgetVisible(self.cards[wanted], 0, _GAP)
        markers = event_markers(runs, self._view)
        top = self.area.verticalScrollBar().value()
        seen = QRect(0, top, self.area.width(), self.area.height())
        visible = [card for card in self.cards.values() if card.geometry().intersects(seen)]
        queue = sorted(visible, key=lambda card: card not in self._waiting)
        deadline = time.monotonic() + _FRAME_SECONDS
        while queue and time.monotonic() < deadline:
            queue.pop(0).refresh(runs, self._curves, markers)
        self._waiting = queue
        if queue:
            self._view.touch()
        self._show_cursor(visible)

    def _arrange(self, keys: list[str]) -> None:
        columns = max(min(self.widget.width() // _CARD_WIDTH, 3 + self.widget.width() // 1700), 1)
        if (keys, columns) == self._arranged:
            return
        self._arranged = (keys, columns)
        for card in self.cards.values():
            self._layout.removeWidget(card)
            if card.key not in keys:
                card.hide()
                card.deleteLater()
        self.cards = {key: self.cards.get(key) or self._new_card(key) for key in keys}
        if self._pointer and self._pointer[0].key not in keys:
            self._pointer = None
        columns = 2 if columns > 2 and len(keys) == 4 else min(columns, len(keys))
        # The first plot is the one that people come for.
        lead = 2 if columns > 2 and len(keys) > columns else 1
        for index, card in enumerate(self.cards.values()):
            place = index + lead - 1 if index else 0
            self._layout.addWidget(card, *divmod(place, columns), 1, 1 if index else lead)
            card.show()
        rows = -(-(len(keys) + lead - 1) // max(columns, 1))
        for at in range(self._layout.columnCount()):
            self._layout.setColumnStretch(at, at < columns)
        for at in range(self._layout.rowCount()):
            self._layout.setRowStretch(at, at < rows)
        page = self._layout.parentWidget()
        assert page is not None
        page.setMinimumHeight(max(rows * (_CARD_HEIGHT + _GAP) - _GAP, 0))
        self._layout.activate()

    def _new_card(self, key: str) -> PlotCard:
        card = PlotCard(key, self._view)
        card.x_span = self._linked_span if self._view.link_zoom else None
        card.gestures.zoomed.connect(partial(self._zoom, key))
        card.gestures.pointed.connect(partial(self._point, key))
        return card

    def _zoom(self, key: str, x_span: Span | None) -> None:
        if self._view.link_zoom and x_span is None:
            self.reset_zoom()
        elif self._view.link_zoom:
            self._linked_span = x_span
        for card in self.cards.values():
            if self._view.link_zoom or card.key == key:
                card.x_span = x_span
        self._view.touch()

    def _point(self, key: str, at: QPointF | None) -> None:
        self._pointer = None if at is None or key not in self.cards else (self.cards[key], at)
        self._view.touch()

    def _show_cursor(self, visible: list[PlotCard]) -> None:
        described = self._pointer and self._pointer[0].describe(self._pointer[1])
        if self._pointer is None or not described:
            self._view.cursor = None
            self.readout.hide()
            for card in visible:
                card.show_cursor(None, [])
            return
        (pointed, at), (step, readings, lines) = self._pointer, described
        self._view.cursor = x = float(step)
        for card in visible:
            card.show_cursor(x, readings if card is pointed else card.read(x))
        in_chart = (at - pointed.chart.to_area(QPointF())).toPoint()
        where = pointed.chart.mapTo(self.widget, in_chart)
        self.readout.show_at(where, f"step {step:,}", lines, self._view.theme)


def event_markers(runs: list[LoadedRun], view: View) -> list[Marker]:
    colours = {"config": view.theme.warning, "alert": view.theme.bad}
    return [
        Marker(float(mark.step), one_line(mark.label), colours.get(mark.kind) or view.colour(run))
        for run in runs
        for mark in run.marks()
    ]
