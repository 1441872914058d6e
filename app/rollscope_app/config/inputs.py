"""Handing on what is typed once the typing rests, and leaving undo to the draft."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtGui import (
    QKeyEvent,
    QKeySequence,
)
from PySide6.QtWidgets import QWidget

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
