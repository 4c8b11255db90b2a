"""The text of a read: the lines that the model lacks, and a pointer for each run that it holds."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from keepwarm.prompt import ledger
from keepwarm.prompt.ledger import Move, View

_MOST_MOVES = 60  # a file that changed in more places is easier to read anew
ELSEWHERE = 2_000  # characters: changes outside the lines asked for are shown up to this, and only named past it
_HEADER = 50  # characters
_FOOTER = 250


class Excerpt(NamedTuple):
    text: str
    shown: tuple[tuple[int, int, int], ...]  # see Seen
    moves: tuple[Move, ...]
    pointed: tuple[tuple[int, int], ...]
    needs: tuple[int, ...]
    untold: bool


class _Run(NamedTuple):
    first: int
    last: int
    asked: bool = True  # or else shown only because it changed
    pointer: str = ""  # said in place of the lines


def excerpt(
    known: View,
    lines: Sequence[str],
    digest: str,
    start: int,
    end: int,
    limit: int,
    clip: Callable[[str], str],
    stale: bool,
    elsewhere: int = ELSEWHERE,
) -> Excerpt:
    """Lines `start` to `end` in `limit` characters. Of a changed file, also what changed in the other lines held."""
    changed = known.digest not in ("", digest)
    held = ledger.align(known, lines) if changed else ledger.held_runs(known, lines, start, end) if known.digest else []
    if len(held) > min(_MOST_MOVES, limit // (4 * _HEADER)):
        held = []
    runs = list(_changes(known, held, len(lines), start, end) if changed else _gaps(held, start, end))
    unasked = (line for run in runs if not (run.asked or run.pointer) for line in lines[run.first - 1 : run.last])
    if untold := sum(map(len, unasked)) > elsewhere:
        runs = [run for run in runs if run.asked]
    rows = ["[This file has changed since you last saw it.]"] if stale or changed else []
    shown = []
    for run, last in zip(runs, _fitted(runs, lines, limit, clip), strict=True):
        if run.pointer:
            rows.append(run.pointer)
            continue
        if last >= run.first:
            rows.append(f"[lines {run.first}-{last} of {len(lines)}]")
            shown.append((len(rows), run.first, last - run.first + 1))
            rows += map(clip, lines[run.first - 1 : last])
        if last < run.last:
            rows.append(f"[lines {last + 1}-{run.last} are left out for size; read from start={last + 1}]")
    parts = [part for move in held for part in _split(move, start, end)]
    if untold:
        rows.append(_survivors([part for part in parts if not start <= part[1] <= end]))
    if asked := [part for part in parts if start <= part[1] <= end]:
        rows.append("[Repeat this call to get the full text.]")
    if not lines:
        rows.append("[The file is empty.]")
    needs = ledger.sources(known, ((old, count) for old, _, count in asked))
    moves, pointed = tuple(held) if changed else (), tuple(move[1:] for move in asked)
    return Excerpt("\n".join(rows), tuple(shown), moves, pointed, needs, untold)


def _survivors(moves: Sequence[Move]) -> str:
    listed = ", ".join(f"{new}-{new + n - 1}" + (f" ({new - old:+})" if new != old else "") for old, new, n in moves)
    kept = f" Only these lines there are as you had them (moved by): {listed}." if listed else ""
    return f"[Much has changed elsewhere in it too; read that again before you rely on it.{kept}]"


def _split(move: Move, start: int, end: int) -> Iterator[Move]:
    """A run's parts before, within and after the lines asked for."""
    old, new, count = move
    edges = sorted({new, new + count, *(edge for edge in (start, end + 1) if new < edge < new + count)})
    return ((old + first - new, first, following - first) for first, following in pairwise(edges))


def _pointer(old: int, new: int, count: int, asked: bool = True) -> _Run:
    """Of lines that were not asked for it says only where they are, which stays true if their text is folded."""
    former = "" if old == new else f" lines {old}-{old + count - 1}"
    where = f": you have them above{former and ' as'}{former}" if asked else former and f", formerly{former}"
    return _Run(new, new + count - 1, asked, f"[lines {new}-{new + count - 1} unchanged{where}]")


def _gaps(held: Sequence[Move], start: int, end: int) -> Iterator[_Run]:
    for move in held:
        if start < move[1]:
            yield _Run(start, move[1] - 1)
        yield _pointer(*move)
        start = move[1] + move[2]
    if start <= end:
        yield _Run(start, end)


def _changes(known: View, held: Sequence[Move], total: int, start: int, end: int) -> Iterator[_Run]:
    """Between two runs that survived lie new lines. They are shown if asked for, or if they replace held ones."""
    edges = [(1, 1, 0), *held, (len(known.lines) + 1, total + 1, 0)]
    for (old, new, count), following in pairwise(edges):
        first, last = new + count, following[1] - 1
        replaced = known.lines[old + count - 1 : following[0] - 1]
        low, high = max(first, start), min(last, end)
        if first > last and any(replaced):
            removed = f"[former lines {old + count}-{following[0] - 1} were removed]"
            yield _Run(first, last, start < first <= end, removed)
        elif first <= last:
            spans = _changed_spans(replaced, first, last)
            for a, b in _joined([*spans, *([(low, high)] if low <= high else [])]):
                parts = (a, min(b, low - 1)), (max(a, low), min(b, high)), (max(a, high + 1), b)
                if low > high:
                    yield _Run(a, b, asked=False)
                else:
                    yield from (_Run(x, y, asked=index == 1) for index, (x, y) in enumerate(parts) if x <= y)
        yield from (_pointer(*part, asked=start <= part[1] <= end) for part in _split(following, start, end))


def _changed_spans(replaced: Sequence[ledger.Held | None], first: int, last: int) -> list[tuple[int, int]]:
    """The new lines that stand where held ones stood. Lines that the model never had are no news to it."""
    if all(replaced):
        return [(first, last)]
    growth = max(last - first + 1 - len(replaced), 0)
    places = (first + index for index, held in enumerate(replaced) if held)
    return _joined([(place, min(place + growth, last)) for place in places if place <= last])


def _joined(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if joined and first <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(joined[-1][1], last)
        else:
            joined.append((first, last))
    return joined


def _fitted(runs: Sequence[_Run], lines: Sequence[str], limit: int, clip: Callable[[str], str]) -> list[int]:
    """The last line of each run that there is room for. What was asked for comes first, and at least one line of it."""
    room = limit - _FOOTER - _HEADER * len(runs)
    lasts = [run.first - 1 for run in runs]
    empty = True
    for index in sorted(range(len(runs)), key=lambda index: not runs[index].asked):
        while not runs[index].pointer and lasts[index] < runs[index].last:
            room -= len(clip(lines[lasts[index]])) + 1
            if room < 0 and not empty:
                return lasts
            lasts[index], empty = lasts[index] + 1, False
    return lasts
