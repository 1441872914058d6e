"""Starting trainers and a receiver, and doing them harm at random."""

import contextlib
import json
import os
import random
import socket
import time
from collections import Counter
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGTERM, SIGUSR1

from tests.soak.processes import Life, Program

PATIENCE = 60.0  # for what should take a moment
_ROOT = Path(__file__).parents[2]


class Chaos:
    """The seed fixes the choices, but not how the processes' work falls between them."""

    def __init__(self, seed, folder):
        self.folder = folder
        self.lives, self.receivers = [], []
        self.blows = Counter()
        self.faults = []
        self._rng = rng = random.Random(seed)
        self.names = [f"t{number}" for number in range(rng.choice([2, 2, 3]))]
        self.url = rng.choice([f"ipc://{folder}/link", f"tcp://127.0.0.1:{_free_port()}"])
        self._restart_at = {}
        for name in ("logs", "witness", "home", "runs", "copies"):
            (folder / name).mkdir()
        own = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "ROLLSCOPE_"))}
        self._environment = own | {
            "HOME": str(folder / "home"),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(_ROOT), own.get("PYTHONPATH")])),
            "ROLLSCOPE_URL": self.url,
            "ROLLSCOPE_WORKER_URL": "tcp://127.0.0.1:0",
            "ROLLSCOPE_SAMPLE_SECONDS": "0.5",
        }

    def rage(self, seconds):
        end, due = time.monotonic() + seconds, time.monotonic() + 1
        while (now := time.monotonic()) < end:
            self._tend(now)
            self._restart(now)
            if now >= due:
                self._rng.choice([self._hit_trainer] * 2 + [self._hit_worker, self._hit_receiver])()
                due = now + self._rng.expovariate(1 / 0.3)
            time.sleep(0.01)

    def calm_down(self):
        """Let those that live finish, with a receiver that listens. Returns the runs' names."""
        for victim in self._victims():
            victim.wake()
        if not self.receivers[-1].is_alive or self._was_told_to_end(self.receivers[-1]):
            self._await(lambda: not self.receivers[-1].is_alive, "the receiver to end")
            self._start_receiver()
        self._await(lambda: "Listening at" in self.receivers[-1].output, "the receiver to listen")
        asked = []
        for life in [life for life in self.lives if life.is_alive]:
            self._await(lambda x=life: x.testimony().time("listening") or not x.is_alive, "a start")
            life.send(SIGUSR1)
            asked.append(life)
        self._await(lambda: all(life.code is not None for life in self.lives), "trainers to end")
        return {life.name for life in asked if life.testimony().time("finished")}

    def send_the_rest(self):
        sender = self._command("send", "send", "runs")
        try:
            self._await(lambda: not sender.is_alive, "`send` to end")
        finally:
            sender.bury()
        # A first life that is killed at once may leave a folder with no run, which `send` names.
        if sender.code and "holds no run" not in sender.output:
            self.faults.append(f"`send` ended with code {sender.code}: {sender.output}")
        self.receivers[-1].send(SIGTERM)
        self._await(lambda: not self.receivers[-1].is_alive, "the receiver to end")

    def close(self):
        for program in self.lives + self.receivers:
            program.bury()

    def _victims(self):
        living = [program for program in self.lives + self.receivers if program.code is None]
        return living + [w for life in living for w in getattr(life, "workers", {}).values()]

    def _tend(self, now):
        for victim in self._victims():
            victim.wake(now)
            if isinstance(victim, Program) and not victim.is_alive:
                victim.bury()
            elif isinstance(victim, Program) and (told := self._was_told_to_end(victim)):
                # Python drops a KeyboardInterrupt that lands in a destructor or a fork's hook.
                if "Exception ignored" in victim.output and now > told + 2:
                    victim.send(SIGKILL)
                elif victim.awake(told, now) > PATIENCE / 2:
                    self.faults.append(f"{victim.label} did not end when it was told to")
                    victim.send(SIGKILL)

    def _await(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited in vain for {what}")
            self._tend(time.monotonic())
            time.sleep(0.01)

    def _was_told_to_end(self, victim):
        return min((victim.signals[s] for s in _ENDINGS if s in victim.signals), default=None)

    def _restart(self, now):
        for name in (*self.names, "receiver"):
            own = [p for p in self.lives + self.receivers if p.label.startswith(name)]
            if all(program.code is not None for program in own):
                pause = self._rng.choice([0, 0, 0.3, 1.5]) if own else self._rng.random() / 2
                if now >= self._restart_at.setdefault(name, now + pause):
                    del self._restart_at[name]
                    self._start_receiver() if name == "receiver" else self._start_trainer(name, own)

    def _start_receiver(self):
        self.receivers.append(self._command(f"receiver-{len(self.receivers)}", "record", "copies"))

    def _command(self, label, *arguments):
        return Program(label, ["-m", "rollscope_app", *arguments], self.folder, self._environment)

    def _start_trainer(self, name, earlier):
        rng = self._rng
        reached = [s for life in earlier if (s := life.testimony().last("published"))]
        first = max(reached[-1] + 1 - rng.choice([0, 0, 1, 40, 400]), 1) if reached else 1
        is_doubled = len(reached) > 1 and rng.random() < 0.25  # as a scheduler's slip would
        self.blows.update(["double start"] * is_doubled)
        for _ in range(1 + is_doubled):
            plan = {
                "name": name,
                "life": len(self.lives) + 1,
                "first": first,
                "seed": rng.getrandbits(32),
                "on_sigterm": rng.choice(["default", "default", "exit", "wind down"]),
                "workers": rng.choice([1, 2]),
                "method": rng.choice(["fork", "fork", "fork", "spawn"]),
            }
            arguments = ["-m", "tests.soak.trainer", json.dumps(plan)]
            self.lives.append(Life(plan, arguments, self.folder, self._environment))

    def _hit_trainer(self):
        living = [life for life in self.lives if life.is_alive]
        if self._rng.random() < 0.9:  # else one that is still starting may be hit too
            living = [life for life in living if life.testimony().time("published")]
        self._hit("trainer", living)

    def _hit_worker(self):
        living = [life for life in self.lives if life.is_alive]
        self._hit("worker", [worker for life in living for worker in life.living_workers()])

    def _hit_receiver(self):
        living = [receiver for receiver in self.receivers if receiver.is_alive]
        if self._rng.random() < 0.8:
            living = [receiver for receiver in living if "Recording" in receiver.output]
        self._hit("receiver", living)

    def _hit(self, kind, victims):
        if not victims:
            return
        victim = self._rng.choice(victims)
        blow = self._rng.choice([SIGKILL, SIGTERM, SIGINT, None, None])
        if blow is None:
            victim.suspend(self._rng.choice([0.05, 0.5, 2.5]))
        elif blow != SIGKILL and self._was_told_to_end(victim):
            return
        elif kind == "trainer" and self._rng.random() < 0.3:
            victim.send_to_group(blow)  # as a terminal or a scheduler does
        else:
            victim.send(blow)
        self.blows[f"{kind} {blow.name if blow else 'SIGSTOP'}"] += 1


_ENDINGS = (SIGKILL, SIGTERM, SIGINT)


def _free_port():
    """Below the range that the system hands out, so it stays free while the receiver restarts."""
    for port in range(20_000 + os.getpid() % 10_000, 32_000):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("no port is free")
