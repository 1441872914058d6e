"""Anybody's text, in the form in which each part of Qt shows it as it is. It knows no Qt.

Qt reads markup in tooltips, mnemonics in menus and buttons, and a placeholder in window titles.
Everything here also bounds the length, so that no text can widen the window or stall a paint.
"""

import html
import re
import textwrap

from rollscope.text import one_line

_LONG_WORD = re.compile(r"[^\s/-]{61,}")  # Qt breaks a line only at these
_TIP_COLUMNS, _TIP_LINES = 100, 40


def short(text: str, most: int = 300) -> str:
    """One line, without its middle if it has more than `most` characters."""
    return _cut(one_line(_cut(text, most)), most)


def paragraph(text: str, most_lines: int = 16) -> str:
    """For a label that wraps."""
    lines = text.split("\n", most_lines)
    lines[most_lines:] = ["…"] * (len(lines) > most_lines)
    return "\n".join(_LONG_WORD.sub(lambda word: _cut(word[0], 60), short(a, 600)) for a in lines)


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is rich text, so say that it is, and escape it."""
    lines = [
        part
        for line in text.split("\n", _TIP_LINES)[:_TIP_LINES]
        for part in textwrap.wrap(short(line, 2_000), _TIP_COLUMNS, break_on_hyphens=False) or [""]
    ]
    escaped = html.escape("\n".join(lines[:_TIP_LINES]))
    return f"<p style='white-space:pre'>{escaped}</p>" if text else ""


def menu_text(text: str, most: int = 60) -> str:
    """For a menu or a button."""
    return short(text, most).replace("&", "&&")


def window_title(text: str) -> str:
    return short(text, 120).replace("[*]", "[*][*]")


def file_stem(text: str) -> str:
    """A name to propose for a file, which every system allows."""
    return re.sub(r"\W+", "-", text[:200]).strip("-")[:60] or "export"


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
