"""What a command such as `cd src && nl -ba a.py | sed -n 5,40p; echo ---; cat b.py` seems to print."""

import shlex
from itertools import groupby
from pathlib import Path

from msgspec import Struct

from keepwarm import regex
from keepwarm.workspace.text import TextFile

_HEAD_OR_TAIL = regex.lazy(r"(?P<end>head|tail)(?: (?:-n ?|--lines[= ]|-)(?P<count>[1-9]\d{0,8}))?")
_TAIL_FROM = regex.lazy(r"tail -n ?\+(?P<first>[1-9]\d{0,8})")
_SED = regex.lazy(r"sed -n (?:-e )?(?P<first>[1-9]\d{0,8})(?:,(?P<last>\d{1,9}|\$))? ?p;?")
_NUMBERING = ("cat -n", "nl -ba", "nl -b a")
_SEPARATORS = (";", "&&", "\n")
_USUAL_LINES = 10  # of head and tail
_LONGEST_COMMAND = 1_000


class Printed(Struct, frozen=True):
    """Some lines of a file."""

    path: Path
    cuts: tuple[slice, ...] = ()  # each takes from the lines that the one before it left
    numbered: bool = False

    def numbers(self, file: TextFile) -> range:
        numbers = range(1, len(file.lines) + 1)
        for cut in self.cuts:
            numbers = numbers[cut]
        return numbers

    def text(self, file: TextFile) -> str:
        numbers = self.numbers(file)
        rows = [f"{n:6}\t{file.lines[n - 1]}" if self.numbered else file.lines[n - 1] for n in numbers]
        ends_bare = len(file.lines) in numbers and not file.final_newline
        return "\n".join(rows) + ("" if ends_bare else "\n")


def printed_by(command: str, cwd: Path) -> list[Printed | str]:
    """Lines of files and echoed text, in order. Empty if the command does anything else."""
    parts: list[Printed | str] = []
    for words in _split(_words(command), _SEPARATORS):
        match words:
            case ["cd", folder]:
                cwd /= folder
            case ["echo", *echoed]:
                parts.append(" ".join(echoed) + "\n")
            case ["cat", *names] if len(names) > 1 and "|" not in names and not names[0].startswith("-"):
                parts += [Printed(cwd / name) for name in names]
            case _:
                printed = _pipeline(words, cwd)
                if printed is None:
                    return []
                parts.append(printed)
    return parts


def _words(command: str) -> list[str]:
    if len(command) > _LONGEST_COMMAND or "\0" in command:
        return []
    lexer = shlex.shlex(command, posix=True, punctuation_chars=";&|\n")
    lexer.whitespace = " \t"
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        return list(lexer)
    except ValueError:
        return []


def _split(words: list[str], separators: tuple[str, ...]) -> list[list[str]]:
    return [list(run) for is_separator, run in groupby(words, separators.__contains__) if not is_separator]


def _pipeline(words: list[str], cwd: Path) -> Printed | None:
    stages = _split(words, ("|",))
    if not stages:
        return None
    *opening, name = stages[0]
    program = " ".join(opening).removesuffix(" --")
    numbered = program in _NUMBERING
    cuts = []
    for stage in ["cat" if numbered else program, *map(" ".join, stages[1:])]:
        cut = _cut(stage)
        if cut is None:
            return None
        cuts.append(cut)
    return Printed(cwd / name, tuple(cuts), numbered)


def _cut(program: str) -> slice | None:
    """The lines of its input that a program prints."""
    if program == "cat":
        return slice(None)
    if found := _HEAD_OR_TAIL.fullmatch(program):
        count = int(found["count"] or _USUAL_LINES)
        return slice(count) if found["end"] == "head" else slice(-count, None)
    if found := _TAIL_FROM.fullmatch(program):
        return slice(int(found["first"]) - 1, None)
    if found := _SED.fullmatch(program):
        last = None if found["last"] == "$" else int(found["last"] or found["first"])
        return slice(int(found["first"]) - 1, last)
    return None
