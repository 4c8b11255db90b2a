"""Finding where a patch's hunks belong in a file, and making them. No I/O.

The rules:
1. A hunk belongs at its first match below its anchors and below the hunk before it. One that is out of order may
   match above, if it does so once.
2. A first hunk with no anchor must match once, unless the same hunk follows for each further match.
3. Lines match exactly, or else but for white space at their ends. Kept lines stay as the file has them.
4. A hunk that only adds lines goes below its anchor, or without one at the end of the file.
5. An anchor is a line, or else the start of one, or else a part of one. A part that several lines have, such as a
   function's name, does not tell places apart, so the hunk must then match once.
"""

from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Splice
from keepwarm.sequences import common_ends
from keepwarm.workspace import edits, replacements
from keepwarm.workspace.nearest import describe_nearest
from keepwarm.workspace.patches import Hunk
from keepwarm.workspace.replacements import Replaced, Replacement
from keepwarm.workspace.text import TextFile, clip


class _Placed(Struct, frozen=True):
    """The file's lines from index `start` up to `stop` become `new`."""

    start: int
    stop: int
    new: list[str]


def apply(file: TextFile, name: str, hunks: Sequence[Hunk]) -> Replaced:
    placed = []
    below = 0
    for index, hunk in enumerate(hunks):
        start = _locate(file, name, hunks, index, below)
        whole = _placed(file.lines, hunk, start)
        changed = _without_context(file.lines, whole)
        below = changed.stop
        if changed.new or changed.start < changed.stop:
            placed.append(whole if file.is_notebook else changed)  # a notebook's text is looked for again
    if not placed:
        return Replaced(file, [])
    if not file.lines:
        lines = [line for one in placed for line in one.new]
        return Replaced(edits.rewrite(file, name, _text(lines)), [Splice(1, 0, tuple(lines))])
    offsets = [0, *accumulate(len(line) + 1 for line in file.lines)]
    joined = _with_a_neighbour(file.lines, placed)
    replaced = replacements.apply(file, name, [_replacement(file, offsets, one) for one in joined])
    in_the_patch = {line for hunk in hunks for line in hunk.new}
    if all(line in in_the_patch for one in joined for line in one.new):
        return replaced
    # A neighbour has joined the new lines, and the call does not show it.
    return Replaced(replaced.after, [replace(splice, known=False) for splice in replaced.splices])


def _locate(file: TextFile, name: str, hunks: Sequence[Hunk], index: int, below: int) -> int:
    hunk = hunks[index]
    which = f"Hunk {index + 1} of {name}"
    anchor = None
    for text in hunk.anchors:
        found = _lines_like(file.lines, text) or _lines_holding(file.lines, text, hunk, which)
        # Hunks may share an anchor, so the nearest one above will do if there is none below.
        top = below if anchor is None else anchor + 1
        anchor = next((line for line in found if line >= top), found[-1])
    if not hunk.old:
        return len(file.lines) if anchor is None or hunk.at_end else anchor + 1
    everywhere = _matches(file.lines, hunk.old)
    if not everywhere:
        nearest = describe_nearest(file.text, "\n".join(hunk.old))
        raise ToolError(f"{which} does not match the file. {nearest}")
    if hunk.at_end:
        if everywhere[-1] + len(hunk.old) < len(file.lines):
            raise ToolError(f"{which} is marked End of File, but its lines are at line {everywhere[-1] + 1}.")
        return everywhere[-1]
    following = [start for start in everywhere if start >= (below if anchor is None else anchor)]
    if anchor is not None and not following:
        raise ToolError(f"{which} matches only above its @@ line, which is line {anchor + 1}.")
    alike = sum(other.old == hunk.old for other in hunks)
    is_placed = anchor is not None or index > 0 or alike >= len(everywhere)
    if following and is_placed:
        return following[0]
    if len(everywhere) > 1:
        numbers = ", ".join(str(start + 1) for start in everywhere[:20])
        raise ToolError(
            f"{which} matches {len(everywhere)} places (lines {numbers}). "
            "Give more of the lines around it, or after @@ a line above it."
        )
    return everywhere[0]


def _lines_like(lines: Sequence[str], text: str) -> list[int]:
    equal = [index for index, line in enumerate(lines) if line.strip() == text]
    return equal or [index for index, line in enumerate(lines) if line.strip().startswith(text)]


def _lines_holding(lines: Sequence[str], text: str, hunk: Hunk, which: str) -> list[int]:
    found = [index for index, line in enumerate(lines) if text in line]
    has = f"{which} has the @@ line {clip(text, 100)!r}"
    if not found:
        raise ToolError(f"{has}, which is not in the file.")
    if len(found) > 1 and (not hunk.old or len(_matches(lines, hunk.old)) > 1):
        numbers = ", ".join(str(index + 1) for index in found[:20])
        raise ToolError(f"{has}, which is a part of {len(found)} lines ({numbers}). Give one of them whole.")
    return found[:1]


def _matches(lines: Sequence[str], old: Sequence[str]) -> list[int]:
    exact = _starts(lines, old)
    return exact or _starts([line.rstrip() for line in lines], [line.rstrip() for line in old])


def _starts(lines: Sequence[str], old: Sequence[str]) -> list[int]:
    """Searched as text, which takes time in proportion to the file however its lines repeat."""
    text, wanted = "\n" + _text(lines), "\n" + _text(old)
    starts = []
    index = counted = 0
    position = text.find(wanted)
    while position >= 0:
        index += text.count("\n", counted, position)
        counted = position
        starts.append(index)
        position = text.find(wanted, position + 1)
    return starts


def _placed(lines: Sequence[str], hunk: Hunk, start: int) -> _Placed:
    new = []
    index = start
    for line in hunk.lines:
        if line.sign == "+":
            new.append(line.text)
            continue
        if line.sign == " ":
            new.append(lines[index])
        index += 1
    return _Placed(start, index, new)


def _without_context(lines: Sequence[str], one: _Placed) -> _Placed:
    top, bottom = common_ends(lines[one.start : one.stop], one.new)
    new = one.new[top : len(one.new) - bottom]
    return _Placed(one.start + top, one.stop - bottom, new)


def _with_a_neighbour(lines: Sequence[str], placed: list[_Placed]) -> list[_Placed]:
    """A replacement needs old text, so lines that are only added take one of the file's with them."""
    joined: list[_Placed] = []
    for one in sorted(placed, key=lambda one: (one.start, one.stop)):
        if joined and 0 <= one.start - joined[-1].stop <= 1:  # too close for each to have a neighbour of its own
            last = joined.pop()
            between = lines[last.stop : one.start]
            joined.append(_Placed(last.start, one.stop, [*last.new, *between, *one.new]))
        else:
            joined.append(one)
    for index, one in enumerate(joined):
        if one.stop == 0:
            joined[index] = _Placed(0, 1, [*one.new, lines[0]])
        elif one.start == one.stop:
            above = one.start - 1
            joined[index] = _Placed(above, one.stop, [lines[above], *one.new])
    return joined


def _replacement(file: TextFile, offsets: list[int], one: _Placed) -> Replacement:
    old = _text(file.lines[one.start : one.stop])
    new = _text(one.new)
    if one.stop == len(file.lines) and not file.final_newline:
        old, new = old.removesuffix("\n"), new.removesuffix("\n")
    return Replacement(old, new, at=offsets[one.start])


def _text(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
