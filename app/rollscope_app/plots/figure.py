"""The plots as a picture, with a legend."""

from pathlib import Path

from PySide6.QtWidgets import QGridLayout

from rollscope.errors import LoadError
from rollscope.files import replacing
from rollscope.session.session import Session
from rollscope_app.application import palette
from rollscope_app.plots.card import PlotCard
from rollscope_app.plots.choice import plotted_keys
from rollscope_app.plots.curves import Curves
from rollscope_app.plots.grid import event_markers
from rollscope_app.ranked import RankedKeys
from rollscope_app.view import View
from rollscope_app.widgets import Label, ShortLabel, column, holder, row

_CARD_SIZE = (520, 320)


def save_figure(path: Path, session: Session, view: View) -> None:
    """Write a PNG of the plots that `view` shows. Raises OSError or LoadError."""
    runs = view.shown_runs(session)
    keys = plotted_keys(RankedKeys().of(runs), view)
    if not keys:
        raise LoadError("there is nothing to draw: no run has published a point")
    columns = 2 if len(keys) == 4 else min(len(keys), 3)
    legend, grid = QGridLayout(), QGridLayout()
    for index, run in enumerate(runs):
        swatch = Label("■")
        swatch.setStyleSheet(f"color: {view.colour(run)}")
        legend.addLayout(row(swatch, ShortLabel(run.name), None), *divmod(index, 2 * columns))
    cards = [PlotCard(key, view) for key in keys]
    for index, card in enumerate(cards):
        card.setFixedSize(*_CARD_SIZE)
        card.close_button.hide()
        grid.addWidget(card, *divmod(index, columns))
    page = holder(column(legend, grid, spacing=10, margins=(12, 12, 12, 12)), "page")
    page.setPalette(palette(view.theme))
    page.setStyleSheet(view.theme.stylesheet())
    page.setFixedWidth(columns * (_CARD_SIZE[0] + 10) + 14)
    curves = Curves(on_ready=None)
    try:
        for card in cards:
            card.refresh(runs, curves, event_markers(runs, view))
        with replacing(path) as draft:
            if not page.grab().save(str(draft), "PNG"):
                raise OSError("the picture could not be written")
    finally:
        curves.shut_down()
        page.deleteLater()
