"""The text of a read: the lines that the model lacks, and a pointer for each run that it holds.

The rules:
1. Every line that was asked for is shown, pointed at, or named as left out for size.
2. A pointer stands for a run that the model has in one piece. A short run is sent again, and so is a part that would
   take many pointers: either is easier to read than to look up.
3. If the file has changed, held lines that changed are shown even outside the range. Past a limit they are only named.

An example. The model has read all 300 lines of a file and then added five at the top. A read of lines 1-40 gives:

    [lines 1-6 of 305]
    ...six lines...
    [lines 7-40 unchanged: you have them above as lines 2-35]
    [Repeat this call to get the full text.]
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.prompt.entries import Citation, Move, Seen, Shown, Span
from keepwarm.prompt.ledger import Held, View
from keepwarm.sequences import compare

ELSEWHERE = 2_000  # characters: changes outside the lines asked for are shown up to this, and only named past it
SHORT = 240  # characters in a run that is not worth a pointer
_FEW_POINTERS = 8
_SHORT_AMONG_MANY = 1_000  # the same, in a read with more pointers than a few
_MOST_POINTERS = 60
_HEADER = 70  # characters
_FOOTER = 350

_CHANGED = "[This file has changed since you last saw it.]"
_REVERTED = "[It is back to an earlier state: your last change to it is gone.]"
_REPEAT = "[Repeat this call to get the full text.]"


class FileNow(Struct, frozen=True):
    path: str
    digest: str
    lines: Sequence[str]
    stale: bool = False  # it has changed since the model last knew it
    reverted: bool = False  # and that has undone the model's own change


class Wanted(Struct, frozen=True):
    lines: range  # numbers, from 1
    limit: int  # characters in the whole text
    clip: Callable[[str], str] = str  # shortens a line that is too long to show
    elsewhere: int = ELSEWHERE


class Excerpt(Struct, frozen=True):
    text: str
    seen: Seen
    answered: range  # the lines that were asked for, up to the first that is left out for size

    @property
    def needs(self) -> tuple[int, ...]:
        return tuple(sorted({citation.source for citation in self.seen.cited}))


class _Text(Struct, frozen=True):
    """Lines to show."""

    lines: range
    asked: bool = True  # or else they are shown only because they changed

    def continues(self, other: "_Text") -> bool:
        return self.lines.start == other.lines.stop and self.asked == other.asked


class _Pointer(Struct, frozen=True):
    """Lines that were asked for, and that the model holds."""

    lines: range
    first: Held


class _Remark(Struct, frozen=True):
    """What became of lines that are not shown. It stays true if their text is folded."""

    text: str
    asked: bool = False


_Part = _Text | _Pointer | _Remark


def excerpt(known: View, file: FileNow, wanted: Wanted) -> Excerpt:
    changed = known.digest not in ("", file.digest)
    moves = _survivors(known, file, wanted) if changed else []
    if changed:
        parts = list(_changed_parts(known, file, moves, wanted.lines))
    else:
        parts = list(_unchanged_parts(known, file, wanted))
    parts = _joined(_without_weak_pointers(parts, file, wanted))
    untold = _unasked_size(parts, file) > wanted.elsewhere
    if untold:
        parts = [part for part in parts if isinstance(part, _Pointer) or part.asked]

    rows = [_CHANGED] if changed or file.stale else []
    if file.reverted:
        rows.append(_REVERTED)
    fitting = _fitting(parts, file, wanted)
    shown = _add_rows(rows, parts, fitting, file, wanted)
    pointers = [part for part in parts if isinstance(part, _Pointer)]
    if untold:
        rows.append(_changes_named(moves, wanted.lines))
    if pointers:
        rows.append(_REPEAT)
    if not file.lines:
        rows.append("[The file is empty.]")
    seen = Seen(
        file.path,
        file.digest,
        len(file.lines),
        shown=tuple(shown),
        moves=tuple(moves),
        pointed=tuple(Span(one.lines.start, len(one.lines)) for one in pointers),
        cited=tuple(Citation(one.first.source, one.first.number, len(one.lines)) for one in pointers),
        asked=Span(wanted.lines.start, len(wanted.lines)),
        untold=untold,
    )
    return Excerpt("\n".join(rows), seen, _before_the_cut(parts, fitting, wanted))


def header(lines: range, total: int) -> str:
    return f"[lines {_numbers(lines)} of {total}]"


# Choosing the parts


def _unchanged_parts(known: View, file: FileNow, wanted: Wanted) -> Iterator[_Part]:
    if known.digest:
        yield from _held_parts(known, file, wanted.lines, shift=0)
    elif wanted.lines:
        yield _Text(wanted.lines)


def _held_parts(known: View, file: FileNow, lines: range, shift: int) -> Iterator[_Part]:
    """A pointer for each run of these lines that the model has in one piece. They were `shift` higher in its view."""

    def held_at(number: int) -> Held | None:
        held = known.lines[number - shift - 1]
        return held if held and held.text == file.lines[number - 1] and known.can_point_at(held) else None

    def piece_of(number: int) -> tuple[int, int] | None:
        """Equal for neighbours that one entry has under neighbouring numbers."""
        held = held_at(number)
        return (held.source, held.number - number) if held else None

    for _, group in groupby(lines, piece_of):
        numbers = list(group)
        run = range(numbers[0], numbers[-1] + 1)
        first = held_at(numbers[0])
        yield _Pointer(run, first) if first else _Text(run)


def _survivors(known: View, file: FileNow, wanted: Wanted) -> list[Move]:
    """Where the held runs are in a file that has changed. None, if it is easier to read anew."""
    old = [held.text if held else None for held in known.lines]
    if not any(known.lines):
        return []
    moves = [
        Move(run.old.start + 1, run.new.start + 1, len(run.new))
        for run in compare(old, file.lines)
        if run.same and _size(file, range(run.new.start + 1, run.new.stop + 1)) >= SHORT
    ]
    return moves if len(moves) <= _most_pointers(wanted) else []


def _changed_parts(known: View, file: FileNow, moves: list[Move], asked: range) -> Iterator[_Part]:
    """Between two runs that survived lie new lines. They are shown if asked for, or if they replace held ones."""
    top = Move(1, 1, 0)
    bottom = Move(len(known.lines) + 1, len(file.lines) + 1, 0)
    for above, below in pairwise([top, *moves, bottom]):
        old = range(above.old + above.count, below.old)
        new = range(above.new + above.count, below.new)
        replaced = known.lines[old.start - 1 : old.stop - 1]
        if new:
            yield from _new_parts(new, replaced, asked)
        elif any(replaced):
            yield _Remark(f"[former lines {_numbers(old)} were removed]", asked=asked.start < new.start < asked.stop)
        shift = below.new - below.old
        for piece in _split(range(below.new, below.new + below.count), asked):
            if piece.start in asked:
                yield from _held_parts(known, file, piece, shift)
            else:
                formerly = f", formerly lines {_numbers(_shifted(piece, -shift))}" if shift else ""
                yield _Remark(f"[lines {_numbers(piece)} unchanged{formerly}]")


def _new_parts(new: range, replaced: Sequence[Held | None], asked: range) -> Iterator[_Text]:
    """Lines that the model never had are no news to it, so only those in the place of held ones are shown unasked."""
    growth = max(len(new) - len(replaced), 0)
    news_until = new.stop if all(replaced) else new.start
    for index, number in enumerate(new):
        if index < len(replaced) and replaced[index]:
            news_until = max(news_until, number + growth + 1)
        if number in asked or number < news_until:
            yield _Text(range(number, number + 1), asked=number in asked)


def _without_weak_pointers(parts: list[_Part], file: FileNow, wanted: Wanted) -> list[_Part]:
    def keeping(least: float) -> list[_Part]:
        return [
            _Text(part.lines) if isinstance(part, _Pointer) and _size(file, part.lines) < least else part
            for part in parts
        ]

    for least, most in ((SHORT, _FEW_POINTERS), (_SHORT_AMONG_MANY, _MOST_POINTERS)):
        kept = keeping(least)
        if sum(isinstance(part, _Pointer) for part in kept) <= min(most, _most_pointers(wanted)):
            return kept
    return keeping(float("inf"))


def _joined(parts: list[_Part]) -> list[_Part]:
    """Neighbouring lines go under one header."""
    joined: list[_Part] = []
    for part in parts:
        last = joined[-1] if joined else None
        if isinstance(part, _Text) and isinstance(last, _Text) and part.continues(last):
            joined[-1] = replace(last, lines=range(last.lines.start, part.lines.stop))
        else:
            joined.append(part)
    return joined


def _unasked_size(parts: list[_Part], file: FileNow) -> int:
    """In characters, without line breaks."""
    unasked = [part.lines for part in parts if isinstance(part, _Text) and not part.asked]
    return sum(_size(file, lines) - len(lines) for lines in unasked)


def _most_pointers(wanted: Wanted) -> int:
    return min(_MOST_POINTERS, wanted.limit // (3 * _HEADER))


# Writing them out


def _add_rows(
    rows: list[str], parts: list[_Part], fitting: dict[_Text, int], file: FileNow, wanted: Wanted
) -> list[Shown]:
    """Append each part's rows, and say in which of them lines of the file stand."""
    shown = []
    for part in parts:
        if isinstance(part, _Remark):
            rows.append(part.text)
        elif isinstance(part, _Pointer):
            rows.append(_pointer_text(part))
        else:
            count = fitting.get(part, 0)
            lines, rest = part.lines[:count], part.lines[count:]
            if lines:
                rows.append(header(lines, len(file.lines)))
                shown.append(Shown(len(rows), lines.start, count))
                rows += [wanted.clip(file.lines[number - 1]) for number in lines]
            if rest:
                rows.append(f"[lines {_numbers(rest)} are left out for size; read from start={rest.start}]")
    return shown


def _before_the_cut(parts: list[_Part], fitting: dict[_Text, int], wanted: Wanted) -> range:
    for part in parts:
        if isinstance(part, _Text) and part.asked:
            rest = part.lines[fitting.get(part, 0) :]
            if rest:
                return range(wanted.lines.start, rest.start)
    return wanted.lines


def _fitting(parts: list[_Part], file: FileNow, wanted: Wanted) -> dict[_Text, int]:
    """How many lines of each part there is room for. What was asked for comes first, and at least one line of it."""
    room = wanted.limit - _FOOTER - _HEADER * len(parts)
    texts = [part for part in parts if isinstance(part, _Text)]
    counts: dict[_Text, int] = {}
    for part in sorted(texts, key=lambda part: not part.asked):
        for count, number in enumerate(part.lines, 1):
            room -= len(wanted.clip(file.lines[number - 1])) + 1
            if room < 0 and counts:
                return counts
            counts[part] = count
    return counts


def _pointer_text(pointer: _Pointer) -> str:
    there = _shifted(pointer.lines, pointer.first.number - pointer.lines.start)
    where = ""
    if pointer.first.in_edit:
        where = f", from your edit of lines {_numbers(there)}"
    elif there != pointer.lines:
        where = f" as lines {_numbers(there)}"
    return f"[lines {_numbers(pointer.lines)} unchanged: you have them above{where}]"


def _changes_named(moves: Sequence[Move], asked: range) -> str:
    survivors = []
    for move in moves:
        moved_by = f" ({move.new - move.old:+})" if move.new != move.old else ""
        pieces = _split(range(move.new, move.new + move.count), asked)
        survivors += [f"{_numbers(piece)}{moved_by}" for piece in pieces if piece.start not in asked]
    kept = f" Only these lines there are as you had them (moved by): {', '.join(survivors)}." if survivors else ""
    return f"[Much has changed elsewhere in it too; read that again before you rely on it.{kept}]"


# Ranges of line numbers


def _split(lines: range, asked: range) -> list[range]:
    """The parts before, within and after the lines asked for."""
    cuts = [edge for edge in (asked.start, asked.stop) if lines.start < edge < lines.stop]
    edges = [lines.start, *cuts, lines.stop]
    return [range(start, stop) for start, stop in pairwise(edges) if start < stop]


def _shifted(lines: range, by: int) -> range:
    return range(lines.start + by, lines.stop + by)


def _numbers(lines: range) -> str:
    return f"{lines.start}-{lines.stop - 1}"


def _size(file: FileNow, lines: range) -> int:
    """In characters, with a break after each line."""
    texts = file.lines[lines.start - 1 : lines.stop - 1]
    return sum(map(len, texts)) + len(lines)
