"""Folding: old tool output and bulky old arguments give way to stubs that `recall` opens.

This module works out what a fold would be. `policy` decides whether to make it. The rails:
1. The user's words, the model's prose, notes and lasting results (a plan, a skill, a found tool) are never touched.
2. The newest 16,000 tokens and the newest 10 steps are spared, or less where the window is too small for them.
3. A call and its result are left alone where stubs would save under 300 tokens.
4. No pointer loses its text. A stub keeps the lines that a spared read points at, and an old pointer folds with them.
5. What lies before the anchor was settled by an earlier fold, and stays as it is, so that it stays cached.

An example, with the last step spared:

    before                               after
    3  read a.py: 200 lines              3  [201-line read output, a.py lines 1-200: recall(3)] and its lines 10-30
    5  shell: 900 lines of tests         5  [900-line shell error, exit 1, "2 failed": recall(5)]
    7  edit: "Edited line 80"            7  unchanged, as it is small
    9  read a.py 10-30: a pointer at 3   9  unchanged, as it is spared
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.prompt import restate, stubs
from keepwarm.prompt.entries import Entry, Reply, Result
from keepwarm.prompt.history import History, Rewrite

_MARGIN = 1.03  # on the spared tokens, since their count is an estimate
_ROOMY = 60_000  # the smallest window that has room for the rails in full


class Rails(Struct, frozen=True):
    spared_tokens: float = 16_000
    spared_steps: int = 10
    least_context: int = 40_000  # a smaller context is left alone
    least_gain: int = 300

    @classmethod
    def within(cls, window: int) -> "Rails":
        share, full = min(window / _ROOMY, 1), cls()
        return cls(
            spared_tokens=int(full.spared_tokens * share),
            spared_steps=max(int(full.spared_steps * share), 1),
            least_context=int(full.least_context * share),
            least_gain=int(full.least_gain * share),
        )


class Fold(Struct, frozen=True):
    """A fold that could be made now. Sizes are estimates."""

    rewrite: Rewrite
    results: int
    saved: int  # tokens that leave the context
    rewritten: int  # tokens that stay, but are paid for again
    rent: int  # tokens read so far of what the fold would remove


def plan(history: History, rails: Rails, scale: float = 1, *, bound: bool = False) -> Fold | None:
    """None if a fold would save nothing.

    `scale` turns estimates into the provider's tokens. `bound` says that reasoning does not outlive its prefix.
    """
    entries = history.entries
    rails = replace(
        rails, spared_tokens=rails.spared_tokens * _MARGIN / scale, least_gain=round(rails.least_gain / scale)
    )
    edge = _spared_from(entries, rails)
    settled = next((i + 1 for i in reversed(range(edge)) if entries[i].id == history.anchor), 0)
    old, spared = entries[settled:edge], entries[edge:]

    pinned = restate.needed_whole(history, old, spared)
    chosen = [result for result in _foldable(old, spared) if result.id not in pinned]
    changed = stubs.in_place_of(history, old, chosen, rails.least_gain)
    carriers = restate.carriers(history, spared, changed)
    changed |= carriers
    changed = {entry.id: changed[entry.id] for entry in old if changed.get(entry.id, entry) != entry}
    if sum(entry.tokens - changed[entry.id].tokens for entry in old if entry.id in changed) <= 0:
        return None

    first = next(i for i in range(settled, edge) if entries[i].id in changed)
    results = sum(isinstance(entry, Result) for entry in changed.values())
    rent = _rent(history, changed, rails.least_context / scale)
    if bound:
        changed |= without_reasoning(changed.get(entry.id, entry) for entry in entries[first:])
    after = [changed.get(entry.id, entry) for entry in entries]
    # An automatic cache keeps all before the first change. A marked one keeps only what a marker has kept alive.
    surviving = {"none": first, "four": settled}.get(history.setup.markers, 0)
    return Fold(
        Rewrite("fold", tuple(changed.values()), anchor=_anchor(entries, edge, pinned | carriers.keys())),
        results=results,
        saved=round(scale * (_tokens(entries) - _tokens(after))),
        rewritten=round(scale * _tokens(after[surviving:])),
        rent=round(scale * rent),
    )


def spared_tokens(history: History, rails: Rails) -> int:
    """The estimated size of the newest part, which no fold within these rails makes smaller."""
    entries = history.entries
    return _tokens(entries[_spared_from(entries, rails) :])


def without_reasoning(entries: Iterable[Entry]) -> dict[int, Entry]:
    return {
        entry.id: replace(entry, parts=tuple(part for part in entry.parts if part not in entry.thoughts))
        for entry in entries
        if isinstance(entry, Reply) and entry.thoughts
    }


def _spared_from(entries: Sequence[Entry], rails: Rails) -> int:
    """The index of the reply that opens the spared part."""
    tokens, steps = 0, 0
    for index in reversed(range(len(entries))):
        tokens += entries[index].tokens
        if isinstance(entries[index], Reply):
            steps += 1
            if tokens >= rails.spared_tokens and steps >= rails.spared_steps:
                return index
    return 0


def _foldable(old: Sequence[Entry], spared: Sequence[Entry]) -> Iterator[Result]:
    newest_lasting = {entry.lasting: entry.id for entry in (*old, *spared) if isinstance(entry, Result)}
    for entry in old:
        if not isinstance(entry, Result) or entry.folded or entry.quotes_user:
            continue
        in_force = entry.lasting and newest_lasting[entry.lasting] == entry.id
        if not in_force:
            yield entry


def _rent(history: History, changed: dict[int, Entry], least_context: float) -> int:
    """Add up what each past request read from the cache of all that the fold would remove.

    A small context is left alone, so the rent of its requests is no argument for a fold.
    """
    rent = 0
    context = history.head.tokens
    removable = 0  # of the context so far
    cached = 0  # of those, the tokens that an earlier request had sent
    for entry in history.entries:
        if isinstance(entry, Reply):  # it answers a request that held all before it
            if context >= least_context:
                rent += cached
            cached = removable
        context += entry.tokens
        removable += entry.tokens - changed.get(entry.id, entry).tokens
    return rent


def _anchor(entries: Sequence[Entry], edge: int, unfinished: set[int]) -> int:
    """The last entry before any that the next fold should look at again."""
    first_left = next((i for i in range(edge) if entries[i].id in unfinished), edge)
    reply = next(i for i in range(first_left, -1, -1) if isinstance(entries[i], Reply))
    return entries[reply - 1].id


def _tokens(entries: Sequence[Entry]) -> int:
    return sum(entry.tokens for entry in entries)
