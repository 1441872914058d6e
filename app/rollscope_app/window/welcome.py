"""What the empty window shows: how to get a run into it."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QPushButton, QWidget

from rollscope_app.widgets import Card, Code, Label, column, row

_SNIPPET = """\
import rollscope

with rollscope.init("my-run"{url}) as run:
    for step in range(1, 1001):
        run.log("episode/return", step**0.5)
        run.count("env_steps", 1)
        run.publish(step)"""


class Welcome(QWidget):
    """`url` is the address that a script has to name, if it has to."""

    def __init__(self, url: str | None) -> None:
        super().__init__()
        self.url = url
        self.code = Code(_SNIPPET.format(url=f", url={url!r}" if url else ""))
        self.code.setFixedHeight(160)
        self.demo_button = QPushButton()
        self.demo_button.setObjectName("primary")
        self.open_button = QPushButton("Open a folder of runs…")
        self.copy_button = QPushButton("Copy the lines")
        self.copy_button.clicked.connect(self._copy)
        icon = Label()
        icon.setPixmap(QApplication.windowIcon().pixmap(44, 44))
        card = Card()
        card.setFixedWidth(620)
        card.setLayout(
            column(
                row(icon, Label("Waiting for a run", "figure"), None, spacing=14),
                Label("Put these lines in your training script. Its plots appear here as it runs."),
                self.code,
                row(self.demo_button, self.open_button, None, self.copy_button),
                Label(
                    "You can also drop a run folder, a .rollscope file or a config file here.",
                    "muted",
                ),
                spacing=16,
                margins=(28, 26, 28, 24),
            )
        )
        layout = column(None, card, None, margins=(12, 12, 12, 12))
        layout.setAlignment(card, Qt.AlignmentFlag.AlignHCenter)
        self.setLayout(layout)
        self.show_starting(False)

    def show_starting(self, is_starting: bool) -> None:
        self.demo_button.setEnabled(not is_starting)
        self.demo_button.setText("Starting the demo…" if is_starting else "Start the demo")

    def _copy(self) -> None:
        QApplication.clipboard().setText(self.code.toPlainText() + "\n")
        self.copy_button.setText("Copied")
