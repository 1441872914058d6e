"""The buttons that steer the selected run, beside the tabs."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QMenu, QMessageBox, QPushButton

from rollscope.session.run import LoadedRun
from rollscope.session.session import Session
from rollscope.session.steering import Commands, control_of, is_steerable
from rollscope.text import one_line
from rollscope_app.view import View
from rollscope_app.widgets import Label, Panel, row, tooltip

_MOST_BUTTONS = 2


class SteeringBar(Panel):
    def __init__(self, session: Session, view: View, commands: Commands) -> None:
        super().__init__(session, view)
        self._commands = commands
        self._names: tuple[str, ...] = ()
        self.state = Label("", "steering")
        self.action_buttons = [QPushButton() for _ in range(_MOST_BUTTONS)]
        for place, button in enumerate(self.action_buttons):
            button.clicked.connect(partial(self._act_at, place))
        self.more_button = QPushButton("More…")
        more = QMenu(self)
        more.aboutToShow.connect(partial(self.fill, more, _MOST_BUTTONS))
        self.more_button.setMenu(more)
        self.pause_button = QPushButton("Pause")
        self.pause_button.clicked.connect(self.pause_or_resume)
        self.stop_button = QPushButton("Stop…")
        self.stop_button.clicked.connect(self.ask_stop)
        buttons = *self.action_buttons, self.more_button, self.pause_button, self.stop_button
        self.setLayout(row(self.state, *buttons, spacing=6, margins=(0, 4, 0, 4)))
        self.hide()

    @property
    def run(self) -> LoadedRun | None:
        run = self.view.selected_run(self.session)
        return run if run is not None and is_steerable(run) else None

    def refresh(self) -> None:
        run = self.run
        self.setVisible(run is not None)
        if run is None:
            return
        control, is_pending = control_of(run), partial(self._commands.is_pending, run)
        self._names = control.actions
        for place, button in enumerate(self.action_buttons):
            name = self._names[place] if place < len(self._names) else ""
            button.setVisible(bool(name))
            button.setText(one_line(name)[:24].replace("&", "&&"))
            button.setToolTip(tooltip(f"{name}: {run.name}"))
            button.setEnabled(not is_pending("action", name=name))
        self.more_button.setVisible(len(self._names) > _MOST_BUTTONS)
        is_ending = control.is_stopping or is_pending("stop")
        self.pause_button.setText("Resume" if control.is_paused else "Pause")
        self.pause_button.setEnabled(not is_ending and not is_pending("pause", "resume"))
        self.stop_button.setEnabled(not is_ending)
        states = {
            "Stopping": control.is_stopping,
            "Pending…": any(s.state == "pending" for s in self._commands.sent if s.uid == run.uid),
            "Paused": control.is_paused,
        }
        self.state.setText(next((text for text, holds in states.items() if holds), ""))
        why = "It ends when the trainer next looks at run.should_stop."
        self.state.setToolTip(why if control.is_stopping else "")

    def fill(self, menu: QMenu, first: int = 0) -> None:
        """With the actions that the trainer offers."""
        menu.clear()
        if (run := self.run) is not None:
            for name in control_of(run).actions[first:]:
                action = menu.addAction(one_line(name).replace("&", "&&"))
                action.setEnabled(not self._commands.is_pending(run, "action", name=name))
                action.triggered.connect(partial(self._act, run, name))

    def pause_or_resume(self) -> None:
        if (run := self.run) is not None:
            self._commands.order(run, "resume" if control_of(run).is_paused else "pause")
            self.view.touch()

    def ask_stop(self) -> None:
        if (run := self.run) is None:
            return
        box = QMessageBox(QMessageBox.Icon.Question, "Stop the run", "", parent=self)
        box.setTextFormat(Qt.TextFormat.PlainText)
        box.setText(
            f"Stop {one_line(run.name)}?\n\nThe trainer finishes what it is doing and ends in its "
            "own way. This cannot be taken back."
        )
        stop = box.addButton("Stop", QMessageBox.ButtonRole.DestructiveRole)
        box.setDefaultButton(box.addButton("Cancel", QMessageBox.ButtonRole.RejectRole))
        stop.clicked.connect(partial(self._stop, run))
        box.finished.connect(box.deleteLater)
        box.open()

    def _stop(self, run: LoadedRun, checked: bool = False) -> None:
        self._commands.order(run, "stop")
        self.view.touch()

    def _act_at(self, place: int, checked: bool = False) -> None:
        if (run := self.run) is not None and place < len(self._names):
            self._act(run, self._names[place])

    def _act(self, run: LoadedRun, name: str, checked: bool = False) -> None:
        self._commands.act(run, name)
        self.view.touch()
