"""How a tool call and its result look."""

from pathlib import Path

import msgspec
from rich.text import Text

from keepwarm.prompt.entries import Json
from keepwarm.ui.diffs import Line, short_path
from keepwarm.ui.rows import ACCENT, clipped, counted, hanging, plain

_SUBJECTS = ("command", "path", "url", "query", "ref", "name", "description", "task", "prompt", "code")
_INDENT = "  "


def subject(name: str, arguments: Json, root: Path) -> str:
    """The argument that says most about a call."""
    if name in ("todo", "propose_plan"):
        return ""
    if name == "search":
        return " ".join(str(arguments[key]) for key in ("pattern", "path", "glob") if arguments.get(key))
    key = next((key for key in _SUBJECTS if isinstance(arguments.get(key), str)), None)
    if key is None:
        return msgspec.json.encode(arguments).decode() if arguments else ""
    if key != "path":
        return str(arguments[key])
    lines = f":{arguments.get('start') or 1}-{arguments.get('end') or ''}"
    return short_path(Path(arguments[key]), root) + lines * (lines != ":1-")


def heading(mark: Text, name: str, about: str, width: int, aside: str = "") -> Text:
    """One row. The aside goes to its right end, if there is room."""
    first, more, _ = about.strip().partition("\n")
    row = Text.assemble(
        mark, " ", plain(name.replace("\n", " "), "bold"), " ", plain(first[: width * 2] + " …" * bool(more))
    )
    if not aside or width < 2 * len(aside) + 10:
        return clipped(row, width)
    row = clipped(row, width - len(aside) - 2)
    return row + plain(aside.rjust(width - row.cell_len), "dim")


def result(name: str, text: str, error: bool) -> list[Line]:
    lines = text.rstrip("\n").split("\n")
    if name == "todo" and not error:
        return _checklist(lines)
    is_command = name in ("shell", "!")
    style = "" if name == "!" else "red" if error and not is_command else "dim"
    # A terminal would show only what follows the last carriage return of a progress bar.
    return [Line(line.rstrip("\r").rpartition("\r")[2] if is_command else line, style) for line in lines]


def _checklist(lines: list[str]) -> list[Line]:
    present = next((index for index, line in enumerate(lines) if line.startswith("[ ] ")), None)
    return [
        Line(line[4:], "dim", "✓ ")
        if line.startswith("[x] ")
        else Line(line.removeprefix("[ ] "), f"bold {ACCENT}" * (index == present), "☐ " * line.startswith("[ ] "))
        for index, line in enumerate(lines)
    ]


def in_full(lines: list[Line], width: int) -> list[Text]:
    return [row for margin, text in map(Line.parts, lines) for row in hanging(text, width, Text(_INDENT) + margin)]


def in_short(lines: list[Line], width: int, head: int, tail: int = 0) -> tuple[list[Text], bool]:
    """The first and last lines, and whether anything is left out."""
    hidden = len(lines) - head - tail
    ends = (lines[:head], lines[len(lines) - tail :]) if hidden > 1 else (lines, [])
    longest = width * 3
    first, last = (
        in_full(
            [Line(line.text[:longest] + "…" * (len(line.text) > longest), line.style, line.margin) for line in end],
            width,
        )
        for end in ends
    )
    if hidden <= 1 and all(len(line.text) <= longest for line in lines):
        return first, False
    what = counted(hidden, "more line") if hidden > 1 else "cut"
    return [*first, clipped(plain(f"{_INDENT}… {what} (Ctrl-O shows all)", "dim"), width), *last], True
