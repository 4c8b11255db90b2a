"""Taking out of a history what a provider has refused, or what another model would.

Each function gives the entries that must change, by id, as they must become. Nothing here decides which to try.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.prompt.entries import Call, Entry, Json, Note, Part, Reply, Result, Text, Thought, User
from keepwarm.prompt.fold import without_reasoning
from keepwarm.prompt.history import Rewrite

Changes = dict[int, Entry]

_FILTERED = "[Removed: the provider's content filter refused this.]"
_NOT_TAKEN = "[The image was removed: the model does not take it.]"
_TOO_LARGE = "[An image was removed: with it, the request was too large for the server.]"


class StandIns(Struct, frozen=True):
    """What a provider takes in place of its own model's reasoning, and of the signature on a call."""

    reasoning: Json
    call: Json


def rewrite(entries: Sequence[Entry], changes: Changes, *, bound: bool) -> Rewrite:
    """Where reasoning is `bound` to all before it, what follows the first change must go too."""
    if bound:
        first = next(index for index, entry in enumerate(entries) if entry.id in changes)
        changes = changes | without_reasoning(changes.get(entry.id, entry) for entry in entries[first:])
    return Rewrite("retract", tuple(changes.values()))


def has_images(entries: Sequence[Entry]) -> bool:
    return bool(_with_images(entries))


def without_images(entries: Sequence[Entry]) -> Changes:
    return {entry.id: replace(entry, images=(), text=f"{entry.text}\n{_NOT_TAKEN}") for entry in _with_images(entries)}


def without_largest_images(entries: Sequence[Entry]) -> Changes:
    """Shed half of the bytes that images take. Of two images alike in size, the older goes."""
    holders = _with_images(entries)
    images = [(holder, image) for holder in holders for image in holder.images]
    to_shed = sum(len(image.data) for _, image in images) / 2
    changed: dict[int, User | Result] = {}
    for holder, image in sorted(images, key=lambda pair: len(pair[1].data), reverse=True):
        if to_shed <= 0:
            break
        now = changed.get(holder.id, holder)
        left = list(now.images)
        left.remove(image)
        changed[holder.id] = replace(now, images=tuple(left), text=f"{now.text}\n{_TOO_LARGE}")
        to_shed -= len(image.data)
    return dict(changed)


def without_results(entries: Sequence[Entry]) -> Changes:
    """For a content filter."""
    results = [entry for entry in entries if isinstance(entry, Result) and entry.text != _FILTERED]
    return {result.id: replace(result, text=_FILTERED, images=(), needs=(), folded=True) for result in results}


def without_messages(entries: Sequence[Entry]) -> Changes:
    """For a content filter. Empty unless the user wrote one of them."""
    changes: Changes = {}
    for entry in entries:
        if isinstance(entry, User) and entry.text != _FILTERED:
            changes[entry.id] = replace(entry, text=_FILTERED, images=())
    if not changes:
        return {}
    return changes | without_notes(entries)


def without_notes(entries: Sequence[Entry]) -> Changes:
    """For a content filter: a note may quote a file, a hook or a command's output."""
    notes = [entry for entry in entries if isinstance(entry, Note) and not entry.native and entry.text != _FILTERED]
    return {note.id: replace(note, text=_FILTERED) for note in notes}


def without_searches(entries: Sequence[Entry]) -> Changes:
    """The provider's search blocks go, and with them the citations that point into them."""
    changes: Changes = {}
    for reply in _replies(entries):
        kept = [part for part in reply.parts if not isinstance(part, Thought) or part.is_reasoning]
        parts = [replace(part, native=None) if isinstance(part, Text) else part for part in kept]
        _note_change(changes, reply, parts)
    return changes


def with_stand_ins(entries: Sequence[Entry], stand_ins: StandIns) -> Changes:
    """For replies that came without the reasoning or the signature that their provider wants back."""
    changes: Changes = {}
    for reply in _replies(entries):
        parts = list(signed(reply.parts, stand_ins.call))
        if stand_ins.reasoning and reply.calls and not reply.thoughts:
            parts.insert(0, Thought("", stand_ins.reasoning))
        _note_change(changes, reply, parts)
    return changes


def signed(parts: tuple[Part, ...], stand_in: Json) -> tuple[Part, ...]:
    """A reply whose calls all lack a signature gets the stand-in. Of several calls only the first is ever signed."""
    if not stand_in or any(isinstance(part, Call) and part.native for part in parts):
        return parts
    return tuple(replace(part, native=stand_in) if isinstance(part, Call) else part for part in parts)


def for_another_model(entries: Sequence[Entry], stand_ins: StandIns) -> Changes:
    """Reasoning, signatures and search blocks mean nothing to another model."""
    changes: Changes = {}
    for reply in _replies(entries):
        bare = tuple(replace(part, native=None) for part in reply.parts if not isinstance(part, Thought))
        parts = list(signed(bare, stand_ins.call))
        if stand_ins.reasoning and reply.calls:
            parts.insert(0, Thought("", stand_ins.reasoning))
        _note_change(changes, reply, parts)
    return changes


def _note_change(changes: Changes, reply: Reply, parts: list[Part]) -> None:
    says_nothing = not any(isinstance(part, Text | Call) for part in parts)
    if says_nothing and tuple(parts) != reply.parts:
        parts = [Text("(searched the web)")]  # all that it did, and no provider takes an empty reply
    if tuple(parts) != reply.parts:
        changes[reply.id] = replace(reply, parts=tuple(parts))


def _replies(entries: Sequence[Entry]) -> list[Reply]:
    return [entry for entry in entries if isinstance(entry, Reply)]


def _with_images(entries: Sequence[Entry]) -> list[User | Result]:
    return [entry for entry in entries if isinstance(entry, User | Result) and entry.images]
