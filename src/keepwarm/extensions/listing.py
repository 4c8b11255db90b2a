"""Telling the model which skills and subagents there are: in the head at first, and later only what changes."""

from collections.abc import Iterator, Mapping
from zlib import crc32

from keepwarm.agent.views import HistoryView
from keepwarm.errors import ToolError, nearest
from keepwarm.extensions.definitions import D, Definition
from keepwarm.prompt.admit import disarm
from keepwarm.prompt.entries import Note
from keepwarm.prompt.tokens import estimate

MOST_LISTED = 60
BUDGET = 8_000  # characters, for all the descriptions of one kind
_LONGEST_DESCRIPTION = 1_024


def listing(
    kind: str, usage: str, found: Mapping[str, Definition], history: HistoryView | None = None
) -> Iterator[Note]:
    """Each has a topic of its own, so that one can change, or be said again after a compaction, without the rest."""
    prefix = f"listed {kind} "
    topics = history.topics() if history else ()
    told = [topic.removeprefix(prefix) for topic in topics if topic.startswith(prefix)]
    names = list(found)
    if names:
        yield Note(usage, f"listed {kind}s", "yes")
    sharing = min(len(names), MOST_LISTED) or 1
    width = min(BUDGET // sharing, _LONGEST_DESCRIPTION)
    for name in dict.fromkeys([*names[:MOST_LISTED], *told]):
        if name in found:
            whole = found[name].description
            shown = whole if len(whole) <= width else whole[:width] + "…"
            # The value is that of the whole description: a newcomer narrows the others' share, which is no news.
            value = f"{crc32(whole.encode()):x}"
            yield Note(disarm(f"{kind.title()} {name}: {shown}"), prefix + name, value)
        else:
            yield Note(f"The {kind} {name} is gone.", prefix + name, "")
    if len(names) > MOST_LISTED:
        yield Note(f"There are more {kind}s: ask for one by a keyword to see their names.", f"more {kind}s", "yes")


def listed_tokens(kind: str, found: Mapping[str, Definition]) -> dict[str, int]:
    """What each takes in the head, by name."""
    prefix = f"listed {kind} "
    notes = (note for note in listing(kind, "", found) if note.topic.startswith(prefix))
    return {note.topic.removeprefix(prefix): estimate(note.text) for note in notes}


def chosen(kind: str, name: str, found: Mapping[str, D]) -> D:
    """The one that the model named. Failing that, it is told of those that mention the word."""
    if name in found:
        return found[name]
    word = name.lower()
    close = [key for key, one in found.items() if word in f"{key} {one.description}".lower()]
    names = ", ".join((close or list(found))[:MOST_LISTED])
    choice = f"Choose from: {names}." if names else "None is defined; go on without."
    raise ToolError(f"There is no {kind} {name!r}.{nearest(name, found)} {choice}")
