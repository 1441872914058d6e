"""Starting Qt, and giving it our look."""

import sys

from PySide6.QtGui import QColor, QFont, QIcon, QPalette, QPixmap
from PySide6.QtWidgets import QApplication

from rollscope_app.theme import Theme, resource

_FONTS = ["Inter", "SF Pro Text", "Segoe UI", "Noto Sans", "Liberation Sans", "DejaVu Sans"]


def application(offscreen: bool = False) -> QApplication:
    app = QApplication.instance()
    if not isinstance(app, QApplication):
        app = QApplication([sys.argv[0], *(["-platform", "offscreen"] if offscreen else [])])
    if app.windowIcon().isNull():
        app.setApplicationName("rollscope")
        app.setStyle("Fusion")
        app.setFont(QFont(_FONTS))
        icon = QPixmap()
        icon.loadFromData(resource("icons/rollscope.svg"))
        app.setWindowIcon(QIcon(icon))
    return app


def palette(theme: Theme) -> QPalette:
    """For what the style sheet does not reach: file dialogs, arrows, check marks."""
    made = QPalette(QColor(theme.card), QColor(theme.background))
    role = QPalette.ColorRole
    for roles, colour in (
        ((role.WindowText, role.Text, role.ButtonText, role.HighlightedText), theme.text),
        ((role.Base,), theme.card),
        ((role.AlternateBase,), theme.raised),
        ((role.PlaceholderText,), theme.muted),
        ((role.Highlight,), theme.selected),
    ):
        for one in roles:
            made.setColor(one, QColor(colour))
    return made
