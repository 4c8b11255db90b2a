"""Text as rows of the screen. All foreign text enters through `plain`, so none is read as markup or as a control."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from keepwarm.display import safe

ACCENT = "yellow"  # only the terminal's own sixteen colours are used, so any theme suits
_CONSOLE = Console(width=80, height=25)  # wrapping asks for one, but is given its width


def plain(text: str, style: str = "") -> Text:
    made = Text(safe(text).expandtabs(4))
    made.stylize(style)
    return made


def hanging(text: Text, width: int, first: Text | str = "", rest: Text | str | None = None) -> list[Text]:
    """Wrap at words, with `first` before the first row and `rest`, or as many spaces, before the others."""
    indent = Text.assemble(first).cell_len
    rest = " " * indent if rest is None else rest
    rows = text.wrap(_CONSOLE, max(width - indent, 4), overflow="fold")
    for row in rows:
        row.rstrip()
    return [Text.assemble(rest if index else first, row) for index, row in enumerate(rows)]


def clipped(text: Text, width: int) -> Text:
    row = text[: width * 2]
    row.truncate(max(width, 1), overflow="ellipsis")
    return row


def one_line(text: str, most: int = 400) -> str:
    return " ".join(text[:most].split())


def table(headers: Sequence[Text | str], body: Iterable[Sequence[Text | str]], right: Sequence[int] = ()) -> Table:
    """Headers that are all empty are left out. `right` names the columns of figures."""
    headed = any(headers)
    made = Table(box=box.SIMPLE_HEAD, show_header=headed, show_edge=False, pad_edge=False, border_style="dim")
    made.collapse_padding = True
    for index, header in enumerate(headers):
        made.add_column(header, justify="right" if index in right else "left", overflow="fold")
    for cells in body:
        made.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in cells))
    return made
