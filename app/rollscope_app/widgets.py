"""Small widgets that every panel uses. Text is always plain: it may be anybody's."""

import html
from collections.abc import Callable

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QFont, QFontDatabase, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QDialog,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QMessageBox,
    QPlainTextEdit,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from rollscope.session.session import Session
from rollscope.text import one_line
from rollscope_app.view import View


class Panel(QWidget):
    """A part of the window. It knows the session and the view, and nothing else."""

    def __init__(self, session: Session, view: View) -> None:
        super().__init__()
        self.session = session
        self.view = view

    def refresh(self) -> None:
        """Called while it is visible, after something has changed."""
        raise NotImplementedError

    def shut_down(self) -> None:
        """End any background work."""


class Label(QLabel):
    """`style` names a rule in the style sheet."""

    def __init__(self, text: str = "", style: str = "") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setObjectName(style)
        self.setText(text)


class ShortLabel(Label):
    """One line that gives way in the middle when there is no room."""

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def setText(self, text: str) -> None:
        super().setText(one_line(text))

    def paintEvent(self, event: QPaintEvent) -> None:
        text = self.text()
        if self.fontMetrics().horizontalAdvance(text) > self.width():
            text = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, self.width())
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), text)


class Hint(Label):
    """What an empty view says."""

    def __init__(self, text: str = "") -> None:
        super().__init__(text, "muted")
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setWordWrap(True)


class Card(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("card")


class Code(QPlainTextEdit):
    def __init__(self, text: str = "") -> None:
        super().__init__(text)
        self.setReadOnly(True)
        font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
        font.setStyleHint(QFont.StyleHint.Monospace)
        self.setFont(font)


def warning_box(parent: QWidget, text: str) -> QMessageBox:
    """Not yet shown. It deletes itself once it has been answered."""
    box = QMessageBox(QMessageBox.Icon.Warning, "rollscope", "", parent=parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setText(text)
    box.finished.connect(box.deleteLater)
    return box


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is rich text, so say that it is, and escape it."""
    return f"<p style='white-space:pre'>{html.escape(text)}</p>"


Item = QWidget | QLayout | None
Margins = tuple[int, int, int, int]


def row(*items: Item, spacing: int = 8, margins: Margins = (0, 0, 0, 0)) -> QHBoxLayout:
    """None stands for a stretch."""
    layout = QHBoxLayout()
    _fill(layout, items, spacing, margins)
    return layout


def column(*items: Item, spacing: int = 8, margins: Margins = (0, 0, 0, 0)) -> QVBoxLayout:
    layout = QVBoxLayout()
    _fill(layout, items, spacing, margins)
    return layout


def _fill(
    layout: QHBoxLayout | QVBoxLayout, items: tuple[Item, ...], spacing: int, margins: Margins
) -> None:
    layout.setSpacing(spacing)
    layout.setContentsMargins(*margins)
    for item in items:
        if item is None:
            layout.addStretch()
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)


def holder(layout: QLayout, style: str = "") -> QWidget:
    widget = QWidget()
    widget.setObjectName(style)
    widget.setLayout(layout)
    return widget


def scrolling(layout: QLayout) -> QScrollArea:
    area = QScrollArea()
    area.setWidgetResizable(True)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(holder(layout, "page"))
    return area


class MenuButton(QPushButton):
    """Opens a menu that `fill` makes afresh each time."""

    def __init__(self, fill: Callable[[QMenu], None], name: str) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setStyleSheet("QPushButton::menu-indicator { width: 0; image: none; }")
        self.setMenu(fresh_menu(self, fill))

    def setText(self, text: str) -> None:
        if (short := menu_text(text, 34)) != self.text():
            super().setText(short)


def fresh_menu(parent: QWidget, fill: Callable[[QMenu], None], title: str = "") -> QMenu:
    menu = QMenu(title, parent)

    def refill() -> None:
        menu.clear()
        for inner in menu.findChildren(QMenu):
            inner.deleteLater()
        fill(menu)

    menu.aboutToShow.connect(refill)
    return menu


def offer(menu: QMenu, text: str, do: Callable[[], object], checked: bool | None = None) -> QAction:
    action = menu.addAction(menu_text(text))
    action.setCheckable(checked is not None)
    action.setChecked(bool(checked))
    action.triggered.connect(lambda: do())
    return action


def menu_text(text: str, most: int = 60) -> str:
    text = one_line(text)
    short = text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    return short.replace("&", "&&")


class Form(QDialog):
    """Labelled fields. While `apply` raises ValueError, the form stays open and says why."""

    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setMinimumWidth(480)
        self.rows = QFormLayout(verticalSpacing=8, horizontalSpacing=12)
        self.problem = Label(style="error")
        self.problem.setWordWrap(True)
        ok, cancel = QPushButton("OK", default=True), QPushButton("Cancel")
        ok.setObjectName("primary")
        ok.clicked.connect(self.accept)
        cancel.clicked.connect(self.reject)
        buttons = row(None, cancel, ok)
        self.setLayout(column(self.rows, self.problem, buttons, margins=(16, 16, 16, 14)))
        self.finished.connect(self.deleteLater)

    def apply(self) -> None:
        raise NotImplementedError

    def accept(self) -> None:
        try:
            self.apply()
        except ValueError as error:
            self.problem.setText(str(error))
        else:
            super().accept()
