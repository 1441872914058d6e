"""Opening, saving and exporting, as the File menu offers them."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from rollscope.config import ConfigError
from rollscope.errors import LoadError, reason
from rollscope.session.journal_run import JournalRun
from rollscope.session.run import LoadedRun
from rollscope.session.session import Progress, Session
from rollscope_app.config.files import KINDS, ConfigFiles
from rollscope_app.view import View
from rollscope_app.widgets import warning_box
from rollscope_app.window.settings import Settings

_SESSIONS = "Sessions (*.rollscope)"


class Files:
    def __init__(
        self,
        parent: QWidget,
        session: Session,
        view: View,
        settings: Settings,
        configs: ConfigFiles,
    ) -> None:
        self.target: Path | None = None  # where Save writes
        self.configs, self.tasks = configs, configs.tasks
        self._parent, self._session, self._view, self._settings = parent, session, view, settings
        self._saved_versions: dict[LoadedRun, int] = {}

    def title(self) -> str:
        return f"{self.target.name} – rollscope" if self.target else "rollscope"

    def poll(self) -> None:
        self.tasks.poll()

    def shut_down(self) -> None:
        self.tasks.shut_down()

    def open(self, paths: Sequence[Path], step: str | None = None) -> None:
        """Add runs, and edit config files. A path that fails is named in the banner."""
        for path in paths:
            if self.configs.takes(path):
                self.configs.open(path, partial(self._opened, path, False))
                continue
            is_first = not self._session.runs and not self.tasks.is_busy
            work = partial(self._session.open, path, step=step)
            self.tasks.start(f"Opening {path.name}", work, partial(self._opened, path, is_first))

    def _opened(self, path: Path, is_first: bool, error: BaseException | None) -> None:
        if error is not None:
            named = isinstance(error, LoadError | ConfigError)
            self._session.report(str(error) if named else f"{path}: {reason(error)}")
        else:
            self._settings.remember(path)
            if is_first and path.suffix == ".rollscope" and path.is_file():
                self.target = path
                self._view.restore(self._session.layout)
        self._view.touch()

    def ask_open(self) -> None:
        dialog = self._dialog("Open", self.open, f"All files (*);;{_SESSIONS};;{KINDS}")
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        dialog.open()

    def ask_open_folder(self) -> None:
        dialog = self._dialog("Open a folder of runs", self.open)
        dialog.setFileMode(QFileDialog.FileMode.Directory)
        dialog.setOption(QFileDialog.Option.ShowDirsOnly)
        dialog.open()

    def save(self) -> None:
        """The config file that is shown, else the session."""
        if self.configs.shown is not None:
            self.configs.save()
        elif self.target is None:
            self.ask_save_as()
        else:
            self.save_as(self.target)

    def ask_save_as(self) -> None:
        if self.configs.shown is not None:
            self.configs.ask_save_as()
        else:
            self._ask_target("Save the session", _SESSIONS, "rollscope", self.save_as)

    def save_as(self, path: Path) -> None:
        self._session.layout = self._view.layout()
        versions = {run: run.version for run in self._session.runs}

        def saved() -> None:
            self.target, self._saved_versions = path, versions
            self._settings.remember(path)

        self._write(path, partial(self._session.write, path), saved)

    def remove(self, runs: list[LoadedRun]) -> None:
        """Take runs that have ended out of the session. Their files stay."""
        ended = [run for run in runs if not run.is_live]
        if self.may_discard(ended):
            self._session.remove(ended)

    def new_session(self) -> None:
        ended = [run for run in self._session.runs if not run.is_live]
        if self.may_discard(ended):
            self._session.remove(ended)
            self._session.forget_paths()
            self._view.restore({})
            self.target = None

    def may_quit(self) -> bool:
        return self.configs.may_discard() and self.may_discard(self._session.runs)

    def may_discard(self, runs: list[LoadedRun]) -> bool:
        """Asks first if some of their points are on no disk."""
        names = [
            run.name
            for run in runs
            if isinstance(run, JournalRun)
            and run.is_unrecorded
            and self._saved_versions.get(run) != run.version
        ]
        if not names:
            return True
        box = warning_box(
            self._parent,
            f"{', '.join(names)} could not be recorded, so what is shown here may be all there "
            "is. Discard it without saving the session?",
        )
        buttons = QMessageBox.StandardButton
        box.setStandardButtons(buttons.Discard | buttons.Cancel)
        return box.exec() == buttons.Discard

    def _write(
        self, path: Path, work: Callable[[Progress], None], then: Callable[[], None] | None = None
    ) -> None:
        done = partial(self._written, path, then)
        self.tasks.start(f"Saving {path.name}", work, done, must_finish=True)

    def _written(
        self, path: Path, then: Callable[[], None] | None, error: BaseException | None
    ) -> None:
        if error is not None:
            kept = " The old file is unchanged." if path.is_file() else ""
            warning_box(self._parent, f"Cannot save {path}: {reason(error)}.{kept}").open()
            return
        if then is not None:
            then()
        self._view.say(f"Saved {path}")

    def _ask_target(
        self, title: str, kinds: str, suffix: str, then: Callable[[Path], None]
    ) -> None:
        dialog = self._dialog(title, lambda paths: then(paths[0]), kinds)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(suffix)
        dialog.selectFile(f"{self.target.stem if self.target else 'session'}.{suffix}")
        dialog.open()

    def _dialog(
        self, title: str, then: Callable[[list[Path]], None], kinds: str = ""
    ) -> QFileDialog:
        near = self.target or next(iter(self._settings.recent), None)
        dialog = QFileDialog(self._parent, title, str(near.parent) if near else "", kinds)
        dialog.accepted.connect(lambda: then([Path(name) for name in dialog.selectedFiles()]))
        dialog.finished.connect(dialog.deleteLater)
        return dialog
