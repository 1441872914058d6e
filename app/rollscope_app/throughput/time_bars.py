"""Where the time goes: a bar for the trainer, and one for its workers."""

from PySide6.QtCore import QEvent, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QHelpEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from rollscope.analysis.time_spent import Bar, Slice, percent
from rollscope_app.plain import short, tooltip
from rollscope_app.theme import Theme
from rollscope_app.widgets import Card, Label, Paragraph, column, row

_HEIGHT, _GAP, _NAME_WIDTH = 28, 5, 62
_NO_TIMERS = 'Wrap parts of the loop in timers to see this:  with run.timer("learn"): ...'


class TimeBars(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.bars: list[Bar] = []
        self._theme: Theme | None = None
        self._places: dict[str, int] = {}  # in the palette, so that a timer keeps its colour

    def forget_colours(self) -> None:
        self._places = {}

    def show_bars(self, bars: list[Bar], theme: Theme) -> None:
        tops = [own.path[0] for bar in bars for own in bar.slices if own.path]
        for top in tops:
            self._places.setdefault(top, len(self._places))
        self.bars, self._theme = bars, theme
        self.setFixedHeight(max(len(bars) * (_HEIGHT + _GAP) - _GAP, 0))
        self.update()

    def areas(self) -> list[tuple[Bar, Slice, QRectF]]:
        found = []
        left = _NAME_WIDTH if len(self.bars) > 1 else 0
        for number, bar in enumerate(self.bars):
            x = float(left)
            for own in bar.slices:
                width = own.share * (self.width() - left + 2)
                found.append((bar, own, QRectF(x, number * (_HEIGHT + _GAP), width, _HEIGHT)))
                x += width
        return found

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            hit = [(bar, own) for bar, own, area in self.areas() if area.contains(event.pos())]
            for bar, pointed in hit[:1]:
                lines = [
                    f"{'▸' if own is pointed else '·'} {percent(own.share)}  {short(own.label, 90)}"
                    for own in sorted(bar.slices, key=lambda own: -own.share)[:30]
                ]
                QToolTip.showText(event.globalPos(), tooltip("\n".join([bar.name, *lines])), self)
            return True
        return super().event(event)

    def _fill(self, bar: Bar, own: Slice, theme: Theme) -> QColor:
        if not own.path:
            return QColor(theme.border)
        colour = QColor(theme.curves[self._places[own.path[0]] % len(theme.curves)])
        # Shades of the outermost timer's colour, away from that of the text on them.
        shade = 100 + 14 * ([s for s in bar.slices if s.path[:1] == own.path[:1]].index(own) % 3)
        is_text_dark = QColor(theme.on_accent).lightness() < 128
        return colour.lighter(shade) if is_text_dark else colour.darker(shade)

    def paintEvent(self, event: QPaintEvent) -> None:
        if (theme := self._theme) is None:
            return
        font = QFont(self.font())
        font.setPixelSize(12)
        middle = Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignLeft
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(font)
            painter.setPen(QColor(theme.muted))
            for number, bar in enumerate(self.bars if len(self.bars) > 1 else ()):
                name = painter.fontMetrics().elidedText(
                    short(bar.name), Qt.TextElideMode.ElideMiddle, _NAME_WIDTH - 4
                )
                area = QRectF(0, number * (_HEIGHT + _GAP), _NAME_WIDTH, _HEIGHT)
                painter.drawText(area, middle, name)
            font.setWeight(QFont.Weight.DemiBold)
            painter.setFont(font)
            for bar, own, area in self.areas():
                if area.width() < 1:
                    continue
                area.setWidth(max(area.width() - 2, 1))
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(self._fill(bar, own, theme))
                painter.drawRoundedRect(area, 4, 4)
                painter.setPen(QColor(theme.on_accent if own.path else theme.text))
                label, share = short(own.label), percent(own.share)
                last = label if own.is_rest else label.rpartition(" · ")[2]
                for text in (f"{label}  {share}", f"{last}  {share}", last, share):
                    if (spare := area.width() - painter.fontMetrics().horizontalAdvance(text)) > 6:
                        painter.drawText(area.adjusted(min(spare / 2, 9), 0, 0, 0), middle, text)
                        break


class TimeCard(Card):
    def __init__(self) -> None:
        super().__init__()
        self.bars, self.period, self.sentence = TimeBars(), Label(style="muted"), Paragraph()
        top = row(Label("Where the time goes", "title"), None, self.period)
        self.setLayout(column(top, self.bars, self.sentence, spacing=7, margins=(13, 9, 13, 10)))

    def show_time(self, bars: list[Bar], period: str, sentence: str, theme: Theme) -> None:
        self.bars.show_bars(bars, theme)
        self.bars.setVisible(bool(bars))
        self.period.setText(period if bars else "")
        self.sentence.setText(short(sentence, 400) or _NO_TIMERS)
