"""`rollscope record`."""

import contextlib
import signal
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rollscope.errors import reason
from rollscope.text import one_line
from rollscope_app.cli.terminal import PATH, Failure, listen_option, warn

if TYPE_CHECKING:
    from rollscope.link.messages import Hello
    from rollscope.link.receiver import Replica


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@listen_option
def record(folder: Path, listen: str | None) -> None:
    """Copy each live run into DIR, until SIGINT or SIGTERM."""
    from rollscope.link import copies
    from rollscope.link.receiver import Receiver

    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise Failure(f"cannot record into {folder}: {reason(error)}") from error

    def attach(hello: "Hello") -> "Replica":
        copy = copies.copy_for(folder, hello)
        with contextlib.suppress(OSError):  # a closed terminal is no reason to stop recording
            click.echo(one_line(f"Recording {hello.name} in {copy.folder}"))
        return copy

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    receiver = Receiver(listen, attach, warn)
    with contextlib.closing(receiver), contextlib.suppress(KeyboardInterrupt):
        click.echo(one_line(f"Listening at {receiver.url}"))
        while True:
            time.sleep(3600)
