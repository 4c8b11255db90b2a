"""Making room when folding is not enough: the older part gives way to a summary, or to a note that it is gone."""

from collections.abc import Sequence

from msgspec.structs import replace

from keepwarm.prompt import fold, restate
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


def plan(
    history: History, summary: str | None, budget: float, most: float, *, keep_first: bool = False, bound: bool = False
) -> Rewrite | None:
    """Keep the user's last message, and the newest steps that fit `budget`. Without a summary this is a prune.

    What must stay is cut down if it is more than `most`. None if there is nothing to take out.
    """
    entries = history.entries
    users = [entry for entry in entries if isinstance(entry, User)]
    tail = entries[_tail(entries, budget) :]
    if any(isinstance(entry, Reply) and _words(entry) > most / 2 for entry in tail):
        tail = [entry for entry in tail if isinstance(entry, User | Note)]  # no stub can stand for prose or reasoning
    kept = {entry.id for entry in [*tail, *users[-1:], *users[:keep_first]]}
    if summary is None:
        kept |= {entry.id for entry in entries if _is_summary(entry) and entry.tokens < budget / 2}
    if all(entry.id in kept or isinstance(entry, Note) for entry in entries):
        gone = []
    else:
        # A later note on a topic may state only what changed. Without any, the whole state is said again.
        gone = [e for e in entries if e.id not in kept or (isinstance(e, Note) and e.topic and not _is_summary(e))]
    dropped = {entry.id for entry in gone}
    left = [entry for entry in entries if entry.id not in dropped]
    newest = _tail(left, 0)
    dangling = (result for result in _dangling(left) if result.seen and result.id > left[newest].id)
    changed: dict[int, Entry] = {result.id: restate.spelled_out(history, result) for result in dangling}

    def now() -> list[Entry]:
        return [changed.get(entry.id, entry) for entry in left]

    changed |= _shrunk(now(), most)
    changed |= fold.stubs(now(), _dangling(now()))
    if not gone and not changed:
        return None
    if bound:
        changed |= fold.without_reasoning(now())
    note = _note(summary, max(e.id for e in gone if not isinstance(e, Note))) if gone else None
    return Rewrite("compact", tuple(changed.values()), tuple(entry.id for entry in gone), note)


def shortened(text: str, tokens: float, ref: int) -> str:
    """The start and the end of a text, and between them how to get the rest."""
    keep = int(len(text) * tokens / max(estimate(text), 1)) // 2
    return text if 2 * keep >= len(text) else cut(text[:keep], text[len(text) - keep :], len(text) - 2 * keep, ref)


def cut(start: str, end: str, omitted: int, ref: int) -> str:
    return f"{start}\n[about {omitted:,} characters left out here: recall({ref}:{len(start.encode())})]\n{end}"


def _words(reply: Reply) -> int:
    return sum(estimate(part.text) for part in reply.parts if not isinstance(part, Call))


def _is_summary(entry: Entry) -> bool:
    return isinstance(entry, Note) and entry.topic == "summary"


def _note(summary: str | None, last: int) -> Note:
    pointer = f"recall(1-{last}) lists all that was said and done, with a reference for each result."
    if summary is None:
        return Note(f"Older steps were removed here to fit the context window. {pointer}")
    return Note(f"The conversation so far, in your own summary. {pointer}\n\n{summary}", topic="summary")


def _tail(entries: Sequence[Entry], budget: float) -> int:
    """Where the kept part begins: never inside a step, and never after the last reply."""
    edge = None
    for index in reversed(range(len(entries))):
        budget -= entries[index].tokens
        if budget < 0 and edge is not None:
            break
        if isinstance(entries[index], Reply) or (edge is not None and isinstance(entries[index], User)):
            edge = index
    return edge or 0


def _shrunk(entries: Sequence[Entry], budget: float) -> dict[int, Entry]:
    """Cut down the largest entries, if even what must stay is too much."""
    excess = sum(entry.tokens for entry in entries) - budget
    weight = {call.id: estimate(call.arguments) for e in entries if isinstance(e, Reply) for call in e.calls}
    results: list[Result] = []
    changed: dict[int, Entry] = {}

    def size(entry: Entry) -> int:
        return entry.tokens + (weight[entry.call] if isinstance(entry, Result) else 0)

    for entry in sorted(entries, key=size, reverse=True):
        if excess <= 0:
            break
        if isinstance(entry, Result) and not entry.folded:
            results.append(entry)
            excess -= size(entry)
        elif isinstance(entry, User) and entry.tokens > max(budget / 4, 200):
            changed[entry.id] = replace(entry, text=shortened(entry.text, max(budget / 4, 100), entry.id), images=())
            excess -= entry.tokens - changed[entry.id].tokens
    return changed | fold.stubs(entries, results)


def _dangling(entries: Sequence[Entry]) -> list[Result]:
    """The results that would point at text that is gone."""
    legible: set[int] = set()
    dangling = []
    for entry in entries:
        if isinstance(entry, Result) and not legible.issuperset(entry.needs):
            dangling.append(entry)
        elif isinstance(entry, Result) and not entry.folded:
            legible.add(entry.id)
    return dangling
