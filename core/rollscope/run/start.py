"""`rollscope.init`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rollscope.link.address import LinkError, socket_path
from rollscope.notices import Notices
from rollscope.run.claim import claim
from rollscope.run.config_copy import frozen_copy
from rollscope.run.run import Run
from rollscope.run.writers import Writer
from rollscope.stats.values import LONGEST_KEY, storable


def init(
    name: str = "run",
    *,
    config: Any = None,
    dir: str | os.PathLike[str] = "runs",
    id: str | int | None = None,
    resume: bool = False,
    url: str | None = None,
    writers: Iterable[Writer] = (),
    signals: bool = True,
) -> Run:
    """Start a run in a new folder under `dir`, and show it in the app whenever that is open.

    `config` is a Config, mapping, dataclass, argparse namespace or pydantic model. With `resume`,
    the run with this `id` goes on, or without one the only run with this `name`. `url` is the
    app's address, if not ROLLSCOPE_URL or the default. `signals=False` leaves SIGTERM alone.

    Raises TypeError for a `config` of another kind. A folder or address that cannot be used
    gives a warning, and training goes on.
    """
    config = None if config is None else frozen_copy(config)
    writers = list(writers)
    try:
        address = socket_path(url)
    except LinkError as error:
        address = None
        Notices().misuse("url", ValueError(f"{error}. The run is recorded, but not shown live"))
    name = storable(str(name))[:LONGEST_KEY] or "run"
    run_id = None if id is None else storable(str(id))[:LONGEST_KEY]
    parent = Path(dir).expanduser().absolute()
    return Run(claim(parent, name, run_id, resume), config, address, writers, signals)
