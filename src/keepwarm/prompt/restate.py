"""Keeping pointers true when the text that they point at is about to leave the context.

A fold may not touch the newest reads, and they may point at old ones. The stub of such an old read then carries just
the lines that are pointed at, under the numbers that they had:

    [201-line read output, a.py lines 1-200: recall(3)]
    [Later reads point at these lines of it, as they were then:]
    [lines 10-29 of 200]
    ...
    [outdated lines 30-30, which have since been changed]
    ...
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from keepwarm.prompt import ledger, stubs
from keepwarm.prompt.entries import Entry, Result, Seen, Shown, Span
from keepwarm.prompt.excerpt import header
from keepwarm.prompt.history import History

_HEADING = "[Later reads point at these lines of it, as they were then:]"


def needed_whole(history: History, old: Sequence[Entry], spared: Sequence[Entry]) -> set[int]:
    """The old results that later ones point at, and that no stub can stand for.

    Those are edits, whose lines are in the call, and whatever a pointer needs that does not say which lines.
    """
    needed: set[int] = set()
    for entry in spared:
        if isinstance(entry, Result):
            needed.update(need for need in entry.needs if not _says_which(entry) or _is_edit(history, need))
    for entry in reversed(old):
        if isinstance(entry, Result) and entry.id in needed:
            needed.update(entry.needs)
    return needed.intersection(entry.id for entry in old if isinstance(entry, Result))


def carriers(history: History, spared: Sequence[Entry], folding: Mapping[int, Entry]) -> dict[int, Entry]:
    """In place of each stub in `folding` that spared results point at, one that carries those lines. By id."""
    cited: dict[int, set[int]] = defaultdict(set)
    for entry in spared:
        if isinstance(entry, Result) and entry.seen and entry.needs:
            for citation in entry.seen.cited:
                if citation.source in folding:
                    cited[citation.source].update(range(citation.line, citation.line + citation.count))
    return {source: _carrier(history, source, numbers) for source, numbers in cited.items()}


def spelled_out(history: History, result: Result) -> Result:
    """A read with the lines in place of its pointers."""
    seen = result.seen
    assert seen
    view = ledger.view_in((entry for entry in history.entries if entry.id <= result.id), seen.path, history)
    lines = {}
    for run in (*seen.pointed, *(Span(run.line, run.count) for run in seen.shown)):
        for number in range(run.line, run.line + run.count):
            held = view.lines[number - 1]
            if held and held.text is not None:
                lines[number] = held.text
    rows: list[str] = []
    shown = _add_rows(rows, lines, seen.total, outdated=set())
    text = "\n".join(rows) or stubs.text_for(history, result)
    return replace(result, text=text, seen=Seen(seen.path, seen.digest, seen.total, shown), needs=(), folded=False)


def _says_which(result: Result) -> bool:
    return result.seen is not None and {citation.source for citation in result.seen.cited} == set(result.needs)


def _is_edit(history: History, node: int) -> bool:
    result = history.node(node)
    return isinstance(result, Result) and result.seen is not None and bool(result.seen.edited)


def _carrier(history: History, source: int, numbers: set[int]) -> Result:
    result = next(entry for entry in history.entries if entry.id == source)
    assert isinstance(result, Result) and result.seen
    displayed = ledger.displayed(result, result.seen, history)
    lines = {number: text for number, text in displayed.items() if number in numbers}
    present = {held.text for held in ledger.view_in(history.entries, result.seen.path, history).lines if held}
    outdated = {number for number, text in lines.items() if text not in present}
    rows = [stubs.text_for(history, result), _HEADING]
    shown = _add_rows(rows, lines, result.seen.total, outdated)
    seen = replace(result.seen, shown=shown, pointed=(), cited=(), carried=True)
    return replace(result, text="\n".join(rows), seen=seen, needs=(), folded=False)


def _add_rows(rows: list[str], lines: Mapping[int, str], total: int, outdated: set[int]) -> tuple[Shown, ...]:
    """Append the lines, each run of them under a header, and say in which rows they stand."""
    shown = []
    for run in _runs(sorted(lines), outdated):
        if run.start in outdated:
            rows.append(f"[outdated lines {run[0]}-{run[-1]}, which have since been changed]")
        else:
            rows.append(header(run, total))
        shown.append(Shown(len(rows), run.start, len(run)))
        rows += [lines[number] for number in run]
    return tuple(shown)


def _runs(numbers: list[int], outdated: set[int]) -> list[range]:
    """Neighbouring numbers that are all outdated, or all not."""
    runs: list[range] = []
    for number in numbers:
        follows = runs and runs[-1].stop == number and (number in outdated) == (number - 1 in outdated)
        start = runs.pop().start if follows else number
        runs.append(range(start, number + 1))
    return runs
