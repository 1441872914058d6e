"""Sensors for the tests. Every worker imports this, so it imports little."""

import math
import os
import time
from collections import Counter
from pathlib import Path

AGENTS = list("abcde")


class Odometer:
    metres, last = 0.0, None

    def step(self, scene):
        position = scene.frame["positions"][AGENTS.index(scene.agent)]  # a view, on purpose
        if self.last is not None:
            self.metres += math.dist(position, self.last)
        self.last = position
        return self.metres


class Watcher:
    """Done once the actor of interest has appeared and left."""

    has_seen = done = False

    def step(self, scene):
        self.has_seen |= scene.frame["present"]
        self.done = self.has_seen and not scene.frame["present"]


class Noise:
    def __init__(self, rng):
        self.rng, self.history = rng, []

    def step(self, scene):
        self.history.append(self.rng.random() + scene.readings["odometer"])
        return self.history


class Ticks:
    def __init__(self, phase="worker"):
        self.phase, self.ticks = phase, 0

    def step(self, scene):
        self.ticks += 1
        if (scene.agent, self.phase) in scene.frame.get("fail", ()):
            raise Awkward("lens", "cracked")
        return self.ticks


class Awkward(Exception):
    """It does not survive pickling."""

    def __init__(self, part, state):
        super().__init__(f"{part} {state}")


class Where:
    def step(self, scene):
        return os.getpid()


class Echo:
    def step(self, scene):
        return scene.constants.text


class Tracked:
    """Counts how often it is pickled here, and notes in a file each process that unpickles it."""

    def __init__(self, log, text=""):
        self.log, self.text = log, text

    def __reduce__(self):
        packed[self.log.name] += 1
        return _arrived, (self.log, self.text)


packed = Counter()


def _arrived(log, text):
    with log.open("a") as file:
        print(os.getpid(), file=file)
    return Tracked(log, text)


class Saboteur:
    """Signals its own worker in mid-step, while the frame names a file that it can delete."""

    def step(self, scene):
        if fuse := scene.frame.get("fuse"):
            try:
                Path(fuse).unlink()
            except FileNotFoundError:
                return
        if number := scene.frame.get("signal"):
            os.kill(os.getpid(), number)
            time.sleep(600)
