"""Painting curves, bands and marks, in pixels."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from pyqtgraph.functions import create_qpolygonf, ndarray_from_qpolygonf
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen, QPolygonF

from rollscope.analysis.density import Density
from rollscope.analysis.pyramid import Columns, Pyramid
from rollscope.arrays import Floats
from rollscope_app.charts.scale import LIMIT
from rollscope_app.theme import Theme
from rollscope_app.view import Span

_FAR = 1e5  # pixels; Qt's rasteriser goes wrong with coordinates that are far larger
_SPARSE = 12  # pixels between points that each get a dot
_DASHES: tuple[list[float], ...] = ([], [5.0, 3.0], [1.5, 2.5], [7.0, 2.5, 1.5, 2.5])
_ANTIALIASING = QPainter.RenderHint.Antialiasing


@dataclass(frozen=True)
class Trace:
    pyramid: Pyramid
    colour: str
    band: bool = False
    faint: bool = False  # an old tail that a resume has superseded, or one seed of a group
    marks: Floats = field(default_factory=lambda: np.empty(0))  # x of non-finite values, sorted
    right: bool = False  # on the second y axis
    dash: int = 0
    complete: Span | None = None  # for a group: outside it, some seeds are missing


class Marker(NamedTuple):
    x: float
    label: str
    colour: str


class Frame(NamedTuple):
    """The plotted area: its ranges, and its size in pixels. A log axis has a range above zero."""

    x_span: Span
    y_span: Span
    width: float
    height: float
    log_x: bool = False
    log_y: bool = False

    def to_x(self, x: Floats | float) -> Floats:
        low, high = self.x_span
        if self.log_x:
            x, low, high = np.log(np.maximum(x, 1 / LIMIT)), math.log(low), math.log(high)
        pixels: Floats = (np.asarray(x) - low) * (self.width / (high - low))
        return pixels

    def to_y(self, y: Floats | float) -> Floats:
        low, high = self.y_span
        if self.log_y:
            y, low, high = np.log(np.maximum(y, 1 / LIMIT)), math.log(low), math.log(high)
        far = (high - low) * (_FAR / self.height)
        y = np.minimum(np.maximum(y, max(low - far, -2 * LIMIT)), min(high + far, 2 * LIMIT))
        pixels: Floats = (high - y) / (high - low) * self.height
        return pixels

    def from_x(self, pixel: float) -> float:
        return _along(self.x_span, pixel / self.width, self.log_x)

    def from_y(self, pixel: float) -> float:
        return _along(self.y_span, 1 - pixel / self.height, self.log_y)


def _along(span: Span, share: float, log: bool) -> float:
    low, high = map(math.log, span) if log else span
    value = low + share * (high - low)
    return math.exp(min(max(value, -690), 690)) if log else value


def tinted(colour: str, opacity: float) -> QColor:
    made = QColor(colour)
    made.setAlphaF(opacity)
    return made


def pen(colour: QColor, width: float, dash: int = 0) -> QPen:
    made = QPen(colour, width, Qt.PenStyle.SolidLine, Qt.PenCapStyle.FlatCap)
    if width:
        made.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
    if pattern := _DASHES[dash % len(_DASHES)]:
        made.setDashPattern(pattern)
    return made


def clipped(columns: Columns, span: Span) -> Columns:
    """With the stretches that leave the range cut at its edges."""
    x = columns.x
    if not len(x) or x[0] > span[1] or x[-1] < span[0] or span[0] > span[1]:
        return Columns(*(column[:0] for column in columns))
    if x[0] >= span[0] and x[-1] <= span[1]:
        return columns
    first = max(int(x.searchsorted(span[0])) - 1, 0)
    whole = np.array(columns)[:, first : int(x.searchsorted(span[1], "right")) + 1]
    cut, x = whole.copy(), whole[0]
    for end, neighbour, edge in ((0, 1, span[0]), (-1, -2, span[1])):
        if not span[0] <= x[end] <= span[1]:
            share = (edge - x[end]) / (x[neighbour] - x[end])
            cut[:, end] = whole[:, end] * (1 - share) + whole[:, neighbour] * share
            cut[0, end] = edge
    return Columns(*cut)


def paint_grid(painter: QPainter, frame: Frame, values: list[float], theme: Theme) -> None:
    painter.setRenderHint(_ANTIALIASING, False)
    painter.setPen(QColor(theme.grid))
    for y in frame.to_y(np.array(values)).round().tolist():
        painter.drawLine(QLineF(0, y, frame.width, y))


def paint_band(
    painter: QPainter, frame: Frame, trace: Trace, columns: Columns, opacity: float, smooth: bool
) -> None:
    """Without `smooth` edges it costs a fraction."""
    if trace.complete and _is_partial(columns, trace.complete):
        paint_band(painter, frame, trace, clipped(columns, trace.complete), opacity * 0.6, smooth)
        opacity *= 0.45
    if not (columns.high > columns.low).any():
        return
    x, edges = frame.to_x(columns.x), frame.to_y(np.concatenate([columns.high, columns.low[::-1]]))
    if trace.complete is None and len(x) < 2:
        x, edges = np.array([x[0] - 1, x[0] + 2]), edges.repeat(2)
    elif trace.complete is None and not smooth:
        x = np.floor(x) + 0.5  # through the pixels' centres, or a spike would be drawn too short
    painter.setRenderHint(_ANTIALIASING, smooth)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(tinted(trace.colour, opacity))
    painter.drawPolygon(_polygon(np.concatenate([x, x[::-1]]), edges))


def paint_line(
    painter: QPainter, frame: Frame, trace: Trace, columns: Columns, width: float, on_paper: bool
) -> None:
    painter.setRenderHint(_ANTIALIASING)
    colour = tinted(trace.colour, 0.35 if trace.faint else 1.0)
    x, y = frame.to_x(columns.x), frame.to_y(columns.mean)
    line = _polygon(x, y)
    if trace.complete and _is_partial(columns, trace.complete):
        _stroke(painter, line, tinted(trace.colour, 0.45), width, trace.dash, on_paper)
        solid = clipped(columns, trace.complete)
        line = _polygon(frame.to_x(solid.x), frame.to_y(solid.mean))
    _stroke(painter, line, colour, 1.0 if trace.faint else width, trace.dash, on_paper)


def paint_dots(
    painter: QPainter, frame: Frame, trace: Trace, columns: Columns, dense: bool, on_paper: bool
) -> None:
    """On points that are alone or far apart, and on a curve's newest."""
    colour = tinted(trace.colour, 0.35 if trace.faint else 1.0)
    (first, last), is_plain = trace.pyramid.ends(), on_paper or trace.faint
    if first == last or not (is_plain or dense):
        x, y = frame.to_x(columns.x), frame.to_y(columns.mean)
        if first == last or len(x) < 2 or np.median(np.diff(x)) >= _SPARSE:
            inside = (columns.x > frame.x_span[0]) & (columns.x < frame.x_span[1])
            for at in np.flatnonzero(inside | (columns.x == first) | (columns.x == last)):
                paint_dot(painter, x[at], y[at], colour, 2.0)
    if not is_plain and frame.x_span[0] <= last <= frame.x_span[1]:
        paint_dot(
            painter,
            float(frame.to_x(columns.x[-1])),
            float(frame.to_y(columns.mean[-1])),
            colour,
            3.0,
        )


def _is_partial(columns: Columns, complete: Span) -> bool:
    return len(columns.x) > 0 and bool(columns.x[0] < complete[0] or columns.x[-1] > complete[1])


def _stroke(
    painter: QPainter, line: QPolygonF, colour: QColor, width: float, dash: int, on_paper: bool
) -> None:
    if on_paper:
        painter.setPen(pen(colour, width, dash))
        painter.drawPolyline(line)
        return
    # Hairlines side by side give the weight of a wider pen, at a fraction of its cost.
    painter.setPen(pen(colour, 0, dash))
    ratio = painter.device().devicePixelRatioF()
    count = max(round(width * ratio), 1)
    apart = (width - 1 / ratio) / max(count - 1, 1)
    start = 0.5 - apart * (count - 1) / 2
    line.translate(start, start)
    for _ in range(count):
        painter.drawPolyline(line)
        line.translate(apart, apart)


def paint_dot(painter: QPainter, x: float, y: float, colour: QColor, radius: float) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawEllipse(QPointF(x + 0.5, y + 0.5), radius, radius)


def paint_heat(painter: QPainter, frame: Frame, density: Density, colour: str) -> None:
    """A cell is the stronger, the more of its column's values it holds."""
    inside = density.x[slice(*density.x.searchsorted(frame.x_span))]
    gap = float(np.median(np.diff(frame.to_x(inside[:1000])))) if len(inside) > 1 else 0.0
    across = max(int(frame.width / min(max(7.0, gap * 1.001), 40.0)), 1)
    up = min(max(int(frame.height / 10), 1), 60)
    width, height = frame.width / across, frame.height / up
    x_edges = [frame.x_span[0], *(frame.from_x(at * width) for at in range(1, across))]
    y_edges = [frame.y_span[0], *(frame.from_y(frame.height - at * height) for at in range(1, up))]
    shares = density.cells(np.append(x_edges, frame.x_span[1]), np.append(y_edges, frame.y_span[1]))
    strengths = np.ceil((shares / max(float(shares.max()), 1e-9)) ** 0.6 * 24)
    painter.setRenderHint(_ANTIALIASING, False)
    painter.setPen(Qt.PenStyle.NoPen)
    lefts = (np.arange(across + 1) * width).round().tolist()
    tops = (frame.height - np.arange(up + 1) * height).round().tolist()
    for strength in np.unique(strengths[strengths > 0]).tolist():
        painter.setBrush(tinted(colour, min(strength / 24, 1.0)))
        painter.drawRects(
            [
                QRectF(
                    lefts[x], tops[y + 1], lefts[x + 1] - lefts[x] - 1, tops[y] - tops[y + 1] - 1
                )
                for x, y in np.argwhere(strengths == strength).tolist()
            ]
        )


def paint_marks(painter: QPainter, frame: Frame, traces: list[Trace], theme: Theme) -> None:
    """A cross along the top for each step with a non-finite value, as many as there is room for."""
    if not (every := [trace.marks for trace in traces if len(trace.marks)]):
        return
    edges = [frame.x_span[0], *(frame.from_x(at) for at in range(7, int(frame.width), 7))]
    found = []
    for marks in every:
        firsts = np.searchsorted(marks, edges)
        found.append(marks[firsts[firsts < len(marks)]])
    shown = np.concatenate(found)
    painter.setRenderHint(_ANTIALIASING)
    painter.setPen(QPen(QColor(theme.bad), 1.5))
    for x in np.unique(frame.to_x(shown[shown <= frame.x_span[1]]).round()).tolist():
        painter.drawLines([QLineF(x - 3, 3, x + 3, 9), QLineF(x - 3, 9, x + 3, 3)])


def paint_markers(painter: QPainter, frame: Frame, markers: list[Marker]) -> None:
    painter.setRenderHint(_ANTIALIASING, False)
    free_from = last = -_FAR
    metrics = painter.fontMetrics()
    for marker in sorted(m for m in markers if frame.x_span[0] <= m.x <= frame.x_span[1]):
        if (x := round(float(frame.to_x(marker.x)))) == last:
            continue
        last = x
        painter.setPen(QPen(QColor(marker.colour), 1, Qt.PenStyle.DashLine))
        painter.drawLine(QLineF(x, 0, x, frame.height))
        room = int(min(max(x, frame.width - x) - 6, 220))
        label = metrics.elidedText(marker.label[:200], Qt.TextElideMode.ElideRight, room)
        width = metrics.horizontalAdvance(label)
        left = x + 5 if x + 5 + width <= frame.width else x - 5 - width
        if left >= free_from:
            painter.drawText(QPointF(left, 22), label)
            free_from = left + width + 6


def paint_references(
    painter: QPainter, frame: Frame, references: tuple[tuple[float, str], ...], theme: Theme
) -> None:
    painter.setRenderHint(_ANTIALIASING, False)
    for value, label in references:
        if frame.y_span[0] <= value <= frame.y_span[1]:
            y = round(float(frame.to_y(value)))
            painter.setPen(QPen(QColor(theme.muted), 1, Qt.PenStyle.DashLine))
            painter.drawLine(QLineF(0, y, frame.width, y))
            painter.drawText(QPointF(6, y - 4 if y > 14 else y + 13), label)


def _polygon(x: Floats, y: Floats) -> QPolygonF:
    polygon: QPolygonF = create_qpolygonf(len(x))
    if len(x):
        points = ndarray_from_qpolygonf(polygon)
        points[:, 0], points[:, 1] = x, y
    return polygon
