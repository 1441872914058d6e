import os
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.sensors.checks import is_gone
from tests.waiting import wait_until


@pytest.fixture
def descendants(isolated, monkeypatch):
    """Lists the processes that this test has started, orphans too, and kills them afterwards.

    They are known by the test's own HOME or, where Ray has overwritten a worker's environment
    with its title, by the working folder.
    """
    root = str(Path(__file__).parents[2])
    monkeypatch.setenv(
        "PYTHONPATH", root, prepend=os.pathsep if "PYTHONPATH" in os.environ else None
    )
    home, folder = os.environ["HOME"], str(Path.cwd())

    def descendants():
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                is_ours = process.cwd() == folder or process.environ().get("HOME") == home
                if is_ours and process.pid != os.getpid() and not is_gone(process.pid):
                    found.append(process)
        return found

    def kill_all():
        left = descendants()
        for process in left:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return not left

    yield descendants
    wait_until(kill_all)
