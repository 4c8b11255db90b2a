"""How a tool call and its result look."""

from pathlib import Path

import msgspec
from msgspec import Struct
from rich.text import Text

from keepwarm.display import counted
from keepwarm.prompt.entries import Json
from keepwarm.tools.todo import TodoItem
from keepwarm.ui.diffs import Line, short_path
from keepwarm.ui.rows import ACCENT, clipped, hanging, plain

_SUBJECTS = ("command", "path", "url", "query", "ref", "name", "description", "task", "prompt", "code")
_INDENT = "  "


class Ends(Struct, frozen=True):
    """How many of an output's first and last lines are shown."""

    first: int = 0
    last: int = 0


class Abridged(Struct, frozen=True):
    rows: list[Text]
    is_whole: bool


def subject(name: str, arguments: Json, root: Path) -> str:
    """The argument that says most about a call."""
    if name in ("todo", "propose_plan", "apply_patch", "ask"):
        return ""
    if name == "search":
        return " ".join(str(arguments[key]) for key in ("pattern", "path", "glob") if arguments.get(key))
    key = next((key for key in _SUBJECTS if isinstance(arguments.get(key), str)), None)
    if key is None:
        return msgspec.json.encode(arguments).decode() if arguments else ""
    if key != "path":
        return str(arguments[key])
    path = short_path(Path(arguments[key]), root)
    lines = f":{arguments.get('start') or 1}-{arguments.get('end') or ''}"
    return path if lines == ":1-" else path + lines


def heading(mark: Text, name: str, about: str, width: int, aside: str = "") -> Text:
    """One row. The aside goes to its right end, if there is room."""
    first, more, _ = about.strip().partition("\n")
    shown = first[: width * 2]
    if more:
        shown += " …"
    row = Text.assemble(mark, " ", plain(name.replace("\n", " "), "bold"), " ", plain(shown))
    if not aside or width < 2 * len(aside) + 10:
        return clipped(row, width)
    row = clipped(row, width - len(aside) - 2)
    return row + plain(aside.rjust(width - row.cell_len), "dim")


def result(name: str, text: str, error: bool) -> list[Line]:
    lines = text.rstrip("\n").split("\n")
    if name == "todo" and not error:
        return _checklist(lines)
    if name == "!":
        return [Line(_last_frame(line)) for line in lines]
    if name in ("shell", "check"):
        return [Line(_last_frame(line), "dim") for line in lines]
    return [Line(line, "red" if error else "dim") for line in lines]


def _last_frame(line: str) -> str:
    """A terminal would show only what follows the last carriage return of a progress bar."""
    return line.rstrip("\r").rpartition("\r")[2]


def _checklist(written: list[str]) -> list[Line]:
    lines = []
    next_style = f"bold {ACCENT}"  # for the first open item, which is the one being worked on
    for line in written:
        item = TodoItem.of(line)
        if item is None:
            lines.append(Line(line))
        elif item.done:
            lines.append(Line(item.text, "dim", "✓ "))
        else:
            lines.append(Line(item.text, next_style, "☐ "))
            next_style = ""
    return lines


def in_full(lines: list[Line], width: int) -> list[Text]:
    rows = []
    for line in lines:
        rows += hanging(line.drawn(), width, Text(_INDENT) + plain(line.margin, line.style))
    return rows


def in_short(lines: list[Line], width: int, ends: Ends) -> Abridged:
    longest = width * 3

    def rows(some: list[Line]) -> list[Text]:
        return in_full([line.cut(longest) for line in some], width)

    def remark(what: str) -> Text:
        return clipped(plain(f"{_INDENT}… {what} (Ctrl-O shows all)", "dim"), width)

    hidden = len(lines) - ends.first - ends.last
    if hidden > 1:
        top = rows(lines[: ends.first])
        bottom = rows(lines[ends.first + hidden :])
        return Abridged([*top, remark(counted(hidden, "more line")), *bottom], is_whole=False)
    if any(len(line.text) > longest for line in lines):
        return Abridged([*rows(lines), remark("cut")], is_whole=False)
    return Abridged(rows(lines), is_whole=True)
