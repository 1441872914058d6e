"""What happened in the selected run: its start, config, text, resumes and end."""

import json
import time

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QTreeWidget, QTreeWidgetItem

from rollscope.session.run import Event
from rollscope.session.session import Session
from rollscope.text import one_line
from rollscope_app.view import View
from rollscope_app.widgets import Card, Code, Panel, column

_MOST_EVENTS = 2_000


def _in_full(event: Event) -> str:
    data = "" if event.data is None else json.dumps(event.data, indent=2, default=repr)
    return "\n\n".join(filter(None, (event.text, data)))


def _in_brief(event: Event) -> str:
    text = event.text.strip()
    if event.kind in ("start", "resume"):
        return f"on {text}"
    if event.kind == "failed":
        return text.rpartition("\n")[2]
    if not text and isinstance(event.data, dict):
        text = ", ".join(f"{name}={value}" for name, value in event.data.items())
    text = text.partition("\n")[0]
    return f"{event.key}: {text}" if event.key else text


class EventsPanel(Panel):
    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        self._events: list[Event] = []
        self.table = QTreeWidget()
        self.table.setHeaderLabels(["Time", "Step", "Event", "Details"])
        self.table.setRootIsDecorated(False)
        self.table.setUniformRowHeights(True)
        for at, width in enumerate((160, 110, 90)):
            self.table.setColumnWidth(at, width)
        self.table.currentItemChanged.connect(self._show_details)
        self.details = Code()
        self.details.setPlaceholderText('Select an event. Add your own with run.text("note", ...).')
        card = Card()
        card.setLayout(column(self.table, margins=(10, 6, 10, 8)))
        halves = QSplitter(Qt.Orientation.Vertical, handleWidth=10)
        halves.setStyleSheet("QSplitter::handle { background: transparent; }")
        halves.addWidget(card)
        halves.addWidget(self.details)
        self.setLayout(column(halves, margins=(14, 14, 12, 10)))

    def refresh(self) -> None:
        run = self.view.selected_run(self.session)
        events = run.events[-_MOST_EVENTS:] if run else []
        if events[: len(self._events)] != self._events:
            self._events = []
            self.table.clear()
        known, self._events = len(self._events), events
        for event in events[known:]:
            when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event.time))
            step = "" if event.step is None else f"{event.step:,}"
            item = QTreeWidgetItem([when, step, event.kind, one_line(_in_brief(event)[:300])])
            self.table.addTopLevelItem(item)
            if event.kind == "failed":
                self.table.setCurrentItem(item)

    def _show_details(self, item: QTreeWidgetItem | None) -> None:
        number = -1 if item is None else self.table.indexOfTopLevelItem(item)
        self.details.setPlainText(_in_full(self._events[number]) if number >= 0 else "")
