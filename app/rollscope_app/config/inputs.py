"""Widgets that hand on what is typed once the typing rests, and leave undo to the draft."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QEvent, QObject, Qt, QTimer
from PySide6.QtGui import (
    QColor,
    QKeyEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QPalette,
    QPen,
    QWheelEvent,
)
from PySide6.QtWidgets import QComboBox, QWidget

from rollscope.text import one_line

_REST_MILLISECONDS = 350


class Typing(QObject):
    """Calls `commit` when the typing in `widget` rests, or on `flush`."""

    def __init__(self, widget: QWidget, commit: Callable[[], None]) -> None:
        super().__init__(widget)
        self._commit = commit
        self._timer = QTimer(self, singleShot=True, interval=_REST_MILLISECONDS)
        self._timer.timeout.connect(commit)
        widget.installEventFilter(self)

    @property
    def is_going_on(self) -> bool:
        return self._timer.isActive()

    def typed(self) -> None:
        self._timer.start()

    def flush(self) -> None:
        if self.is_going_on:
            self._timer.stop()
            self._commit()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.FocusOut:
            self.flush()
        if event.type() == QEvent.Type.ShortcutOverride and isinstance(event, QKeyEvent):
            keys = QKeySequence.StandardKey
            return event.matches(keys.Undo) or event.matches(keys.Redo)
        return False


class Choice(QComboBox):
    """A drop-down that the wheel does not turn by accident."""

    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(15)

    def offer(self, texts: Sequence[str], current: int) -> None:
        shown = [one_line(text) for text in texts]
        if shown != [self.itemText(index) for index in range(self.count())]:
            self.clear()
            self.addItems(shown)
        self.setCurrentIndex(current)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        # A style sheet can give an arrow only as an image file, which no theme could colour.
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(self.palette().color(QPalette.ColorRole.Text)), 1.2))
            x, y = self.width() - 15, self.height() // 2
            painter.drawLine(x - 4, y - 2, x, y + 2)
            painter.drawLine(x, y + 2, x + 4, y - 2)


def restyle(widget: QWidget, tone: str) -> None:
    """Choose among the style sheet's rules for `tone`."""
    if widget.property("tone") != tone:
        widget.setProperty("tone", tone)
        widget.style().unpolish(widget)
        widget.style().polish(widget)
