"""Every action, in its menu."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QDialog, QMenu, QMessageBox

from rollscope.session.run import LoadedRun
from rollscope.text import one_line
from rollscope_app.charts import gestures
from rollscope_app.layout import MOST_SMOOTHING, MOST_WINDOW
from rollscope_app.plots import options
from rollscope_app.runs.forms import fill_grouping
from rollscope_app.widgets import column, fresh_menu
from rollscope_app.window.exports import Exports
from rollscope_app.window.step_column import StepColumn
from rollscope_app.window.welcome import Welcome

if TYPE_CHECKING:
    from rollscope_app.window.window import Window


class Menus:
    def __init__(self, window: "Window") -> None:
        self.actions: dict[str, QAction] = {}  # by their text, without the mnemonic
        self._window, self._view = window, window.view
        self._conditions: list[tuple[Callable[[bool], None], Callable[[], object]]] = []
        self.exports = Exports(window, window.session, window.view, window.files.tasks)
        window.plots.export_asked.connect(self.exports.plots)
        for panel in (window.compare, window.media):
            panel.save_asked.connect(self.exports.file)
        bar = window.menuBar()
        self._fill_file(bar.addMenu("&File"))
        self._fill_view(bar.addMenu("&View"))
        self._fill_run(bar.addMenu("&Run"))
        help_menu = bar.addMenu("&Help")
        self._add(help_menu, "&Getting started", "F1", self._show_welcome)
        self._add(help_menu, "&About rollscope", "", self._show_about)

    def refresh(self) -> None:
        for apply, holds in self._conditions:
            apply(bool(holds()))

    def _add(
        self,
        menu: QMenu,
        text: str,
        keys: str,
        do: Callable[[], object],
        enabled: Callable[[], object] | None = None,
        checked: Callable[[], object] | None = None,
    ) -> QAction:
        action = self.actions[text.replace("&", "")] = menu.addAction(text)
        action.setShortcut(QKeySequence(keys))
        action.triggered.connect(lambda: do())
        if enabled is not None:
            self._conditions.append((action.setEnabled, enabled))
        if checked is not None:
            action.setCheckable(True)
            self._conditions.append((action.setChecked, checked))
        return action

    def _fill_file(self, menu: QMenu) -> None:
        window, files = self._window, self._window.files

        def has_runs() -> object:
            return window.session.runs

        self._add(menu, "&New session", "Ctrl+N", files.new_session, has_runs)
        self._add(menu, "&Open…", "Ctrl+O", files.ask_open)
        self._add(menu, "Open &folder…", "Ctrl+Shift+O", files.ask_open_folder)
        self.recent = menu.addMenu("Open &recent")
        self.recent.aboutToShow.connect(self._fill_recent)
        menu.addSeparator()
        self._add(menu, "&Save", "Ctrl+S", files.save, has_runs)
        self._add(menu, "Save &as…", "Ctrl+Shift+S", files.ask_save_as, has_runs)
        menu.addSeparator()
        for text, keys, kind in (
            ("Cop&y plots as a picture", "Ctrl+Shift+C", "clipboard"),
            ("Export &plots as PNG…", "Ctrl+E", "png"),
            ("Export plots as SV&G…", "", "svg"),
            ("Export plots as P&DF…", "Ctrl+Shift+E", "pdf"),
            ("Export &the plots' data as CSV…", "", "csv"),
        ):
            self._add(menu, text, keys, partial(self.exports.plots, None, kind), has_runs)
        self._add(menu, "Export points as &CSV…", "", self.exports.points, has_runs)
        menu.addMenu(fresh_menu(menu, window.compare.fill_export, "Export the co&mparison"))
        menu.addSeparator()
        self._add(menu, "&Quit", "Ctrl+Q", self._quit)

    def _fill_recent(self) -> None:
        self.recent.clear()
        paths = self._window.settings.recent
        for path in paths:
            action = self.recent.addAction(one_line(str(path)).replace("&", "&&"))
            action.triggered.connect(lambda _=False, path=path: self._window.files.open([path]))
        self.recent.addSeparator()
        clear = self.recent.addAction("Clear this list" if paths else "Nothing yet")
        clear.setEnabled(bool(paths))
        clear.triggered.connect(self._window.settings.forget_recent)

    def _fill_view(self, menu: QMenu) -> None:
        window, view = self._window, self._view
        for number, name in enumerate(window.tabs):
            self._add(
                menu, name, f"Ctrl+{number + 1}", partial(window.tab_bar.setCurrentIndex, number)
            )
        menu.addSeparator()
        self._add(menu, "&Search metrics", "Ctrl+K", self._search)
        self._add(menu, "&Add plot…", "Ctrl+P", partial(window.plots.edit, None))
        for title, fill in (
            ("&x axis", partial(options.fill_axis, window, window.session, view)),
            ("See&ds", partial(options.fill_band, view)),
            ("Smoot&hing", partial(options.fill_smoother, view)),
            ("&Comparison", window.compare.fill_view),
            ("Images a&nd clips", window.media.fill_view),
        ):
            menu.addMenu(fresh_menu(menu, fill, title))
        for text, keys, setting in (
            ("&Band", "Ctrl+B", "show_band"),
            ("&Ignore outliers", "Ctrl+I", "ignore_outliers"),
            ("Mar&k edits, resumes and alerts", "", "show_marks"),
            ("&Link zoom", "Ctrl+L", "link_zoom"),
        ):
            self._add(
                menu,
                text,
                keys,
                partial(self._flip, setting),
                checked=partial(getattr, view, setting),
            )
        self._add(menu, "Smooth &more", "Ctrl+]", partial(self._smooth, 0.1))
        self._add(menu, "Smooth l&ess", "Ctrl+[", partial(self._smooth, -0.1))
        self._add(menu, "Reset &zoom", "Ctrl+0", view.reset_zoom)
        self._add(menu, "Reset &plots", "", view.reset_plots)
        menu.addSeparator()
        self._add(menu, "Light &theme", "Ctrl+T", self._flip_theme, checked=self._is_light)

    def _fill_run(self, menu: QMenu) -> None:
        window, view = self._window, self._view
        selected = partial(view.selected_run, window.session)

        def chosen() -> tuple[LoadedRun, ...]:
            row = window.runs.chosen
            return row.runs if row else ()

        def toggle() -> None:
            view.toggle_runs(chosen())

        def show_only() -> None:
            view.hidden_runs = frozenset(r.uid for r in window.session.runs if r not in chosen())

        def remove() -> None:
            window.files.remove(list(chosen()))

        steps = StepColumn(window, window.session, view, window.files.tasks)
        on_a_run = [
            self._add(menu, "Re&name, colour, tag or annotate…", "F2", window.runs.edit, selected),
            self._add(menu, "&Hide or show", "Ctrl+Shift+H", toggle, selected),
            self._add(menu, "Show &only this run", "", show_only, selected),
            self._add(
                menu, "Show &all runs", "", partial(setattr, view, "hidden_runs", frozenset())
            ),
            self._add(menu, "Choose the step &column…", "", steps.ask, steps.selected),
            self._add(menu, "&Remove from the session", "", remove, self._has_ended),
        ]
        window.runs.list.addActions(on_a_run)
        window.runs.list.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        menu.addSeparator()
        self._add(menu, "&Filter runs", "Ctrl+F", window.runs.filter.setFocus)
        menu.addMenu(
            fresh_menu(menu, partial(fill_grouping, window, window.session, view), "&Group")
        )
        menu.addSeparator()
        self._add(menu, "A&lert rules…", "", window.events.edit_rules)
        self._add(menu, "Start the &demo", "", window.launches.start_demo)

    def _has_ended(self) -> bool:
        run = self._view.selected_run(self._window.session)
        return run is not None and not run.is_live

    def _quit(self) -> None:
        if self._window.files.may_quit():
            self._window.close()

    def _search(self) -> None:
        self._window.metrics.search.setFocus()
        self._window.metrics.search.selectAll()

    def _flip(self, setting: str) -> None:
        setattr(self._view, setting, not getattr(self._view, setting))

    def _smooth(self, change: float) -> None:
        view = self._view
        if view.smoother == "ema":
            view.smoothing = min(max(round(view.smoothing + change, 1), 0), MOST_SMOOTHING)
        else:
            size = view.smoothing_window * 2 if change > 0 else view.smoothing_window // 2
            view.smoothing_window = min(max(size, 1), MOST_WINDOW)

    def _is_light(self) -> bool:
        return self._view.theme_name == "light"

    def _flip_theme(self) -> None:
        self._view.theme_name = "dark" if self._is_light() else "light"

    def _show_welcome(self) -> None:
        dialog = QDialog(self._window)
        dialog.setWindowTitle("Getting started")
        welcome = Welcome(self._window.welcome.url)
        welcome.demo_button.clicked.connect(self._window.launches.start_demo)
        welcome.open_button.clicked.connect(self._window.files.ask_open_folder)
        for button in (welcome.demo_button, welcome.open_button):
            button.clicked.connect(dialog.accept)
        dialog.setLayout(column(welcome))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _show_about(self) -> None:
        text = (
            f"rollscope {version('rollscope')}\nA desktop monitor for reinforcement-learning "
            f"training.\n\nIn a plot: {gestures.HELP}."
        )
        QMessageBox.about(self._window, "About rollscope", text)
