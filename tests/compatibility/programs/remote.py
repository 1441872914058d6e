"""`rollscope link`, `send` and the relay, over TCP on this host's loopback."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import rollscope

COMMAND = shutil.which("rollscope", path=Path(sys.executable).parent)


def output(*arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "ROLLSCOPE_URL"} | variables
    return subprocess.check_output([COMMAND, *arguments], env=environment, text=True)


def recording(stack, folder, *options, **variables):
    process = subprocess.Popen([COMMAND, "record", folder, *options], env=os.environ | variables)
    stack.enter_context(process)
    stack.callback(process.terminate)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def finished_in(folder):
    try:
        runs = rollscope.load(folder).runs
    except rollscope.LoadError:
        return {}
    return {run.name: run["loss"].value.tolist() for run in runs if run.state == "finished"}


def train(name, **options):
    with rollscope.init(name, **options) as run:
        run.log({"loss": 0.5}, step=1)
        if options:
            wait_until(lambda: list(Path().glob(f"*-copies/{name}*/*.journal")))
            run.finish(timeout=60)
    return run.path


with ExitStack() as stack:
    probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
    laptop, login = (f"tcp://127.0.0.1:{probe.getsockname()[1]}" for probe in probes)
other = f"ipc://{Path.home()}/other"

assert re.search(r"^ssh .*me@server", output("link", "me@server"), re.M)
keyed = re.search(r"ROLLSCOPE_URL=(tcp://\S+@\S+)", output("link", "--listen", laptop))[1]

with ExitStack() as stack:
    recording(stack, "laptop-copies", "--listen", laptop)
    recording(stack, "login-copies", "--listen", login, ROLLSCOPE_RELAY=keyed)
    recording(stack, "other-copies", "--listen", other, "--relay", laptop)
    train("direct", url=keyed)
    train("relayed", url=login)
    train("local", url=other)
    expected = {name: [0.5] for name in ("direct", "relayed", "local")}
    wait_until(lambda: finished_in("laptop-copies") == expected)

    output("send", train("unheard"), "--url", login)
    assert finished_in("login-copies") == {"relayed": [0.5], "unheard": [0.5]}
    train("late")
    # A URL that holds the key needs no key file.
    output("send", "runs", ROLLSCOPE_URL=keyed, HOME=str(Path.cwd()))
    wait_until(lambda: finished_in("laptop-copies") == expected | {"unheard": [0.5], "late": [0.5]})
