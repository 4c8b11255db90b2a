"""Keeping pointers true when the text that they point at is about to leave the context."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec.structs import replace

from keepwarm.prompt import ledger
from keepwarm.prompt.entries import Entry, Result, Seen
from keepwarm.prompt.history import History
from keepwarm.prompt.ledger import Held, View


def carried(history: History, edge: int, stubs: dict[int, Entry]) -> tuple[dict[int, Entry], set[int]]:
    """For a fold of all before `edge`: one stub for each file carries the lines that later results point at.

    Gives the entries that change for it, and the ids of those stubs. Sparing the old results instead would spare
    the ones that they point at too, and so on back to the first read.
    """
    old, spared = history.entries[:edge], history.entries[edge:]
    orphans = (e for e in spared if isinstance(e, Result) and not stubs.keys().isdisjoint(e.needs))
    changed: dict[int, Entry] = {}
    carriers = set()
    for path in dict.fromkeys(result.seen.path for result in orphans if result.seen):
        at_edge = ledger.view(history, path, old)
        carrier = next(r for r in reversed(ledger.about(old, path)) if r.seen and r.seen.digest == at_edge.digest)
        # Each line goes by the negative of its number, so that it can be traced through the later edits and moves.
        known = View(at_edge.digest, [h and Held(h.text, frozenset({-n})) for n, h in enumerate(at_edge.lines, 1)])
        wanted: set[int] = set()
        for result in ledger.about(spared, path):
            known = ledger.after(known, result, history)
            if result.needs and result.seen:
                sources = set(ledger.sources(known, result.seen.pointed)) - {result.id}
                wanted |= {-source for source in sources if source < 0}
                needs = {source if source > 0 else carrier.id for source in sources}
                changed[result.id] = replace(result, needs=tuple(sorted(needs)))
        stub = stubs.get(carrier.id, carrier)
        assert isinstance(stub, Result)
        heading = stub.text.partition("\n")[0] if stub is not carrier or stub.folded else f"[recall({carrier.id})]"
        changed[carrier.id] = _showing(carrier, [heading, "[Lines of it that are still in use:]"], at_edge, wanted)
        carriers.add(carrier.id)
    return changed, carriers


def spelled_out(history: History, result: Result) -> Result:
    """A read with the lines in place of its pointers."""
    assert result.seen
    known = ledger.view(history, result.seen.path, [entry for entry in history.entries if entry.id <= result.id])
    runs = [*result.seen.pointed, *(run[1:] for run in result.seen.shown)]
    return _showing(result, [], known, (line for first, count in runs for line in range(first, first + count)))


def _showing(result: Result, heading: Sequence[str], known: View, numbers: Iterable[int]) -> Result:
    assert result.seen
    rows, shown = list(heading), []
    lines = [(n, held.text) for n in sorted(set(numbers)) if n <= len(known.lines) and (held := known.lines[n - 1])]
    for _, group in groupby(enumerate(lines), lambda item: item[1][0] - item[0]):
        run = [line for _, line in group]
        rows.append(f"[lines {run[0][0]}-{run[-1][0]} of {len(known.lines)}]")
        shown.append((len(rows), run[0][0], len(run)))
        rows += [text for _, text in run]
    seen = Seen(result.seen.path, known.digest, len(known.lines), tuple(shown))
    return replace(result, text="\n".join(rows) or f"[recall({result.id})]", seen=seen, needs=(), folded=False)
