"""What the app remembers between starts."""

import json
from pathlib import Path
from typing import Any

import msgspec
from PySide6.QtCore import QSettings

from rollscope_app import places
from rollscope_app.theme import NAMES

_MOST_RECENT = 10


class Settings:
    def __init__(self) -> None:
        self._store = QSettings(str(places.settings_file()), QSettings.Format.IniFormat)

    @property
    def theme(self) -> str:
        name = str(self._store.value("theme"))
        return name if name in NAMES else NAMES[0]

    @theme.setter
    def theme(self, name: str) -> None:
        self._set("theme", name)

    @property
    def geometry(self) -> str:
        return str(self._store.value("geometry", ""))

    @geometry.setter
    def geometry(self, encoded: str) -> None:
        self._set("geometry", encoded)

    @property
    def layout(self) -> dict[str, Any]:
        """As `View.layout` gave it when the last window closed."""
        try:
            return msgspec.json.decode(str(self._store.value("layout")), type=dict[str, Any])
        except (ValueError, RecursionError, msgspec.DecodeError):
            return {}

    @layout.setter
    def layout(self, layout: dict[str, Any]) -> None:
        self._set("layout", json.dumps(layout))

    @property
    def recent(self) -> list[Path]:
        found = self._store.value("recent") or []  # a list of one comes back as its item
        return [Path(str(path)) for path in (found if isinstance(found, list) else [found])]

    def remember(self, path: Path) -> None:
        paths = dict.fromkeys([path.absolute(), *self.recent])
        self._set("recent", [str(path) for path in paths][:_MOST_RECENT])

    def forget_recent(self) -> None:
        self._set("recent", [])

    def _set(self, name: str, value: object) -> None:
        self._store.setValue(name, value)
        self._store.sync()
