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


_ports = count(12_000 + 200 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))


def free_port():
    """Below the range that the system hands out, so it stays free while a receiver restarts."""
    while True:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port := next(_ports)))
            except OSError:
                continue
            return port
