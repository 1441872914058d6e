"""Painting curves, bands and marks, in pixels."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pyqtgraph.functions import create_qpolygonf, ndarray_from_qpolygonf
from PySide6.QtCore import QLineF, QPointF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from rollscope.analysis.pyramid import Columns, Pyramid
from rollscope.arrays import Floats
from rollscope_app.charts.scale import LIMIT
from rollscope_app.theme import Theme
from rollscope_app.view import Span

_FAR = 1e5  # pixels; Qt's rasteriser goes wrong with coordinates that are far larger


@dataclass(frozen=True)
class Trace:
    pyramid: Pyramid
    colour: str
    band: bool = False
    faint: bool = False  # an old tail that a resume has superseded
    marks: Floats = field(default_factory=lambda: np.empty(0))  # x of non-finite values, sorted


class Marker(NamedTuple):
    x: float
    label: str
    colour: str


class Frame(NamedTuple):
    """The plotted area: its ranges, and its size in pixels."""

    x_span: Span
    y_span: Span
    width: float
    height: float

    def to_x(self, x: Floats | float) -> Floats:
        low, high = self.x_span
        pixels: Floats = (np.asarray(x) - low) * (self.width / (high - low))
        return pixels

    def to_y(self, y: Floats | float) -> Floats:
        low, high = self.y_span
        with np.errstate(over="ignore"):
            pixels: Floats = (high - np.clip(y, -LIMIT, LIMIT)) / (high - low) * self.height
        return np.clip(pixels, -_FAR, _FAR)

    def from_x(self, pixel: float) -> float:
        return self.x_span[0] + pixel / self.width * (self.x_span[1] - self.x_span[0])

    def from_y(self, pixel: float) -> float:
        return self.y_span[1] - pixel / self.height * (self.y_span[1] - self.y_span[0])


def tinted(colour: str, opacity: float) -> QColor:
    made = QColor(colour)
    made.setAlphaF(opacity)
    return made


def clipped(columns: Columns, span: Span) -> Columns:
    """With the stretches that leave the range cut at its edges."""
    x = columns.x
    if not len(x) or x[0] > span[1] or x[-1] < span[0]:
        return Columns(*(column[:0] for column in columns))
    if x[0] >= span[0] and x[-1] <= span[1]:
        return columns
    cut = Columns(*(column.copy() for column in columns))
    for end, neighbour, edge in ((0, 1, span[0]), (-1, -2, span[1])):
        if not span[0] <= x[end] <= span[1]:
            share = (edge - x[end]) / (x[neighbour] - x[end])
            for target, source in zip(cut, columns, strict=True):
                target[end] = source[end] * (1 - share) + source[neighbour] * share
            cut.x[end] = edge
    return cut


def paint_grid(painter: QPainter, frame: Frame, values: list[float], theme: Theme) -> None:
    painter.setPen(QColor(theme.grid))
    for y in frame.to_y(np.array(values)).round().tolist():
        painter.drawLine(QLineF(0, y, frame.width, y))


def paint_traces(painter: QPainter, frame: Frame, traces: list[tuple[Trace, Columns]]) -> None:
    # A filled band without antialiasing under a hairline is the cheapest form that looks right:
    # wider antialiased pens cost several times as much.
    drawn = [(trace, columns, frame.to_x(columns.x)) for trace, columns in traces if len(columns.x)]
    opacity = 0.22 if len(drawn) <= 4 else 0.12
    for trace, columns, x in drawn:
        if trace.band and (columns.high > columns.low).any():
            _paint_band(painter, frame, tinted(trace.colour, opacity), columns, x)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for trace, columns, x in drawn:
        colour = tinted(trace.colour, 0.35 if trace.faint else 1.0)
        y = frame.to_y(columns.mean)
        line = _polygon(x, y)
        painter.setPen(QPen(colour, 0))
        # Twice, half a pixel apart, which gives the weight of a wider pen.
        for shift in (-0.25, 0.25):
            painter.drawPolyline(line.translated(0.5 + shift, 0.5 + shift))
        whole = trace.pyramid.points().x
        if len(x) < 2 or np.median(np.diff(x)) >= 12:
            inside = (columns.x > frame.x_span[0]) & (columns.x < frame.x_span[1])
            for at in np.flatnonzero(inside | np.isin(columns.x, whole[[0, -1]])):
                paint_dot(painter, x[at], y[at], colour, 2.0)
        if not trace.faint and frame.x_span[0] <= whole[-1] <= frame.x_span[1]:
            paint_dot(painter, x[-1], y[-1], colour, 3.0)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)


def _paint_band(
    painter: QPainter, frame: Frame, colour: QColor, columns: Columns, x: Floats
) -> None:
    high, low = frame.to_y(columns.high), frame.to_y(columns.low)
    # Each column gets a whole pixel: a spike that tapers to a point would be drawn too short.
    x = np.column_stack([np.floor(x), np.floor(x) + 1]).ravel()
    x = np.maximum.accumulate(x)
    high, low = np.repeat(high, 2), np.repeat(low, 2)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawPolygon(_polygon(np.concatenate([x, x[::-1]]), np.concatenate([high, low[::-1]])))


def paint_dot(painter: QPainter, x: float, y: float, colour: QColor, radius: float) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawEllipse(QPointF(x + 0.5, y + 0.5), radius, radius)


def paint_marks(painter: QPainter, frame: Frame, traces: list[Trace], theme: Theme) -> None:
    """A cross along the top for each step with a non-finite value, as many as there is room for."""
    edges = np.linspace(*frame.x_span, max(int(frame.width / 7), 1) + 1)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(QPen(QColor(theme.bad), 1.5))
    for marks in (trace.marks for trace in traces if len(trace.marks)):
        firsts = np.unique(np.searchsorted(marks, edges))
        shown = marks[firsts[firsts < len(marks)]]
        for x in frame.to_x(shown[shown <= frame.x_span[1]]).tolist():
            painter.drawLines([QLineF(x - 3, 3, x + 3, 9), QLineF(x - 3, 9, x + 3, 3)])
    painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)


def paint_markers(painter: QPainter, frame: Frame, markers: list[Marker]) -> None:
    free_from = -_FAR
    for marker in sorted(m for m in markers if frame.x_span[0] <= m.x <= frame.x_span[1]):
        x = round(float(frame.to_x(marker.x)))
        painter.setPen(QPen(QColor(marker.colour), 1, Qt.PenStyle.DashLine))
        painter.drawLine(QLineF(x, 0, x, frame.height))
        width = painter.fontMetrics().horizontalAdvance(marker.label)
        left = x + 5 if x + 5 + width <= frame.width else x - 5 - width
        if left >= free_from:
            painter.drawText(QPointF(left, 22), marker.label)
            free_from = left + width + 6


def _polygon(x: Floats, y: Floats) -> QPolygonF:
    polygon: QPolygonF = create_qpolygonf(len(x))
    points = ndarray_from_qpolygonf(polygon)
    points[:, 0], points[:, 1] = x, y
    return polygon
