"""A trainer that logs when told to, and what it leaves."""

import os
import socket
from itertools import count
from pathlib import Path

BURSTS = """
    with rollscope.init(sys.argv[1], config={"seed": 1}, resume=True) as run:
        while line := input():
            for step in range(*map(int, line.split())):
                run.log({"y": float(step)}, step=step)
            print("logged")
        run.finish(timeout=60)
"""


def burst(trainer, first, stop):
    trainer.tell(f"{first} {stop}")
    assert trainer.line() == "logged"


def finish(trainer):
    trainer.tell()
    trainer.done()


def journal(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("*.journal")}


# Apart for each of pytest's processes, and mostly for suites that run side by side.
_worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
_ports = count(10_000 + (os.getppid() + _worker) % 45 * 200)


def free_port():
    """Below the range that the system hands out, so it stays free while a receiver restarts."""
    while True:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port := next(_ports)))
            except OSError:
                continue
            return port
