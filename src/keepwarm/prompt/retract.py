"""Taking out of a history what a provider has refused, or what another model would."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from keepwarm.prompt.entries import Call, Entry, Json, Note, Part, Reply, Result, Thought, User, Value
from keepwarm.prompt.fold import without_reasoning
from keepwarm.prompt.history import Rewrite

_SIGNATURE = r"(?i)signature|different conversation|encrypted.content|thinking.? block"
_FILTER = r"(?i)content.(filter|policy|management|exists risk)|inappropriate|data.?inspection"
_IMAGE = r"(?i)image|vision|multimodal"
_FILTERED = "[Removed: the provider's content filter refused this.]"


class Retraction(Value, frozen=True):
    rewrite: Rewrite
    what: str
    ends_turn: bool = False  # it took the user's own message, so there is nothing left to answer


def plan(entries: Sequence[Entry], heard: int, refusal: str, *, bound: bool) -> Retraction | None:
    """What to remove, going by the refusal's words. The provider has accepted all entries up to the id `heard`."""
    new = [entry for entry in entries if entry.id > heard]
    changed: dict[int, Entry]
    ends_turn = False
    if re.search(_SIGNATURE, refusal):
        what, changed = "the model's earlier reasoning", without_reasoning(entries)
    elif re.search(_FILTER, refusal):
        results = [e for e in new if isinstance(e, Result) and e.text != _FILTERED]
        what = "the newest results"
        changed = {e.id: replace(e, text=_FILTERED, images=(), needs=(), folded=True) for e in results}
        if not changed:
            said = [e for e in new if isinstance(e, User | Note) and e.text != _FILTERED]
            what, changed = "the newest message", {e.id: replace(e, text=_FILTERED) for e in said}
            changed |= without_images(list(changed.values()))
            ends_turn = True
    else:
        what, changed = "an image", without_images(new) or without_images(entries if re.search(_IMAGE, refusal) else [])
    if not changed:
        return None
    if bound:
        changed |= without_reasoning(entries[next(i for i, entry in enumerate(entries) if entry.id in changed) :])
    return Retraction(Rewrite("retract", tuple(changed.values())), what, ends_turn)


def without_images(entries: Sequence[Entry]) -> dict[int, Entry]:
    return {
        entry.id: replace(entry, images=(), text=f"{entry.text}\n[The image was removed: the model does not take it.]")
        for entry in entries
        if isinstance(entry, User | Result) and entry.images
    }


def for_another_model(entries: Sequence[Entry], reasoning: Json, call: Json) -> dict[int, Entry]:
    """Reasoning and signatures mean nothing to another model. `reasoning` and `call` are the stand-ins it wants."""
    changed: dict[int, Entry] = {}
    for reply in entries:
        if isinstance(reply, Reply):
            parts: list[Part] = [Thought("", reasoning)] if reasoning and reply.calls else []
            kept = (part for part in reply.parts if not isinstance(part, Thought))
            parts += [replace(part, native=call if call and isinstance(part, Call) else None) for part in kept]
            if tuple(parts) != reply.parts:
                changed[reply.id] = replace(reply, parts=tuple(parts))
    return changed
