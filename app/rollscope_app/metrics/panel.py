"""A searchable tree of keys, with the selected run's values: the last, or those at the cursor."""

from typing import Any

import numpy as np
from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QColor, QFont, QPainter, QShortcut
from PySide6.QtWidgets import (
    QLineEdit,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTreeWidget,
    QTreeWidgetItem,
)

from rollscope.session.run import LoadedRun
from rollscope.session.session import Session
from rollscope.text import one_line, readable
from rollscope_app.ranked import RankedKeys
from rollscope_app.view import View, matches
from rollscope_app.widgets import Label, Panel, column, tooltip

KEY = Qt.ItemDataRole.UserRole
_GROUP = Qt.ItemDataRole.UserRole + 1


class _Painter(QStyledItemDelegate):
    """Values are looked up as rows are painted, so only the visible ones cost anything."""

    def __init__(self, panel: "MetricsPanel") -> None:
        super().__init__(panel)
        self._panel = panel

    def paint(
        self,
        painter: QPainter,
        option: QStyleOptionViewItem,
        index: QModelIndex | QPersistentModelIndex,
    ) -> None:
        theme, key = self._panel.view.theme, index.data(KEY)
        area = option.rect.adjusted(4, 0, -6, 0)
        middle = Qt.AlignmentFlag.AlignVCenter
        font = QFont(option.font)
        font.setWeight(QFont.Weight.Normal if key else QFont.Weight.DemiBold)
        painter.save()
        painter.setFont(font)
        painter.setPen(QColor(theme.muted))
        value = self._panel.value_of(key) if key else ""
        painter.drawText(area, middle | Qt.AlignmentFlag.AlignRight, value)
        room = area.width() - painter.fontMetrics().horizontalAdvance(value) - 8
        name = painter.fontMetrics().elidedText(index.data(), Qt.TextElideMode.ElideMiddle, room)
        painter.setPen(QColor(theme.text if key else theme.muted))
        painter.drawText(area, middle, name)
        painter.restore()


class MetricsPanel(Panel):
    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        self._ranked = RankedKeys()
        self._built: tuple[list[str], str] = ([], "")
        self._run: LoadedRun | None = None
        self._collapsed = {"workers", "system"}
        self.search = QLineEdit(placeholderText="Search  (Ctrl+K)")
        self.search.textChanged.connect(lambda text: setattr(view, "search", text))
        escape = QShortcut(Qt.Key.Key_Escape, self)
        escape.activated.connect(self.search.clear)
        self.tree = QTreeWidget()
        self.tree.setHeaderHidden(True)
        self.tree.setUniformRowHeights(True)
        self.tree.setIndentation(14)
        self.tree.setExpandsOnDoubleClick(False)
        self.tree.setItemDelegate(_Painter(self))
        self.tree.itemClicked.connect(self._pick)
        self.tree.itemActivated.connect(self._pick)
        self.tree.itemCollapsed.connect(lambda item: self._collapsed.add(item.data(0, _GROUP)))
        self.tree.itemExpanded.connect(lambda item: self._collapsed.discard(item.data(0, _GROUP)))
        top = column(Label("METRICS", "section"), self.search, margins=(5, 0, 5, 0))
        self.setLayout(column(top, self.tree, margins=(8, 12, 8, 6)))

    def refresh(self) -> None:
        self._run = self.view.selected_run(self.session)
        ranked = self._ranked.of(self.view.shown_runs(self.session))
        if ranked is not self._built[0] or self.view.search != self._built[1]:
            self._built = (ranked, self.view.search)
            self._build([key for key in ranked if matches(key, self.view.search)])
        self.tree.viewport().update()

    def value_of(self, key: str) -> str:
        run, cursor = self._run, self.view.cursor
        last = run.last(key) if run else None
        if run is None or last is None:
            return ""
        if cursor is None:
            return readable(last[1])
        if not run.is_in_memory(key):
            return ""
        series = run[key]
        after = np.searchsorted(series.step, min(int(cursor), 2**63 - 1), side="right")
        # Steps that go backwards defeat the search; then nothing is better than a wrong value.
        found = after and series.step[after - 1] <= cursor
        return readable(float(series.value[after - 1])) if found else ""

    def _build(self, keys: list[str]) -> None:
        position = self.tree.verticalScrollBar().value()
        groups: dict[str, QTreeWidgetItem] = {}
        tops: list[QTreeWidgetItem] = []

        def add(path: str, role: Any) -> QTreeWidgetItem:
            above, _, name = path.rpartition("/")
            if not (above and name) or path.count("/") > 8:
                above, name = "", path
            item = QTreeWidgetItem([one_line(name)])
            item.setData(0, role, path)
            if above and above not in groups:
                groups[above] = add(above, _GROUP)
            (groups[above].addChild if above else tops.append)(item)
            return item

        for key in keys:
            add(key, KEY).setToolTip(0, tooltip(key))
        self.tree.blockSignals(True)
        self.tree.clear()
        self.tree.addTopLevelItems(tops)
        self.tree.expandAll()
        for path in () if self.view.search.strip() else self._collapsed & groups.keys():
            groups[path].setExpanded(False)
        self.tree.blockSignals(False)
        self.tree.doItemsLayout()
        self.tree.verticalScrollBar().setValue(position)

    def _pick(self, item: QTreeWidgetItem) -> None:
        if key := item.data(0, KEY):
            self.view.show_plot(key)
        else:
            item.setExpanded(not item.isExpanded())
