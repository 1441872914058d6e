"""The soak's processes, and what has been done to each."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.soak.witness import Testimony


class Victim:
    def __init__(self, label, pid):
        self.label = label
        self._process = psutil.Process(pid)  # which never signals another with the same id
        self.signals = {}  # when each was first sent
        self.naps = []  # from when to when it was suspended
        self.wakes_at = None

    @property
    def is_alive(self):
        try:
            return self._process.is_running() and self._process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    def send(self, number):
        self.signals.setdefault(number, time.monotonic())
        with contextlib.suppress(psutil.NoSuchProcess):
            self._process.send_signal(number)

    def suspend(self, seconds):
        if self.wakes_at is None:
            self.naps.append([time.monotonic(), math.inf])
            self.wakes_at = time.monotonic() + seconds
            self.send(signal.SIGSTOP)

    def wake(self, now=math.inf):
        if self.wakes_at is not None and now >= self.wakes_at:
            self.send(signal.SIGCONT)
            self.naps[-1][1], self.wakes_at = time.monotonic(), None

    def awake(self, start, end):
        """The seconds in this stretch for which it could run."""
        return end - start - sum(max(min(b, end) - max(a, start), 0) for a, b in self.naps)


class Program(Victim):
    """A Python process of our own, at the head of a process group."""

    def __init__(self, label, arguments, folder, environment):
        self._log = Path(folder, "logs", label)
        with self._log.open("w") as log:
            self._popen = subprocess.Popen(
                [sys.executable, "-u", *arguments],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        super().__init__(label, self._popen.pid)
        self.code = self.ended_at = None

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def send_to_group(self, number):
        self.signals.setdefault(number, time.monotonic())
        if self.code is None:  # until it has been waited for, the id is its own
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._popen.pid, number)

    def bury(self):
        """End it if need be, and all that it has left behind."""
        if self.code is None:
            self.ended_at = time.monotonic()
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._popen.pid, signal.SIGKILL)
            self.code = self._popen.wait()


class Life(Program):
    def __init__(self, plan, arguments, folder, environment):
        self.name, self.number, self.first = plan["name"], plan["life"], plan["first"]
        self.on_sigterm = plan["on_sigterm"]
        self.workers = {}  # by number, those that have been seen
        self._final = {}
        self._witnesses = Path(folder, "witness")
        super().__init__(f"{self.name}-life-{self.number}", arguments, folder, environment)

    def testimony(self, worker=None):
        if self.code is None or worker not in self._final:
            suffix = "" if worker is None else f".{worker}"
            testimony = Testimony(self._witnesses / f"{self.number}{suffix}")
            if self.code is None:
                return testimony
            self._final[worker] = testimony
        return self._final[worker]

    def worker_numbers(self):
        return sorted(int(path.suffix[1:]) for path in self._witnesses.glob(f"{self.number}.*"))

    def living_workers(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            children = {child.pid for child in self._process.children()}
            for number in set(self.worker_numbers()) - set(self.workers):
                if (pid := self.testimony(number).last("began")) in children:
                    self.workers[number] = Victim(f"{self.label}'s worker {number}", pid)
        return [worker for worker in self.workers.values() if worker.is_alive]
