"""A change to a file, as numbered and coloured lines."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from rich.text import Text

from keepwarm.sequences import compare, hunks
from keepwarm.ui.rows import plain

_CONTEXT = 3
_STYLES = {"+": "green", "-": "red", " ": "dim"}


class Line(Struct, frozen=True):
    """One line of output. The margin is not repeated where it wraps."""

    text: str
    style: str = ""
    margin: str = ""
    coloured: Text | None = None  # the same text, in a command's own colours

    def drawn(self) -> Text:
        return self.coloured or plain(self.text, self.style)

    def cut(self, longest: int) -> "Line":
        if len(self.text) <= longest:
            return self
        coloured = self.coloured[:longest] + "…" if self.coloured else None
        return Line(f"{self.text[:longest]}…", self.style, self.margin, coloured)


def diff(before: str, after: str, first: int = 1) -> list[Line]:
    """`first` is the number of the line at which both texts begin."""
    old, new = _lines(before), _lines(after)
    digits = len(str(first + max(len(old), len(new))))

    def signed(sign: str, texts: list[str], indexes: range) -> Iterator[Line]:
        for index in indexes:
            yield Line(texts[index], _STYLES[sign], f"{first + index:>{digits}} {sign} ")

    lines: list[Line] = []
    for hunk in hunks(compare(old, new), _CONTEXT):
        if lines:
            lines.append(Line("⋮".rjust(digits), "dim"))
        for run in hunk:
            if run.same:
                lines += signed(" ", new, run.new)
            else:
                lines += signed("-", old, run.old)
                lines += signed("+", new, run.new)
    if before and after and before.endswith("\n") != after.endswith("\n"):
        change = "added" if after.endswith("\n") else "removed"
        lines.append(Line(f"The final line break is {change}.", "dim"))
    return lines


def tally(lines: list[Line]) -> str:
    added = sum("+" in line.margin for line in lines)
    removed = sum("-" in line.margin for line in lines)
    return f"+{added} -{removed}"


def short_path(path: Path, root: Path) -> str:
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []
