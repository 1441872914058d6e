"""Opening, saving and closing config files, off the GUI thread."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QMessageBox

from rollscope.config._document import Document
from rollscope.config._errors import ConfigError
from rollscope.errors import reason
from rollscope.importers.tail import head
from rollscope.text import one_line
from rollscope_app.config.panel import ConfigPanel
from rollscope_app.config.subjects import SUFFIXES, Subject, read_file
from rollscope_app.widgets import warning_box
from rollscope_app.window.tasks import Tasks

KINDS = f"Configs ({' '.join('*' + suffix for suffix in SUFFIXES)})"
_ROWS = re.compile(rb"\}[ \t\r]*\n\{")  # JSON Lines, which is a log


class ConfigFiles:
    """`reveal` brings the editor to the front."""

    def __init__(self, panel: ConfigPanel, tasks: Tasks, reveal: Callable[[], None]) -> None:
        self.tasks = tasks
        self._panel, self._reveal = panel, reveal
        panel.pending.apply_button.clicked.connect(self._apply_or_save)
        panel.save_as_button.clicked.connect(self.ask_save_as)
        panel.close_button.clicked.connect(self.close)

    @property
    def shown(self) -> Subject | None:
        """The file that the user is looking at, if any."""
        subject = self._panel.subject
        return subject if subject and subject.run is None and self._panel.isVisible() else None

    @staticmethod
    def takes(path: Path) -> bool:
        if path.suffix.lower() == ".json" and _ROWS.search(head(path, 1 << 16)):
            return False
        return path.suffix.lower() in SUFFIXES and not path.is_dir() and path.name != "result.json"

    def open(self, path: Path, then: Callable[[BaseException | None], None]) -> None:
        found: list[Subject] = []

        def opened(error: BaseException | None) -> None:
            if error is None:
                self._panel.show_file(self._panel.subjects.add_file(found[0]))
                self._reveal()
            then(error)

        self.tasks.start(f"Opening {path.name}", lambda _: found.append(read_file(path)), opened)

    def save(self) -> None:
        subject = self._panel.subject
        if subject is not None and subject.draft.path is not None:
            self._save(subject, subject.draft.path)
        else:
            self.ask_save_as()

    def ask_save_as(self) -> None:
        if (subject := self._panel.subject) is None:
            return
        dialog = QFileDialog(self._panel, "Save the config", "", KINDS)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(subject.draft.document.format)
        dialog.selectFile(str(subject.draft.path or "config.yaml"))
        dialog.accepted.connect(lambda: self._save(subject, Path(dialog.selectedFiles()[0])))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def close(self) -> None:
        if (subject := self.shown) is not None and self.may_discard([subject]):
            self._panel.subjects.files.remove(subject)
            self._panel.show_file(None)

    def may_discard(self, subjects: list[Subject] | None = None) -> bool:
        """Asks first if these files, or any that are open, have unsaved edits."""
        self._panel.flush()
        names = [s.name for s in subjects or self._panel.subjects.files if s.draft.is_edited]
        if not names:
            return True
        box = warning_box(
            self._panel, f"Discard the unsaved changes to {one_line(', '.join(names))}?"
        )
        buttons = QMessageBox.StandardButton
        box.setStandardButtons(buttons.Discard | buttons.Cancel)
        return box.exec() == buttons.Discard

    def _apply_or_save(self) -> None:
        if self.shown is None:
            self._panel.apply()
        else:
            self.save()

    def _save(self, subject: Subject, target: Path) -> None:
        self._panel.flush()
        written: list[Document] = []
        self.tasks.start(
            f"Saving {target.name}",
            lambda _: written.append(subject.draft.write(target)),
            partial(self._saved, subject, target, written),
            must_finish=True,
        )

    def _saved(
        self, subject: Subject, target: Path, written: list[Document], error: BaseException | None
    ) -> None:
        if error is not None:
            why = str(error) if isinstance(error, ConfigError) else reason(error)
            warning_box(self._panel, f"{target.name} was not saved.\n\n{why}").open()
            return
        if subject.run is None:
            subject.draft.saved_as(written[0])
        self._panel.view.say(f"Saved {target}")
