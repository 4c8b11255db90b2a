"""Pieces of HTML. Whatever comes from a log goes through `text`."""

import re
from collections.abc import Iterable, Sequence
from html import escape

from msgspec import Struct

from keepwarm.display import safe


class Markup(str):
    """HTML that is ready, where a table would otherwise escape it."""


class TableRow(Struct, frozen=True):
    cells: Sequence[object]
    anchor: str = ""


def text(value: object) -> str:
    return value if isinstance(value, Markup) else escape(safe(str(value)))


def link(anchor: str, label: object) -> Markup:
    return Markup(f'<a href="#{anchor}">{text(label)}</a>')


def prose(sentence: str) -> str:
    """A sentence that the terminal shows too, with its `commands` set as code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", text(sentence))


def quiet(sentence: str) -> str:
    return f'<p class="quiet">{prose(sentence)}</p>'


def legend(meanings: dict[str, str]) -> str:
    """Keys are the classes that give the colours."""
    entries = "".join(f'<span><i class="{name}"></i>{meaning}</span>' for name, meaning in meanings.items())
    return f'<p class="legend">{entries}</p>'


def table(names: Sequence[str], rows: Iterable[TableRow], words: int) -> str:
    """The first `words` columns are text, and the rest figures. On a narrow screen each row becomes a block."""
    kinds = ["words" if column < words else "figure" for column in range(len(names))]
    body = []
    for row in rows:
        cells = zip(kinds, names, row.cells, strict=True)
        body.append(f'<tr id="{row.anchor}" tabindex="-1">' if row.anchor else "<tr>")
        body += [f'<td class="{kind}" data-name="{name}">{text(cell)}</td>' for kind, name, cell in cells]
        body.append("</tr>")
    if not body:
        return ""
    head = "".join(f'<th class="{kind}">{name}</th>' for kind, name in zip(kinds, names, strict=True))
    return f"<table><thead><tr>{head}</tr></thead><tbody>{''.join(body)}</tbody></table>"
