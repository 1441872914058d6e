"""A pyqtgraph view with two axes and a cached picture of the curves between them.

It has no PlotItem or ViewBox. Their layout passes make a change of range cost a second paint,
and the curves are already reduced to pixels, so there is nothing left for them to transform.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QPainter, QPixmap, QResizeEvent
from PySide6.QtWidgets import QGraphicsItem

from rollscope.analysis.pyramid import Columns
from rollscope_app.charts import painting, scale
from rollscope_app.charts.painting import Frame, Marker, Trace
from rollscope_app.theme import Theme
from rollscope_app.view import Span

_LEFT, _TOP, _RIGHT, _BOTTOM = 46, 8, 20, 24
_BLEED = 4  # pixels around the plotted area, so that a dot on its edge is whole


class _Layer(QGraphicsItem):
    def __init__(self, paint: Callable[[QPainter], None]) -> None:
        super().__init__()
        self._paint = paint
        self._area = QRectF()

    def place(self, area: QRectF) -> None:
        self.prepareGeometryChange()
        self.setPos(area.topLeft())
        self._area = QRectF(QPointF(), area.size()).adjusted(-_BLEED, -_BLEED, _BLEED, _BLEED)

    def boundingRect(self) -> QRectF:
        return self._area

    def paint(self, painter: QPainter, *_: Any) -> None:
        painter.setClipRect(self._area)
        self._paint(painter)


class Chart(pg.GraphicsView):  # type: ignore[misc]
    """Shows traces over a range of x. Unless told otherwise, y fits what is in that range."""

    def __init__(self, x_labels: Callable[[list[float]], list[str]] = scale.labels) -> None:
        self.frame = Frame((0.0, 1.0), (0.0, 1.0), 1.0, 1.0)
        self.drawn: list[tuple[Trace, Columns]] = []
        self._shown: tuple[list[Trace], list[Marker], Span, Span | None, Theme] | None = None
        super().__init__(background=None)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setCacheMode(self.CacheModeFlag.CacheNone)
        self.setMinimumSize(160, 110)
        self.from_zero = False
        self._x_labels = x_labels
        self._font = QFont(self.font())
        self._font.setPixelSize(11)
        self._area = QRectF()
        self._y_ticks: list[float] = []
        self._picture: QPixmap | None = None
        self._cursor: tuple[float | None, list[tuple[float, float, str]]] = (None, [])
        self._box: QRectF | None = None
        self._axes = {side: self._axis(side) for side in ("left", "bottom")}
        self._axis_states: dict[str, object] = {}
        self._layer = _Layer(self._paint)
        self.scene().addItem(self._layer)

    def show_traces(
        self,
        traces: list[Trace],
        markers: list[Marker],
        x_span: Span,
        y_span: Span | None,
        theme: Theme,
    ) -> None:
        self._shown = (traces, markers, x_span, y_span, theme)
        self._arrange()

    def show_cursor(self, x: float | None, dots: list[tuple[float, float, str]]) -> None:
        if (x, dots) != self._cursor:
            self._cursor = (x, dots)
            self._layer.update()

    def show_box(self, box: QRectF | None) -> None:
        self._box = box
        self._layer.update()

    def to_area(self, position: QPointF) -> QPointF:
        return position - self._area.topLeft()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        self._arrange()

    def _axis(self, side: str) -> Any:
        axis = pg.AxisItem(side, pen=pg.mkPen(None), maxTickLength=0)
        axis.setStyle(tickFont=self._font, tickTextOffset=7, hideOverlappingLabels=False)
        self.scene().addItem(axis)
        return axis

    def _arrange(self) -> None:
        if self._shown is None:
            return
        traces, _, x_span, y_span, theme = self._shown
        width, height = self.width() - _RIGHT, max(self.height() - _TOP - _BOTTOM, 1)
        pixels = max(width - _LEFT, 1)
        self.drawn = [
            (trace, painting.clipped(trace.pyramid.columns(*x_span, pixels), x_span))
            for trace in traces
        ]
        y_span = y_span or self._fitting_y(height / 45)
        self._y_ticks = scale.ticks(y_span, height / 40)
        y_labels = scale.labels(self._y_ticks)
        measure = QFontMetrics(self._font).horizontalAdvance
        left = max([_LEFT, *(measure(label) + 12 for label in y_labels)])
        self.frame = Frame(x_span, y_span, max(width - left, 1), height)

        x_ticks = scale.ticks(x_span, self.frame.width / 62, whole=True)
        room = max([62, *(measure(label) + 24 for label in self._x_labels(x_ticks))])
        x_ticks = scale.ticks(x_span, self.frame.width / room, whole=True)
        area = QRectF(left, _TOP, self.frame.width, height)
        if area != self._area:
            self._area = area
            self._layer.place(area)
        beside, below = QRectF(0, _TOP, left, height), QRectF(area.bottomLeft(), area.size())
        below.setHeight(_BOTTOM)
        self._set_axis("left", beside, y_span, self._y_ticks, y_labels, theme)
        self._set_axis("bottom", below, x_span, x_ticks, self._x_labels(x_ticks), theme)
        self._picture = None
        self._layer.update()

    def _set_axis(
        self, side: str, area: QRectF, span: Span, at: list[float], texts: list[str], theme: Theme
    ) -> None:
        if self._axis_states.get(side) == (state := (area, span, texts, theme)):
            return
        self._axis_states[side] = state
        axis = self._axes[side]
        (axis.setWidth if side == "left" else axis.setHeight)(
            area.width() if side == "left" else area.height()
        )
        axis.setGeometry(area)
        axis.setTextPen(theme.muted)
        # As shares of the range, because the axis cannot compute with the largest floats.
        shares = [min(max((value - span[0]) / (span[1] - span[0]), 0.0), 1.0) for value in at]
        axis.setTicks([list(zip(shares, texts, strict=True))])

    def _fitting_y(self, most_ticks: float) -> Span:
        shown = [
            np.concatenate([columns.low, columns.high]) if trace.band else columns.mean
            for trace, columns in self.drawn
        ]
        values = np.concatenate([[0.0] if self.from_zero else [], *shown])
        if not len(values):
            return 0.0, 1.0
        return scale.rounded(float(values.min()), float(values.max()), 2 * most_ticks)

    def _paint(self, painter: QPainter) -> None:
        if self._shown is None:
            return
        frame, theme = self.frame, self._shown[-1]
        ratio = painter.device().devicePixelRatioF()
        if self._picture is None or self._picture.devicePixelRatio() != ratio:
            self._picture = self._render_picture(ratio)
        painter.drawPixmap(-_BLEED, -_BLEED, self._picture)
        x, dots = self._cursor
        if x is not None:
            painter.setPen(painting.tinted(theme.muted, 0.8))
            at = round(float(frame.to_x(x)))
            painter.drawLine(QLineF(at, 0, at, frame.height))
        if self._box is not None:
            painter.setPen(QColor(theme.accent))
            painter.setBrush(painting.tinted(theme.accent, 0.15))
            painter.drawRect(self._box)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for dot_x, dot_y, colour in dots:
            place = float(frame.to_x(dot_x)), float(frame.to_y(dot_y))
            painting.paint_dot(painter, *place, QColor(colour), 3.5)

    def _render_picture(self, ratio: float) -> QPixmap:
        assert self._shown is not None
        traces, markers, _, _, theme = self._shown
        picture = QPixmap((self._layer.boundingRect().size() * ratio).toSize())
        picture.setDevicePixelRatio(ratio)
        picture.fill(QColor(theme.card))
        with QPainter(picture) as painter:
            painter.translate(_BLEED, _BLEED)
            painter.setFont(self._font)
            painting.paint_grid(painter, self.frame, self._y_ticks, theme)
            painting.paint_traces(painter, self.frame, self.drawn)
            painting.paint_markers(painter, self.frame, markers)
            painting.paint_marks(painter, self.frame, traces, theme)
        return picture
