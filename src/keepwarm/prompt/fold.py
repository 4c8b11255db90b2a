"""Folding: old tool output and bulky old arguments give way to stubs that `recall` opens.

It never touches the user's words, the model's prose, notes, lasting results, or lines that a later result points at.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate

import msgspec
from msgspec.structs import replace

from keepwarm.prompt import restate
from keepwarm.prompt.entries import Call, Entry, Reply, Result, Value
from keepwarm.prompt.history import History, Rewrite
from keepwarm.prompt.tokens import estimate

_BULKY = 40  # characters in one argument
_NAMING = dict.fromkeys(("path", "command", "name", "url", "pattern"), 160)  # these say what the call was
_LEAST_GAIN = 8  # tokens that a stub must save to be worth the detail that it hides
_ROOMY = 60_000  # the smallest window that has room for the rails in full


class Rails(Value, frozen=True):
    spared_tokens: int = 16_000
    spared_steps: int = 10
    least_context: int = 40_000

    @classmethod
    def within(cls, window: int) -> "Rails":
        share, full = min(window / _ROOMY, 1), cls()
        return cls(
            int(full.spared_tokens * share), max(int(full.spared_steps * share), 1), int(full.least_context * share)
        )


class Fold(Value, frozen=True):
    """A fold that could be made now. Sizes are estimates."""

    rewrite: Rewrite
    results: int
    saved: int  # tokens that leave the context
    rewritten: int  # tokens that stay, but are paid for again
    rent: int  # tokens read so far that a fold would have saved


def plan(history: History, rails: Rails, scale: float = 1, *, bound: bool = False) -> Fold | None:
    """`scale` turns estimates into the provider's tokens. `bound` says that reasoning does not outlive its prefix."""
    entries = history.entries
    edge = spared_from(entries, rails.spared_tokens / scale, rails.spared_steps)
    settled = next((i + 1 for i in reversed(range(edge)) if entries[i].id == history.anchor), 0)
    lasting = {e.lasting: e.id for e in entries[settled:] if isinstance(e, Result) and e.lasting}.values()
    old = (e for e in entries[settled:edge] if isinstance(e, Result))
    changed = stubs(entries[settled:edge], (e for e in old if not (e.folded or e.quotes_user or e.id in lasting)))
    restated, carriers = restate.carried(history, edge, changed)
    changed |= restated
    saved = sum(entry.tokens - changed[entry.id].tokens for entry in entries if entry.id in changed)
    if saved <= 0:
        return None
    first = next(i for i in range(edge) if entries[i].id in changed)
    rent = _rent(entries[first:], changed, rails.spared_tokens / scale, rails.spared_steps)
    if bound:
        changed |= without_reasoning(changed.get(entry.id, entry) for entry in entries[first:])
    after = [changed.get(entry.id, entry) for entry in entries]
    # An automatic cache keeps all before the first change. A marked one keeps only what a marker has kept alive.
    surviving = {"none": first, "four": settled}.get(history.setup.markers, 0)
    return Fold(
        Rewrite("fold", tuple(changed.values()), anchor=_anchor(entries, edge, carriers)),
        results=sum(isinstance(entry, Result) and entry.id in changed for entry in entries[first:edge]),
        saved=round(scale * (history.tokens - history.head.tokens - sum(entry.tokens for entry in after))),
        rewritten=round(scale * sum(entry.tokens for entry in after[surviving:])),
        rent=round(scale * rent),
    )


def spared_from(entries: Sequence[Entry], tokens: float, steps: int) -> int:
    """The index of the reply that opens the newest so many steps and so many tokens."""
    for index in reversed(range(len(entries))):
        entry = entries[index]
        tokens -= entry.tokens
        if isinstance(entry, Reply):
            steps -= 1
            if tokens <= 0 and steps <= 0:
                return index
    return 0


def _rent(entries: Sequence[Entry], changed: dict[int, Entry], tokens: float, steps: int) -> int:
    """Add up, over the past requests, what lay outside the spared part of each and could have been folded."""
    sizes = [0, *accumulate(entry.tokens for entry in entries)]
    gains = [0, *accumulate(entry.tokens - changed.get(entry.id, entry).tokens for entry in entries)]
    replies = [index for index, entry in enumerate(entries) if isinstance(entry, Reply)]  # each followed a request
    return sum(
        gains[min(replies[step - steps], max(bisect_right(sizes, sizes[end] - tokens) - 1, 0))]
        for step, end in enumerate(replies)
        if step >= steps
    )


def stubs(entries: Sequence[Entry], results: Iterable[Result]) -> dict[int, Entry]:
    """The entries that change if these results and their calls are folded, by id."""
    chosen = {result.call: result for result in results}
    changed: dict[int, Entry] = {}
    for reply in entries:
        if not isinstance(reply, Reply):
            continue
        calls = {}
        for call in reply.calls:
            if (result := chosen.get(call.id)) and (pair := _stubbed(call, result)):
                calls[call.id], changed[result.id] = pair
        if any(calls.get(call.id, call) is not call for call in reply.calls):
            parts = tuple(calls.get(part.id, part) if isinstance(part, Call) else part for part in reply.parts)
            changed[reply.id] = replace(reply, parts=parts)
    return changed


def without_reasoning(entries: Iterable[Entry]) -> dict[int, Entry]:
    return {
        entry.id: replace(entry, parts=tuple(part for part in entry.parts if part not in entry.thoughts))
        for entry in entries
        if isinstance(entry, Reply) and entry.thoughts
    }


def _stubbed(call: Call, result: Result) -> tuple[Call, Result] | None:
    arguments = _short_arguments(call.arguments, result.id)
    lines = result.text.count("\n") + 1
    what = "image" if result.images else f"{lines}-line {call.name} {'error' if result.error else 'output'}"
    stub = f"[{what}: recall({result.id})]"
    # An edit's result stays, as it says how the file's lines have moved. A pointer goes with what it points at.
    kept = not result.needs and (bool(result.seen and result.seen.edited) or result.tokens - _LEAST_GAIN < _size(stub))
    if kept and arguments is None:
        return None
    folded = replace(result, folded=True) if kept else replace(result, text=stub, images=(), needs=(), folded=True)
    return (call if arguments is None else replace(call, arguments=arguments)), folded


@lru_cache(maxsize=1024)
def _size(stub: str) -> int:
    return Result("", stub).tokens


@lru_cache(maxsize=1024)
def _short_arguments(arguments: str, ref: int) -> str | None:
    """The bulky arguments give way to one that no tool takes, so a model that imitates a stub writes nothing."""
    if len(arguments) < _BULKY:
        return None
    given = msgspec.json.decode(arguments)
    short = {key: value for key, value in given.items() if len(str(value)) < _NAMING.get(key, _BULKY)}
    if len(short) == len(given):
        return None
    if not short:
        key, value = next(iter(given.items()))
        short = {key: str(value)[:60].split("\n")[0] + "…"}
    stub = msgspec.json.encode(short | {"folded": f"recall({ref})"}).decode()
    return stub if estimate(arguments) - estimate(stub) >= _LEAST_GAIN else None


def _anchor(entries: Sequence[Entry], edge: int, carriers: set[int]) -> int:
    first_left = next((i for i in range(edge) if entries[i].id in carriers), edge)
    reply = next(i for i in range(first_left, -1, -1) if isinstance(entries[i], Reply))
    return entries[reply - 1].id
