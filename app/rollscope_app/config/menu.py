"""The Config menu: every action of the editor, and of steering."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar, QWidget

from rollscope_app.config.bar import SteeringBar
from rollscope_app.config.files import ConfigFiles
from rollscope_app.config.launch import LaunchDialog, Launcher
from rollscope_app.config.panel import ConfigPanel


def _is_usable(button: QWidget) -> bool:
    return button.isVisible() and button.isEnabled()


class ConfigMenu:
    def __init__(
        self,
        menus: QMenuBar,
        panel: ConfigPanel,
        files: ConfigFiles,
        bar: SteeringBar,
        launch: Launcher,
    ) -> None:
        self.actions: dict[str, QAction] = {}  # by their text, without the mnemonic
        self.launch_dialog = LaunchDialog(panel, launch)
        self.launch_dialog.accepted.connect(self._launched)
        self._panel = panel
        self._conditions: list[tuple[QAction, Callable[[], object]]] = []
        self._menu = QMenu("&Config", menus)
        menus.insertMenu(menus.actions()[-1], self._menu)  # Help stays last
        panel.launch_button.clicked.connect(self._ask_launch)
        add, shown, keys = self._add, self._is_shown, QKeySequence.StandardKey
        add("&Undo", keys.Undo, panel.undo, shown)
        add("Re&do", keys.Redo, panel.redo, shown)
        add("Re&vert", "", panel.revert, panel.pending.revert_button.isEnabled)
        add("&Apply to the run", "Ctrl+Return", panel.apply, self._is_steerable)
        self._menu.addSeparator()
        add("&Find a field", "Ctrl+Shift+F", panel.search.setFocus, shown)
        for text, button in (
            ("Show the f&orm", panel.form_button),
            ("Show the &text", panel.text_button),
            ("Show the &evaluation config", panel.evaluation_button),
            ("Only c&hanged fields", panel.changed_button),
        ):
            add(text, "", button.click, button.isVisible)
        self._menu.addSeparator()
        add("&Save config", "", files.save, lambda: files.shown)
        add("Save co&nfig as…", "", files.ask_save_as, shown)
        add("&Close config file", "Ctrl+W", files.close, lambda: files.shown)
        add("&Launch as new run…", "Ctrl+Shift+L", self._ask_launch, shown)
        self._menu.addSeparator()
        for text, shortcut, button in (
            ("&Pause or resume the run", "Ctrl+Shift+P", bar.pause_button),
            ("Stop the &run…", "", bar.stop_button),
        ):
            add(text, shortcut, button.click, partial(_is_usable, button))
        offered = self._menu.addMenu("Tra&iner's actions")
        offered.aboutToShow.connect(partial(bar.fill, offered))
        self._conditions.append((offered.menuAction(), bar.action_buttons[0].isVisible))

    def refresh(self) -> None:
        for action, holds in self._conditions:
            action.setEnabled(bool(holds()))

    def _add(
        self,
        text: str,
        keys: str | QKeySequence.StandardKey,
        do: Callable[[], object],
        enabled: Callable[[], object],
    ) -> None:
        action = self.actions[text.replace("&", "")] = self._menu.addAction(text)
        if isinstance(keys, str):
            action.setShortcut(QKeySequence(keys))
        else:
            action.setShortcuts(keys)
        action.triggered.connect(lambda: do())
        self._conditions.append((action, enabled))

    def _is_shown(self) -> bool:
        return self._panel.isVisible() and self._panel.subject is not None

    def _is_steerable(self) -> bool:
        subject = self._panel.subject
        return self._panel.isVisible() and subject is not None and subject.is_steerable

    def _launched(self) -> None:
        self._panel.await_run()
        self._panel.view.say("Launched. The run appears here once it has started.")

    def _ask_launch(self) -> None:
        self._panel.flush()
        if self._panel.subject is not None:
            self.launch_dialog.ask(self._panel.subject.draft)
