"""What a process of the soak did, written down without rollscope, so that a kill loses none."""

import os
import time
from pathlib import Path

STEPS_COUNTED = 10


def value(life, step):
    """Each point says which life logged it, and for which step."""
    return life * 10_000_000 + step + 0.25


class Witness:
    def __init__(self, path):
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def say(self, word, number=0):
        os.write(self._file, f"{word} {number} {time.monotonic()}\n".encode())


class Testimony:
    """A witness's file, read back."""

    def __init__(self, path):
        self._said = {}
        lines = Path(path).read_text().split("\n")[:-1] if Path(path).exists() else []
        for word, number, at in map(str.split, lines):
            self._said.setdefault(word, []).append((int(number), float(at)))

    def all(self, word):
        """Its numbers, each with the monotonic time."""
        return self._said.get(word, [])

    def last(self, word, default=None, before=float("inf")):
        return next((n for n, at in reversed(self.all(word)) if at < before), default)

    def time(self, word):
        return self.all(word)[0][1] if self.all(word) else None
