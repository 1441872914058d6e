"""Typed configs to and from files."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from pydantic import BaseModel

from rollscope.config._document import Document, Format, format_of
from rollscope.config._errors import ConfigError, KeyPath
from rollscope.config._field import default_of, names_of
from rollscope.config._merging import merged, nested, with_text_as_written
from rollscope.config._overrides import read_overrides
from rollscope.config._plain import fields_of, same, to_plain

if TYPE_CHECKING:
    from rollscope.config._config import Config

C = TypeVar("C", bound="Config")


class Source(NamedTuple):
    """The text that a config was loaded from, so that saving elsewhere keeps its comments."""

    text: str
    format: Format


def load(cls: type[C], path: str | os.PathLike[str], overrides: Iterable[str] = ()) -> C:
    return from_document(cls, Document.open(path), overrides)


def from_document(cls: type[C], document: Document, overrides: Iterable[str] = ()) -> C:
    """Raises ConfigError, whose faults carry the file and line, or name the command line."""
    data = document.data
    names = names_of(cls)
    in_file = {names[key]: key for key in data if key in names}
    defaults: dict[Any, Any] = {name: default_of(cls, name) for name in cls.model_fields}
    found = [
        ((in_file.get(names.get(str(path[0]), ""), path[0]), *path[1:]), value, text)
        for path, value, text in read_overrides(overrides, defaults | data)
    ]
    texts = {path: text for path, _, text in found}

    def written(path: KeyPath) -> str | None:
        return texts[path] if path in texts else document.written(path)

    def overridden(path: KeyPath) -> bool:
        return any(path[: len(key)] == key for key in texts)

    # An override may lead into a list that the file leaves at its default.
    lists = {p[0] for p in texts if len(p) > 1 and isinstance(defaults.get(p[0]), list | tuple)}
    data = data | {key: defaults[key] for key in lists if key not in data}
    faults = list(document.doubts)
    try:
        data = merged(data, nested((path, value) for path, value, _ in found))
        config = with_text_as_written(cls.from_dict, data, written)
    except ConfigError as error:
        faults += error.under()
    if faults:
        raise ConfigError(*document.located(faults, elsewhere=overridden))
    config._source = Source(document.text, document.format)
    return config


def save(config: Config, path: str | os.PathLike[str]) -> None:
    form = format_of(path)
    wanted = _without_unset(config) if form == "toml" else config.to_dict()
    document, before = _template(config, Path(path), form)
    if before is not None:
        data, now, then = document.data, config.to_dict(), before.to_dict()
        keys = {names_of(type(config))[key]: key for key in data}
        for name in now:
            if same(now[name], then[name]):
                continue
            if name in wanted:
                data[keys.get(name, name)] = wanted[name]
            else:
                data.pop(keys.get(name, name), None)
        wanted = data
    document.set((), wanted)
    document.save(path)


def _template(config: C, path: Path, form: Format) -> tuple[Document, C | None]:
    """The document to edit, with the config that it holds now."""
    source = config._source
    openers: list[Callable[[], Document]] = [lambda: Document.open(path)]
    if source is not None and source.format == form:
        openers.append(lambda: Document(source.text, form, name=str(path)))
    for opener in openers:
        try:
            document = opener()
            if document.data or document.text.strip():
                return document, from_document(type(config), document)
        except ConfigError:
            continue
    return Document("", form, name=str(path)), None


def _without_unset(value: Any) -> Any:
    """Plain data without the fields that are None by default too, since TOML has no null."""
    if isinstance(value, list | tuple):
        return [_without_unset(item) for item in value]
    fields = fields_of(value)
    if fields is None:
        return to_plain(value)
    declared = type(value).model_fields if isinstance(value, BaseModel) else {}
    return {
        key: _without_unset(item)
        for key, item in fields.items()
        if not (item is None and key in declared and declared[key].default is None)
    }
