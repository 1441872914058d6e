"""The list of runs: colour, name, state and pace."""

import time
from typing import NamedTuple

from PySide6.QtCore import QEvent, QModelIndex, QObject, QPersistentModelIndex, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFont, QKeyEvent, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import (
    QLineEdit,
    QListWidget,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
)

from rollscope.analysis.rates import step_rate
from rollscope.session.run import LoadedRun
from rollscope.session.session import Session
from rollscope.text import duration, one_line, readable
from rollscope_app.view import View
from rollscope_app.widgets import Label, Panel, column, tooltip

ROW_HEIGHT = 50
_SWATCH_REACH = 28  # pixels from the left in which a click hides or shows the run

_Index = QModelIndex | QPersistentModelIndex


class RunRow(NamedTuple):
    name: str
    state: str
    detail: str


def describe(run: LoadedRun) -> RunRow:
    state = run.state
    steps = "nothing published" if run.step is None else f"{readable(run.step, 3)} steps"
    if not run.is_live:
        pace = f"{duration(max(time.time() - run.updated, 0))} ago"
    else:
        pace = f"{readable(rate, 3)}/s" if (rate := step_rate(run, time.time())) else ""
    return RunRow(
        one_line(run.name),
        "live" if run.is_live else state,
        " · ".join(filter(None, (steps, pace))),
    )


class _Painter(QStyledItemDelegate):
    def __init__(self, panel: "RunsPanel") -> None:
        super().__init__(panel)
        self._panel = panel

    def sizeHint(self, option: QStyleOptionViewItem, index: _Index) -> QSize:
        return QSize(100, ROW_HEIGHT)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: _Index) -> None:
        view, run = self._panel.view, self._panel.runs[index.row()]
        theme, shown, words = view.theme, run.uid not in view.hidden_runs, describe(run)
        area = QRectF(option.rect).adjusted(0, 1, 0, -1)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.selected))
            painter.drawRoundedRect(area, 6, 6)
        painter.setPen(QPen(QColor(view.colour(run)), 1.5))
        painter.setBrush(QColor(view.colour(run)) if shown else Qt.BrushStyle.NoBrush)
        painter.drawRoundedRect(QRectF(area.left() + 9, area.top() + 10, 11, 11), 2, 2)

        def write(text: str, box: QRectF, colour: str, title: bool, right: bool = False) -> int:
            font = QFont(option.font)
            font.setPixelSize(13 if title else 11)
            font.setWeight(QFont.Weight.DemiBold if title else QFont.Weight.Normal)
            painter.setFont(font)
            painter.setPen(QColor(colour))
            metrics = painter.fontMetrics()
            text = metrics.elidedText(text, Qt.TextElideMode.ElideMiddle, int(box.width()))
            side = Qt.AlignmentFlag.AlignRight if right else Qt.AlignmentFlag.AlignLeft
            painter.drawText(box, side | Qt.AlignmentFlag.AlignVCenter, text)
            return metrics.horizontalAdvance(text)

        line = QRectF(area.left() + 29, area.top() + 5, area.width() - 38, 20)
        state_colour = theme.muted if words.state == "running" else theme.of_state(run.state)
        taken = write(words.state, line, state_colour, title=False, right=True)
        name_colour = theme.text if shown else theme.muted
        write(words.name, line.adjusted(0, 0, -taken - 8, 0), name_colour, title=True)
        write(words.detail, line.translated(0, 19), theme.muted, title=False)
        painter.restore()


class RunsPanel(Panel):
    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        self.runs: list[LoadedRun] = []
        self._names: list[str] = []
        self.filter = QLineEdit(placeholderText="Filter by name")
        self.filter.textChanged.connect(lambda text: setattr(view, "run_filter", text))
        self.list = QListWidget()
        self.list.setUniformItemSizes(True)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.setItemDelegate(_Painter(self))
        self.list.currentRowChanged.connect(self._choose)
        self.list.installEventFilter(self)
        self.list.viewport().installEventFilter(self)
        top = column(Label("RUNS", "section"), self.filter, margins=(5, 0, 5, 0))
        self.setLayout(column(top, self.list, margins=(8, 14, 8, 6)))

    def refresh(self) -> None:
        runs = self.view.listed_runs(self.session)
        names = [run.name for run in runs]
        self.list.blockSignals(True)
        if (runs, names) != (self.runs, self._names):
            self.runs, self._names = runs, names
            while self.list.count() > len(runs):
                self.list.takeItem(len(runs))
            self.list.addItems([""] * (len(runs) - self.list.count()))
            for number, run in enumerate(runs):
                self.view.colour(run)  # in the order listed, not in the order first drawn
                item = self.list.item(number)
                item.setText(run.name)
                item.setToolTip(tooltip(f"{run.name}\n{run.source or 'only in memory'}"))
        if (selected := self.view.selected_run(self.session)) in runs:
            self.list.setCurrentRow(runs.index(selected))
        self.list.blockSignals(False)
        self.list.viewport().update()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        number = -1
        clicks = (QEvent.Type.MouseButtonPress, QEvent.Type.MouseButtonDblClick)
        if isinstance(event, QMouseEvent) and event.type() in clicks:
            if event.position().x() < _SWATCH_REACH and watched is not self.list:
                number = self.list.indexAt(event.position().toPoint()).row()
        elif isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress:
            number = self.list.currentRow() if event.key() == Qt.Key.Key_Space else -1
        if number >= 0:
            self.view.toggle_run(self.runs[number])
        return number >= 0

    def _choose(self, number: int) -> None:
        if number >= 0:
            self.view.chosen_run = self.runs[number].uid
