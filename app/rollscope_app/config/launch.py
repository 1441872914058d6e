"""Launching the edited config as a new run: a demo trainer, or a command that the user types."""

import copy
import os
import secrets
import shlex
import shutil
import time
from pathlib import Path
from typing import Protocol

from PySide6.QtWidgets import QDialog, QLineEdit, QPushButton, QWidget

from rollscope.config._document import Document
from rollscope.config._draft import Draft
from rollscope.config._errors import ConfigError
from rollscope.config._field import names_of
from rollscope.config._files import from_document
from rollscope.demo.launch import TRAINERS, config_class, demo_command, missing_packages
from rollscope.text import one_line
from rollscope_app import places
from rollscope_app.config.inputs import Choice
from rollscope_app.widgets import Label, column, holder, row

_PLACEHOLDER = "{config}"


class Launcher(Protocol):
    def __call__(self, label: str, command: list[str], *, folder: Path | None) -> None: ...


class LaunchDialog(QDialog):
    """It starts empty, and keeps only what was typed into it: no file or run can fill it in."""

    def __init__(self, parent: QWidget, launch: Launcher) -> None:
        super().__init__(parent)
        self._launch = launch
        self._draft: Draft | None = None
        self.setWindowTitle("Launch as new run")
        self.setMinimumWidth(560)
        self.trainer = Choice()
        self.trainer.addItems([*(f"The {name} demo" for name in TRAINERS), "A command of my own"])
        self.command = QLineEdit(placeholderText=f"python train.py --config {_PLACEHOLDER}")
        self.folder = QLineEdit(os.path.curdir)
        about = f"{_PLACEHOLDER} stands for a file that holds the edited config. No shell is used."
        self._own = holder(
            column(
                Label("Command", "title"),
                self.command,
                Label(about, "muted"),
                Label("In the folder", "title"),
                self.folder,
            )
        )
        self.problem = Label("", "error")
        self.problem.setWordWrap(True)
        self.launch_button = QPushButton("Launch", default=True)
        self.launch_button.setObjectName("primary")
        self.launch_button.clicked.connect(self._try)
        cancel = QPushButton("Cancel")
        cancel.clicked.connect(self.reject)
        self.trainer.currentIndexChanged.connect(self._chosen)
        buttons = row(None, cancel, self.launch_button)
        parts = Label("Trainer", "title"), self.trainer, self._own, self.problem, None, buttons
        self.setLayout(column(*parts, margins=(18, 16, 18, 16)))

    def ask(self, draft: Draft) -> None:
        self._draft = draft
        if self.folder.text() == os.path.curdir:
            self.folder.setText(os.path.realpath(os.path.curdir))
        fits = [draft.data.keys() <= names_of(config_class(name)).keys() for name in TRAINERS]
        self.trainer.setCurrentIndex([*fits, True].index(True))
        self._chosen()
        self.open()

    def _chosen(self) -> None:
        self._own.setVisible(self.trainer.currentIndex() == len(TRAINERS))
        self.problem.clear()
        self.adjustSize()

    def _try(self) -> None:
        assert self._draft is not None
        index, document = self.trainer.currentIndex(), self._draft.document
        try:
            for mistake in self._draft.mistakes.values():
                raise ConfigError(f"First correct the config: {mistake.message}")
            if index < len(TRAINERS):
                self._launch("The demo", _demo(TRAINERS[index], document), folder=None)
            else:
                folder = Path(self.folder.text()).expanduser()
                words = _own(self.command.text(), folder, document)
                self._launch(Path(words[0]).name, words, folder=folder)
        except (ValueError, OSError, RuntimeError) as error:
            self.problem.setText("\n".join(map(one_line, str(error).split("\n")[:8])))
        else:
            self.accept()


def _demo(trainer: str, document: Document) -> list[str]:
    if problem := missing_packages():
        raise ValueError(problem)
    config = from_document(config_class(trainer), document)
    return demo_command(trainer, places.launched_runs(), config)


def _own(command: str, folder: Path, document: Document) -> list[str]:
    try:
        words = shlex.split(command, posix=os.name == "posix")
    except ValueError as error:
        raise ValueError(f"The command cannot be read: {error}.") from None
    if not any(_PLACEHOLDER in word for word in words[1:]):
        raise ValueError(f"Put {_PLACEHOLDER} where the command takes its config file.")
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder.")
    program = Path(words[0]).expanduser()
    is_bare = Path(words[0]).name == words[0]
    found = shutil.which(words[0] if is_bare else folder.absolute() / program)
    if found is None:
        raise ValueError(f'There is no program "{words[0]}". Give its whole path.')
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.{document.format}"
    path = places.launched_runs().parent / "configs" / name
    copy.copy(document).save(path)
    return [found, *(word.replace(_PLACEHOLDER, str(path)) for word in words[1:])]
