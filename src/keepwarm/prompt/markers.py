"""Where cache markers go, and what they keep alive: pure functions of the history."""

from collections.abc import Callable, Sequence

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
    last_reply = _last_index(entries, lambda entry: isinstance(entry, Reply))
    newest = _last_markable(entries)
    previous = _last_markable(entries[:last_reply])  # where the previous request ended
    # An image is never marked, and it can follow the previous marker: count from that marker.
    start = _last_index(entries[:last_reply], lambda entry: entry.id == previous)
    out_of_reach = sum(map(_blocks, entries[start:])) > LOOK_BACK
    if style == "two":
        earlier = previous if out_of_reach else 0
    else:
        earlier = _spare_marker(history, previous, out_of_reach)
    session = style == "four" and bool(history.head.session)
    return Marks(static=True, session=session, entries=frozenset({earlier, newest} - {0}))


def surviving(history: History, index: int) -> int:
    """Estimated tokens that the cache still has when the entry at `index` is the first to differ. -1 is the head."""
    if index < 0:
        return 0
    before = history.entries[:index]
    match history.setup.markers:
        case "none":
            return history.head.tokens + sum(entry.tokens for entry in before)
        case "four":
            anchor = next((i + 1 for i, entry in enumerate(before) if entry.id == history.cached_anchor), 0)
            return history.head.tokens + sum(entry.tokens for entry in before[:anchor])
        case _:
            return history.head.shared_tokens


def _spare_marker(history: History, previous: int, out_of_reach: bool) -> int:
    """Only a marked entry stays alive. After a fold this one keeps the folded part, so the next rewrites less."""
    anchor = history.cached_anchor or history.anchor
    just_folded = history.cached_anchor != history.anchor
    if not anchor or (out_of_reach and not just_folded):
        return previous
    return anchor


def _last_index(entries: Sequence[Entry], fits: Callable[[Entry], bool]) -> int:
    """0 if none fits."""
    for index in reversed(range(len(entries))):
        if fits(entries[index]):
            return index
    return 0


def _last_markable(entries: Sequence[Entry]) -> int:
    for entry in reversed(entries):
        is_native = isinstance(entry, Note) and entry.native
        if not isinstance(entry, Reply) and not is_native:
            return entry.id
    return 0


def _blocks(entry: Entry) -> int:
    if isinstance(entry, Reply):
        return len(entry.parts)
    if isinstance(entry, Note):
        return 1
    return 1 + 2 * len(entry.images)
