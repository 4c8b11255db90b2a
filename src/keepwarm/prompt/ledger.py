"""Which lines of a file the model holds in its present context.

Nothing is kept between calls: the ledger is read off the history, so resuming, rewinding and folding cannot put it
out of step. A line counts as held only while its text is in an entry and equals the line on disk.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec

from keepwarm.prompt.entries import Entry, Result, Seen, Splice
from keepwarm.prompt.history import History
from keepwarm.sequences import common_ends

SHORT = 240  # characters: a held run below this is easier to read again than to look up
_LONGEST_COMPARISON = 20_000  # lines that differ; past this, a changed file is simply shown anew

Move = tuple[int, int, int]  # old line, new line, count


class Held(NamedTuple):
    text: str
    sources: frozenset[int]  # the results that it takes to know this line


class View(NamedTuple):
    """A file as the model knows it."""

    digest: str
    lines: list[Held | None]
    movers: tuple[int, ...] = ()  # the reads that said where held lines had gone after a change on disk


def view(history: History, path: str, entries: Sequence[Entry] | None = None) -> View:
    """The file as the whole context shows it, or only these entries of it."""
    known = View("", [])
    for result in about(history.entries if entries is None else entries, path):
        known = after(known, result, history)
    return known


def about(entries: Sequence[Entry], path: str) -> list[Result]:
    return [entry for entry in entries if isinstance(entry, Result) and entry.seen and entry.seen.path == path]


def after(known: View, result: Result, history: History) -> View:
    """The view with one more result taken in. `known` is used up."""
    assert result.seen
    if result.seen.wrote:
        return _after_write(result, result.seen, history.call_of(result).arguments)
    return (_after_edit if result.seen.edited else _after_read)(known, result, result.seen)


def last_known(history: History, path: str) -> str | None:
    """The digest of the last state that the model knew the file to be in, even if the text has left its context."""
    digest = None
    for seen in _ever_seen(history, path):
        # An edit of a file that had changed meanwhile does not tell the model of that change.
        if not seen.edited or digest in (None, seen.edited):
            digest = seen.digest
    return digest


def has_untold_changes(history: History, path: str) -> bool:
    """Whether a read left changes out, and none has covered the whole file since."""
    untold = False
    for seen in _ever_seen(history, path):
        covered = sum(run[-1] for run in (*seen.shown, *seen.pointed))
        untold = seen.untold or (untold and covered < seen.total and not seen.wrote)
    return untold


def _ever_seen(history: History, path: str) -> Iterator[Seen]:
    """What each result on the branch told of the file, even one that has left the context."""
    for change in history.branch:
        if isinstance(change, Result) and change.seen and change.seen.path == path:
            yield change.seen


def align(known: View, lines: Sequence[str]) -> list[Move]:
    """Where the held runs are in a file that has changed."""
    from difflib import SequenceMatcher

    old = [held.text if held else None for held in known.lines]
    top, bottom = common_ends(old, lines)
    middle_old, middle_new = old[top : len(old) - bottom], lines[top : len(lines) - bottom]
    blocks = [(0, 0, top)]
    if len(middle_new) <= _LONGEST_COMPARISON and any(middle_old):
        matcher: SequenceMatcher[str | None] = SequenceMatcher(None, middle_old, middle_new)
        blocks += [(top + a, top + b, count) for a, b, count in matcher.get_matching_blocks()]
    blocks.append((len(old) - bottom, len(lines) - bottom, bottom))
    return [(a + 1, b + 1, count) for a, b, count in blocks if _worth_a_pointer(lines[b : b + count])]


def held_runs(known: View, lines: Sequence[str], start: int, end: int) -> list[Move]:
    """The runs between two lines of an unchanged file that need not be sent."""

    def holds(index: int) -> bool:
        held = known.lines[index]
        return held is not None and held.text == lines[index]

    runs = (list(run) for held, run in groupby(range(start - 1, end), holds) if held)
    return [(run[0] + 1, run[0] + 1, len(run)) for run in runs if _worth_a_pointer(lines[run[0] : run[-1] + 1])]


def sources(known: View, runs: Iterable[tuple[int, int]]) -> tuple[int, ...]:
    """The results that it takes to know these runs, each a first line and a count."""
    distinct = {held.sources for first, count in runs for held in known.lines[first - 1 : first - 1 + count] if held}
    texts = frozenset[int]().union(*distinct)
    return tuple(sorted(texts.union(mover for mover in known.movers if texts and mover > min(texts))))


def _worth_a_pointer(lines: Sequence[str]) -> bool:
    return sum(map(len, lines)) + len(lines) >= SHORT


def _after_read(known: View, result: Result, seen: Seen) -> View:
    source = frozenset({result.id})
    if seen.digest != known.digest:
        moves = () if result.folded else seen.moves
        before, known = known, View(seen.digest, [None] * seen.total, (*known.movers, result.id) if moves else ())
        for old, new, count in moves:
            moved = before.lines[old - 1 : old - 1 + count]
            known.lines[new - 1 : new - 1 + len(moved)] = moved
    if not result.folded:
        rows = result.text.split("\n")
        for row, line, count in seen.shown:
            known.lines[line - 1 : line - 1 + count] = [Held(text, source) for text in rows[row : row + count]]
    return known


def _after_write(result: Result, seen: Seen, arguments: str) -> View:
    content = "" if result.folded else msgspec.json.decode(arguments).get("content")
    written = content.split("\n")[: seen.total] if content and isinstance(content, str) else []
    source = frozenset({result.id})
    return View(seen.digest, [*(Held(text, source) for text in written), *[None] * (seen.total - len(written))])


def _after_edit(known: View, result: Result, seen: Seen) -> View:
    if seen.edited != known.digest:
        if any(known.lines):
            return known  # its line numbers are of a state that the model never saw; the next read compares by content
        known = View("", [None] * (seen.total + sum(s.removed - len(s.lines) for s in seen.splices)))
    if not seen.splices:
        return View(seen.digest, [None] * seen.total)
    for splice in seen.splices:
        span = slice(splice.start - 1, splice.start - 1 + splice.removed)
        known.lines[span] = _spliced(known.lines[span], splice, result)
    return View(seen.digest, known.lines, known.movers)


def _spliced(removed: list[Held | None], splice: Splice, result: Result) -> list[Held | None]:
    if result.folded:
        return [None] * len(splice.lines)
    source = frozenset({result.id})

    def line(index: int, text: str) -> Held | None:
        """A line that keeps some old text is held only if the old line was."""
        needed = [] if splice.known else list(removed)
        needed += removed[:1] if splice.keeps_first and index == 0 else []
        needed += removed[-1:] if splice.keeps_last and index == len(splice.lines) - 1 else []
        if len(splice.lines) == 1 and (splice.keeps_first or splice.keeps_last):
            needed += removed[:1] + removed[-1:]
        return Held(text, source.union(*(held.sources for held in needed if held))) if all(needed) else None

    return [line(index, text) for index, text in enumerate(splice.lines)]
