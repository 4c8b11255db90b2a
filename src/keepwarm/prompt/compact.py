"""Making room when folding is not enough: the older part gives way to a summary, or to a note that it is gone.

The user's last message and the newest steps always stay. If even those are too much, the largest of them are cut down.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.prompt import fold, restate, stubs
from keepwarm.prompt.entries import Call, Entry, Note, Reply, Result, User
from keepwarm.prompt.history import History, Rewrite
from keepwarm.prompt.tokens import estimate

ASK = """The conversation is about to be replaced by your summary of it. Call no tool. Write what you would need \
to go on without it, under these headings:
Goal: what the user asked for, with their constraints and preferences in their own words.
Decisions: what was settled or ruled out, and why.
Files: each one that matters, with line ranges and what was changed.
Open: what is left to do or is failing, and your next step.
Be exact and brief."""

_LONGEST_TAIL = 16_000  # tokens
_LEAST_ROOM = 500


class Sizes(Struct, frozen=True):
    """What a compaction aims for, in estimated tokens."""

    tail: float  # the newest steps, which stay as they are beside a summary
    pruned_tail: float  # the same, where no summary could be made
    most: float  # all that stays
    summary: float

    @classmethod
    def within(cls, history: History, limit: float, shrink: int = 0) -> "Sizes":
        """For a prompt of at most `limit`. Each `shrink` halves what is kept."""
        room = max(limit - history.head.tokens, _LEAST_ROOM)
        held = history.tokens - history.head.tokens
        tail = min(_LONGEST_TAIL, room / 6, held / 4) / 2**shrink
        available = min(room, held) if shrink else room
        most = available / 1.5 / 2**shrink
        return cls(tail=tail, pruned_tail=min(most, held) / 2, most=most, summary=room / 3)


def summarised(history: History, summary: str, sizes: Sizes, *, bound: bool = False) -> Rewrite | None:
    """None if there is nothing to take out. `bound` says that reasoning does not outlive its prefix."""
    kept = _kept(history.entries, sizes.tail, sizes.most)
    return _rewrite(history, kept, summary, sizes.most, bound)


def pruned(history: History, summary: str | None, sizes: Sizes, *, bound: bool = False) -> Rewrite | None:
    """For when there is no summary to rely on: more of the newest steps stay, and so does the user's first message."""
    entries = history.entries
    first_message = [entry.id for entry in entries if isinstance(entry, User)][:1]
    for tail in (sizes.pruned_tail, 0):
        kept = _kept(entries, tail, sizes.most).union(first_message)
        if summary is None:
            kept |= {entry.id for entry in entries if _is_summary(entry) and entry.tokens < tail / 2}
        if rewrite := _rewrite(history, kept, summary, sizes.most, bound):
            return rewrite
    return None


def shortened(text: str, tokens: float, ref: int) -> str:
    """The start and the end of a text, and between them how to get the rest."""
    keep = int(len(text) * tokens / max(estimate(text), 1)) // 2
    omitted = len(text) - 2 * keep
    if omitted <= 0:
        return text
    return cut(text[:keep], text[len(text) - keep :], omitted, ref)


def cut(start: str, end: str, omitted: int, ref: int) -> str:
    return f"{start}\n[about {omitted:,} characters left out here: recall({ref}:{len(start.encode())})]\n{end}"


def _kept(entries: Sequence[Entry], budget: float, most: float) -> set[int]:
    """The ids of the user's last message, and of the newest steps that fit the budget."""
    tail = entries[_tail(entries, budget) :]
    if any(isinstance(entry, Reply) and _words(entry) > most / 2 for entry in tail):
        tail = [entry for entry in tail if isinstance(entry, User | Note)]  # no stub can stand for prose or reasoning
    last_message = [entry.id for entry in entries if isinstance(entry, User) and not entry.automatic][-1:]
    return {entry.id for entry in tail}.union(last_message)


def _rewrite(history: History, kept: set[int], summary: str | None, most: float, bound: bool) -> Rewrite | None:
    gone = _gone(history.entries, kept)
    dropped = {entry.id for entry in gone}
    left = [entry for entry in history.entries if entry.id not in dropped]
    changed: dict[int, Entry] = {}

    def so_far() -> list[Entry]:
        return [changed.get(entry.id, entry) for entry in left]

    # The model has yet to act on the newest results, so their pointers give way to the lines. Older ones fold.
    for result in _dangling(left):
        last_reply = left[_tail(left, 0)]
        if result.seen and result.id > last_reply.id:
            changed[result.id] = restate.spelled_out(history, result)
    changed |= _shrunk(history, so_far(), most)
    changed |= stubs.in_place_of(history, so_far(), _dangling(so_far()))
    if not gone and not changed:
        return None
    if bound:
        changed |= fold.without_reasoning(so_far())
    note = None
    if gone:
        note = _note(summary, last=max(entry.id for entry in gone if not isinstance(entry, Note)))
    return Rewrite("compact", tuple(changed.values()), tuple(entry.id for entry in gone), note)


def _gone(entries: Sequence[Entry], kept: set[int]) -> list[Entry]:
    if all(entry.id in kept or isinstance(entry, Note) for entry in entries):
        return []
    # A later note on a topic may state only what changed. With all of them gone, the whole state is said again.
    return [entry for entry in entries if entry.id not in kept or _is_fact(entry)]


def _words(reply: Reply) -> int:
    return sum(estimate(part.text) for part in reply.parts if not isinstance(part, Call))


def _is_summary(entry: Entry) -> bool:
    return isinstance(entry, Note) and entry.topic == "summary"


def _is_fact(entry: Entry) -> bool:
    return isinstance(entry, Note) and entry.topic not in ("", "summary")


def _note(summary: str | None, last: int) -> Note:
    pointer = f"recall(1-{last}) lists all that was said and done, with a reference for each result."
    if summary is None:
        return Note(f"Older steps were removed here to fit the context window. {pointer}")
    return Note(f"The conversation so far, in your own summary. {pointer}\n\n{summary}", topic="summary")


def _tail(entries: Sequence[Entry], budget: float) -> int:
    """Where the kept part begins: never inside a step, and never after the last reply."""
    edge = None
    for index in reversed(range(len(entries))):
        entry = entries[index]
        budget -= entry.tokens
        if budget < 0 and edge is not None:
            break
        if isinstance(entry, Reply) or (edge is not None and isinstance(entry, User)):
            edge = index
    return edge or 0


def _shrunk(history: History, entries: Sequence[Entry], budget: float) -> dict[int, Entry]:
    """Cut down the largest entries, if even what must stay is too much."""
    excess = sum(entry.tokens for entry in entries) - budget
    replies = [entry for entry in entries if isinstance(entry, Reply)]
    calls = {call.id: call for reply in replies for call in reply.calls}
    results: list[Result] = []
    changed: dict[int, Entry] = {}

    def size(entry: Entry) -> int:
        if isinstance(entry, Result):
            return entry.tokens + estimate(calls[entry.call].arguments)
        return entry.tokens

    for entry in sorted(entries, key=size, reverse=True):
        if excess <= 0:
            break
        if isinstance(entry, Result) and not entry.folded:
            results.append(entry)
            excess -= size(entry)
        elif isinstance(entry, User) and entry.tokens > max(budget / 4, 200):
            text = shortened(entry.text, max(budget / 4, 100), entry.id)
            changed[entry.id] = replace(entry, text=text, images=(), files=())
            excess -= entry.tokens - changed[entry.id].tokens
    return changed | stubs.in_place_of(history, entries, results)


def _dangling(entries: Sequence[Entry]) -> list[Result]:
    """The results that would point at text that is gone."""
    legible: set[int] = set()
    dangling = []
    for entry in entries:
        if isinstance(entry, User) and entry.files:
            legible.add(entry.id)
        if not isinstance(entry, Result):
            continue
        if not legible.issuperset(entry.needs):
            dangling.append(entry)
        elif not entry.folded:
            legible.add(entry.id)
    return dangling
