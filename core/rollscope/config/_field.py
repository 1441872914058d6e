"""What a field says about itself besides its type: help, range, group, live, other names."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field, WithJsonSchema

from rollscope.config._plain import ABSENT
from rollscope.config._scalars import is_number, spell_number

_BOUNDS = {
    "minimum": (operator.ge, "must be {} or more"),
    "exclusiveMinimum": (operator.gt, "must be more than {}"),
    "maximum": (operator.le, "must be {} or less"),
    "exclusiveMaximum": (operator.lt, "must be less than {}"),
}


def field(
    default: Any = ...,
    *,
    help: str | None = None,
    ge: float | None = None,
    gt: float | None = None,
    le: float | None = None,
    lt: float | None = None,
    group: str | None = None,
    live: bool | None = None,
    aliases: Sequence[str] = (),
) -> Any:
    """Declare a field of a Config. Without a default it is required.

    A mutable default is copied for each config. The bounds apply to a number, to each number
    of a list, and to each value of a schedule. `live` allows a change while a run goes on.
    `aliases` are other names, such as former ones. A subclass that declares a field again
    inherits whatever it leaves out here.
    """
    marks: dict[str, Any] = dict(zip(_BOUNDS, (ge, gt, le, lt), strict=True))
    names = [aliases] if isinstance(aliases, str) else list(aliases)
    marks |= {"x-group": group, "x-live": live, "x-aliases": names or None}
    given = {key: mark for key, mark in marks.items() if mark is not None}
    return Field(default, description=help, json_schema_extra=given)


Overrides = Annotated[dict[str, Any], WithJsonSchema({"type": "object", "x-overrides": True})]
"""The type of a mapping whose keys are fields of the whole config."""


@functools.cache
def marks_of(cls: type[BaseModel]) -> dict[str, dict[str, Any]]:
    """Each field's marks, as JSON schema keywords, with those that it inherits."""
    marks: dict[str, dict[str, Any]] = {name: {} for name in cls.model_fields}
    for base in reversed(cls.__mro__):
        if not issubclass(base, BaseModel) or base is BaseModel:
            continue
        for name, info in base.model_fields.items():
            if info.description:
                marks[name]["description"] = info.description
            if isinstance(info.validation_alias, str):
                marks[name]["x-aliases"] = [info.validation_alias]
            if isinstance(info.json_schema_extra, dict):
                marks[name] |= info.json_schema_extra
    return marks


@functools.cache
def names_of(cls: type[BaseModel]) -> dict[str, str]:
    """Every name that the class answers to, with the field that it means."""
    marks = marks_of(cls)
    aliases = {alias: name for name in marks for alias in marks[name].get("x-aliases", ())}
    return aliases | {name: name for name in marks}


def group_of(cls: type[BaseModel], name: str) -> str:
    return str(marks_of(cls)[name].get("x-group") or getattr(cls, "_default_group", "general"))


def default_of(cls: type[BaseModel], name: str) -> Any:
    """A fresh copy of a field's default, or ABSENT if it has none of its own."""
    info = cls.model_fields[name]
    if info.is_required() or getattr(info, "default_factory_takes_validated_data", False):
        return ABSENT
    return info.get_default(call_default_factory=True)


def range_fault(value: Any, marks: Mapping[str, Any]) -> str | None:
    """Why `value` lies outside the bounds in `marks`, or None."""
    bounds = {key: marks[key] for key in _BOUNDS if is_number(marks.get(key))}
    if isinstance(value, list | tuple) and bounds:
        # Of a schedule's [step, value] pairs, only the values are bounded.
        numbers = (v[1] if isinstance(v, list) and len(v) == 2 else v for v in value)
        return next(filter(None, (range_fault(number, bounds) for number in numbers)), None)
    if not is_number(value):
        return None
    for key, bound in bounds.items():
        within, message = _BOUNDS[key]
        if within(value, bound):
            continue
        if bounds.keys() == {"minimum", "maximum"}:
            return "must be from {} to {}".format(*map(spell_number, bounds.values()))
        return message.format(spell_number(bound))
    return None
