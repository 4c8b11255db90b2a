"""Where cache markers go: a pure function of the history."""

from collections.abc import Sequence

from keepwarm.prompt.entries import Entry, Note, Reply, Value
from keepwarm.prompt.history import History

LOOK_BACK = 20  # blocks that a provider searches for a cache entry, the marked one included


class Marks(Value, frozen=True):
    static: bool = False
    session: bool = False
    entries: frozenset[int] = frozenset()  # ids


def place(history: History) -> Marks:
    style, entries = history.setup.markers, history.entries
    if style in ("none", "one"):
        return Marks(static=style == "one")
    last_reply = next((i for i in reversed(range(len(entries))) if isinstance(entries[i], Reply)), 0)
    newest, previous = _last_markable(entries), _last_markable(entries[:last_reply])
    # An image is never marked, and it can follow the previous marker: count from that marker.
    start = next((i for i in reversed(range(last_reply)) if entries[i].id == previous), 0)
    out_of_reach = sum(map(_blocks, entries[start:])) > LOOK_BACK
    if style == "two":
        earlier = previous if out_of_reach else 0
    else:
        # Only a marked entry stays alive. Once there has been a fold, the spare marker keeps the folded part cached,
        # so that the next fold rewrites only what follows it.
        just_folded = history.cached_anchor != history.anchor
        earlier = history.cached_anchor or history.anchor
        earlier = previous if not earlier or (out_of_reach and not just_folded) else earlier
    return Marks(True, style == "four" and bool(history.head.session), frozenset({earlier, newest} - {0}))


def _last_markable(entries: Sequence[Entry]) -> int:
    markable = (e.id for e in reversed(entries) if not (isinstance(e, Reply) or (isinstance(e, Note) and e.native)))
    return next(markable, 0)


def _blocks(entry: Entry) -> int:
    if isinstance(entry, Reply):
        return len(entry.parts)
    return 1 if isinstance(entry, Note) else 1 + 2 * len(entry.images)
