"""`key=value` texts from a command line."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from rollscope.config._errors import ConfigError, Fault, KeyPath
from rollscope.config._merging import nested, with_text_as_written
from rollscope.config._plain import split_key
from rollscope.config._typed import read_value

T = TypeVar("T")


def read_overrides(overrides: Iterable[str], data: Any) -> list[tuple[KeyPath, Any, str]]:
    """The path, value and value's text of each override of `data`. Raises ConfigError."""
    found, faults = [], []
    for override in [overrides] if isinstance(overrides, str) else overrides:
        key, equals, text = (part.strip() for part in override.partition("="))
        key = key.removeprefix("--")
        if not equals or "" in key.split("."):
            faults.append(Fault((), f'"{override}" is not key=value, as in lr=3e-4'))
            continue
        path = split_key(key, data)
        try:
            found.append((path, read_value(text), text))
        except ConfigError as error:
            faults += error.under(*path)
    if faults:
        raise ConfigError(*faults)
    return found


def apply_overrides(
    update: Callable[[dict[Any, Any]], T], data: Any, overrides: Iterable[str]
) -> T:
    """Call `update` with the overrides of `data` as one nested mapping, for `merged`."""
    found = read_overrides(overrides, data)
    texts = {path: text for path, _, text in found}
    changes = nested((path, value) for path, value, _ in found)
    return with_text_as_written(update, changes, texts.get)
