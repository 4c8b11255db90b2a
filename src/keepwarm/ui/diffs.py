"""A change to a file, as numbered and coloured lines."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct
from rich.text import Text

from keepwarm.sequences import common_ends
from keepwarm.ui.rows import plain

_CONTEXT = 3
_LONGEST_COMPARISON = 5_000  # lines; comparing more would hold the screen up, so they show as replaced
_STYLES = {"+": "green", "-": "red", " ": "dim"}


class Line(Struct, frozen=True):
    """One line of output. The margin is not repeated where it wraps."""

    text: str
    style: str = ""
    margin: str = ""

    def parts(self) -> tuple[Text, Text]:
        return plain(self.margin, self.style), plain(self.text, self.style)


def diff(before: str, after: str, first: int = 1) -> list[Line]:
    """`first` is the number of the line at which both texts begin."""
    old, new = _lines(before), _lines(after)
    digits = len(str(first + max(len(old), len(new))))
    lines = [
        Line(text, _STYLES[sign], f"{first + index:>{digits}} {sign} ") if sign else Line("⋮".rjust(digits), "dim")
        for sign, index, text in _compared(old, new)
    ]
    if before and after and before.endswith("\n") != after.endswith("\n"):
        lines.append(Line(f"The final line break is {'added' if after[-1] == chr(10) else 'removed'}.", "dim"))
    return lines


def tally(lines: list[Line]) -> str:
    return f"+{sum('+' in line.margin for line in lines)} -{sum('-' in line.margin for line in lines)}"


def short_path(path: Path, root: Path) -> str:
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _compared(old: list[str], new: list[str]) -> Iterator[tuple[str, int, str]]:
    from difflib import SequenceMatcher

    top, bottom = (max(same - _CONTEXT, 0) for same in common_ends(old, new))
    old, new = old[top : len(old) - bottom], new[top : len(new) - bottom]
    if max(len(old), len(new)) > _LONGEST_COMPARISON:
        yield from (("-", top + index, text) for index, text in enumerate(old))
        yield from (("+", top + index, text) for index, text in enumerate(new))
        return
    for number, group in enumerate(SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT)):
        if number:
            yield "", 0, ""
        for kind, old_start, old_end, new_start, new_end in group:
            if kind != "equal":
                yield from (("-", top + index, old[index]) for index in range(old_start, old_end))
            yield from ((" " if kind == "equal" else "+", top + i, new[i]) for i in range(new_start, new_end))
