"""Reading a patch in the format that GPT models are trained on. No I/O.

    *** Begin Patch
    *** Update File: app.py
    *** Move to: main.py
    @@ def greet():
    -    print("hi")
    +    print("hello")
    *** Add File: notes.txt
    +The first line.
    *** Delete File: old.py
    *** End Patch

A hunk is one run of lines. It has no line numbers: its kept and removed lines place it, below its `@@` anchors.
"""

from typing import Literal

from msgspec import Struct, field

from keepwarm import regex
from keepwarm.errors import ToolError
from keepwarm.workspace.text import clip

MOST_FILES = 100
_BEGIN = "*** Begin Patch"
_END = "*** End Patch"
_END_OF_FILE = "*** End of File"
_MOVE = "*** Move to:"
_HEADING = regex.lazy(r"\*\*\* (Add|Update|Delete) File:(.*)")
_LINE_NUMBERS = regex.lazy(r"-\d+(,\d+)? \+\d+(,\d+)? @@.*")  # a habit from unified diffs

Action = Literal["Add", "Update", "Delete"]
_ACTIONS: dict[str, Action] = {"Add": "Add", "Update": "Update", "Delete": "Delete"}


class HunkLine(Struct, frozen=True):
    sign: str  # " " for a line that stays, "-" or "+"
    text: str


class Hunk(Struct):
    anchors: list[str] = field(default_factory=list)
    lines: list[HunkLine] = field(default_factory=list)
    at_end: bool = False

    @property
    def old(self) -> list[str]:
        return [line.text for line in self.lines if line.sign != "+"]

    @property
    def new(self) -> list[str]:
        return [line.text for line in self.lines if line.sign != "-"]


class FilePatch(Struct):
    """What a patch does to one file."""

    action: Action
    path: str
    move_to: str = ""
    hunks: list[Hunk] = field(default_factory=list)  # of an update
    content: str = ""  # of an added file


def parse(patch: str) -> list[FilePatch]:
    bodies: list[list[str]] = []
    sections: list[FilePatch] = []
    for line in _between_marks(patch):
        if heading := _HEADING.fullmatch(line):
            sections.append(FilePatch(_ACTIONS[heading[1]], heading[2].strip()))
            bodies.append([])
        elif bodies:
            bodies[-1].append(line)
        elif line.strip():
            raise _malformed(line, "is not `*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: PATH`")
    if not 0 < len(sections) <= MOST_FILES:
        raise ToolError(f"A patch names from 1 to {MOST_FILES} files, and this one names {len(sections)}.")
    for section, body in zip(sections, bodies, strict=True):
        _fill(section, body)
    return _merged(sections)


def _between_marks(patch: str) -> list[str]:
    lines = patch.replace("\r\n", "\n").strip().split("\n")
    if lines[0].strip() != _BEGIN:
        raise ToolError(f"A patch begins with the line `{_BEGIN}`, and then `*** Update File: PATH` or the like.")
    if lines[-1].strip() != _END:
        raise ToolError(f"The patch does not end with the line `{_END}`, so it may have been cut off.")
    return lines[1:-1]


def _fill(section: FilePatch, body: list[str]) -> None:
    while body and not body[-1]:
        body.pop()  # blank lines between files
    if section.action == "Update":
        if body and body[0].startswith(_MOVE):
            section.move_to = body.pop(0).removeprefix(_MOVE).strip()
        section.hunks = _hunks(body)
        changes_lines = any(hunk.old != hunk.new for hunk in section.hunks)
        if not (changes_lines or section.move_to):
            raise ToolError(f"The patch changes no line of {section.path}. Begin each changed line with - or +.")
    elif section.action == "Delete" and body:
        raise _malformed(body[0], "follows a Delete File, which takes no lines")
    else:
        for line in body:
            if line and not line.startswith("+"):
                raise _malformed(line, "is in an added file, and does not begin with +")
        section.content = "".join(f"{line[1:]}\n" for line in body)


def _hunks(body: list[str]) -> list[Hunk]:
    hunks = [Hunk()]
    for line in body:
        if line.startswith("@@"):
            if hunks[-1].lines:
                hunks.append(Hunk())
            anchor = line[2:].strip()
            if anchor and not _LINE_NUMBERS.fullmatch(anchor):
                hunks[-1].anchors.append(anchor)
        elif line.rstrip() == _END_OF_FILE:
            hunks[-1].at_end = True
        elif line[:1] in ("", " ", "-", "+"):
            hunks[-1].lines.append(HunkLine(line[:1] or " ", line[1:]))
        else:
            raise _malformed(line, "does not begin with a space, - or +")
    return [hunk for hunk in hunks if hunk.lines]


def _merged(sections: list[FilePatch]) -> list[FilePatch]:
    """Two updates of a file are one, and a file that is deleted and then added is replaced."""
    merged: list[FilePatch] = []
    for section in sections:
        earlier = next((one for one in merged if one.path == section.path), None)
        if earlier and earlier.action == "Delete" and section.action == "Add":
            merged[merged.index(earlier)] = section
        elif earlier and earlier.action == section.action == "Update" and not (earlier.move_to or section.move_to):
            earlier.hunks += section.hunks
        else:
            merged.append(section)
    return merged


def _malformed(line: str, fault: str) -> ToolError:
    return ToolError(f"The patch's line {clip(line, 100)!r} {fault}.")
