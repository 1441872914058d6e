"""`rollscope export`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rollscope.errors import reason
from rollscope_app.cli.app import importing_qt
from rollscope_app.cli.terminal import PATH, Failure, open_paths, progress_bar, step_option, warn

if TYPE_CHECKING:
    from rollscope.session.session import Session

_SUFFIXES = (".rollscope", ".csv", ".png")


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", required=True, type=PATH, help=f"Ends in {', '.join(_SUFFIXES)}.")
@step_option
def export(paths: tuple[Path, ...], output: Path, step: str | None) -> None:
    """Write runs as a session file, a table or a picture."""
    if output.suffix.lower() not in _SUFFIXES:
        raise Failure(f"cannot tell what to write to {output}: end it in {', '.join(_SUFFIXES)}")
    session, failures = open_paths(paths, step)
    if failures and any(output.exists() and output.resolve() == p.resolve() for p in paths):
        raise Failure("\n".join([*failures, f"{output} is an input too, so it was left as it is"]))
    write(session, output)
    for problem in session.problems:
        warn(problem)
    if failures:
        raise Failure("\n".join([*failures, f"{output} holds the rest"]))


def write(session: "Session", output: Path) -> None:
    try:
        if output.suffix.lower() == ".png":
            _draw(session, output)
            return
        with progress_bar(f"Writing {output}") as progress:
            if output.suffix.lower() == ".csv":
                from rollscope.session.csv_export import write_csv

                write_csv(output, session.runs, progress)
            else:
                session.write(output, progress)
    except OSError as error:
        raise Failure(f"cannot write {output}: {reason(error)}") from error


def _draw(session: "Session", output: Path) -> None:
    with importing_qt():
        from rollscope_app.application import application
        from rollscope_app.plots.figure import save_figure
        from rollscope_app.view import View

    application(offscreen=True)
    view = View(theme_name="light")
    view.restore(session.layout)
    save_figure(output, session, view)
