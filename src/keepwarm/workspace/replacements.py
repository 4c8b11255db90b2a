"""Several replacements in one file, all or nothing. No I/O.

Each `old` is looked for in the file as it was. If one is only there once an earlier replacement has been made, they
are made one after another instead, as some models mean them to be.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Splice
from keepwarm.workspace import documents, edits
from keepwarm.workspace.text import TextFile

MOST = 200  # in one call


class Replacement(Struct, frozen=True):
    old: str
    new: str
    every: bool = False
    at: int | None = None  # its position in the text as it was, where that is known already


class Replaced(Struct, frozen=True):
    after: TextFile
    splices: list[Splice]  # each counts the ones before it as made


class _Match(Struct, frozen=True, order=True):
    start: int
    end: int
    index: int  # of its replacement


def apply(file: TextFile, name: str, replacements: Sequence[Replacement]) -> Replaced:
    if len(replacements) > MOST:
        raise ToolError(f"Edit not applied: one call takes up to {MOST} edits. Send them in parts.")
    replacements = [
        Replacement(one.old.replace("\r\n", "\n"), one.new.replace("\r\n", "\n"), one.every, one.at)
        for one in replacements
    ]
    text = file.text
    placed = all(one.at is not None for one in replacements)
    all_there = len(replacements) > 1 and all(one.old and one.old in text for one in replacements)
    # A notebook's view has its outputs too, and a position in it means nothing in the bytes.
    if file.is_notebook or not (placed or all_there):
        return _in_turn(file, name, replacements)
    return _at_once(file, name, replacements, _matches(file, name, replacements))


def _in_turn(file: TextFile, name: str, replacements: Sequence[Replacement]) -> Replaced:
    splices: list[Splice] = []
    for index, one in enumerate(replacements):
        with _naming(index, replacements):
            edited = documents.replace(file, name, one.old, one.new, one.every)
        file = edited.after
        splices += _with_lines(edited)
    return Replaced(file, splices)


def _matches(file: TextFile, name: str, replacements: Sequence[Replacement]) -> list[_Match]:
    matches = []
    for index, one in enumerate(replacements):
        with _naming(index, replacements):
            starts = edits.locate(file, name, one.old, one.every) if one.at is None else [one.at]
        matches += [_Match(start, start + len(one.old), index) for start in starts]
    matches.sort()
    for earlier, later in pairwise(matches):
        if later.start < earlier.end:
            first, second = sorted((earlier.index + 1, later.index + 1))
            line = file.text.count("\n", 0, later.start) + 1
            raise ToolError(
                f"Edit not applied: edits {first} and {second} overlap, at line {line} of {name}. "
                "None of them was made. Join the two into one."
            )
    return matches


def _at_once(file: TextFile, name: str, replacements: Sequence[Replacement], matches: list[_Match]) -> Replaced:
    """From the top down, so that the line numbers of the splices are those of the finished file."""
    splices: list[Splice] = []
    growth = [0] * len(replacements)  # in characters, of each replacement that has been made
    for index in dict.fromkeys(match.index for match in matches):
        starts, shift = [], 0
        for match in matches:
            if match.index == index:
                starts.append(match.start + shift)
            shift += growth[match.index]
        one = replacements[index]
        with _naming(index, replacements):
            edited = edits.replace(file, name, one.old, one.new, one.every, starts)
        growth[index] = len(one.new) - len(one.old)
        file = edited.after
        splices += _with_lines(edited)
    return Replaced(file, splices)


def _with_lines(edited: edits.Edited) -> Iterator[Splice]:
    for one in edited.splices:
        lines = tuple(edited.after.lines[one.start - 1 : one.start - 1 + one.added])
        yield Splice(one.start, one.removed, lines, not one.whole_first, not one.whole_last, one.known)


@contextmanager
def _naming(index: int, replacements: Sequence[Replacement]) -> Iterator[None]:
    try:
        yield
    except ToolError as error:
        if len(replacements) == 1:
            raise
        raise ToolError(
            f"None of the {len(replacements)} edits was made, as number {index + 1} failed: {error}"
        ) from None
