"""Each target takes Draws, works in the current folder, and raises only if it has found a fault."""

import importlib

# Its module, and how many inputs the test suite gives it.
TARGETS = {
    "framing": ("journals", 1_000),
    "records": ("journals", 150),
    "pictures": ("journals", 200),
    "sessions": ("sessions", 100),
    "footers": ("sessions", 200),
    "event_files": ("logs", 100),
    "tables": ("logs", 150),
    "json_lines": ("logs", 150),
    "formulas": ("typed", 1_000),
    "filters": ("typed", 1_000),
    "configs": ("typed", 200),
    "window": ("window", 3),
}
INPUT_BYTES = 3_000


def target(name):
    return getattr(importlib.import_module(f"tests.fuzz.{TARGETS[name][0]}"), name)
