"""A demo trainer as a process of its own: `python -m rollscope.demo TRAINER DIR JSON`."""

import contextlib
import json
import sys
from pathlib import Path

from rollscope.demo.launch import config_class, train

if __name__ == "__main__":
    trainer, folder, settings = sys.argv[1:]
    with contextlib.suppress(KeyboardInterrupt, SystemExit):  # being told to stop is no failure
        train(trainer, Path(folder), config_class(trainer).from_dict(json.loads(settings)))
