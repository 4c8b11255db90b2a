"""What to try when a provider refuses a request, the least drastic first."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.prompt import retract
from keepwarm.prompt.history import History, Rewrite
from keepwarm.prompt.retract import Changes, StandIns
from keepwarm.providers.failures import Suspect
from keepwarm.providers.profile import Profile


class Remedy(Struct, frozen=True):
    rewrite: Rewrite
    told: str  # to the user
    ends_turn: bool = False  # it takes the user's own message, so there is nothing left to answer


def for_refusal(suspect: Suspect, history: History, accepted: int, profile: Profile) -> list[Remedy]:
    """Each applies to the history as it is now. The provider has accepted all entries up to the id `accepted`."""
    if suspect == "roles":
        return _alternating(history)
    remedies: list[Remedy] = []
    for removal in _removals(suspect, history, accepted, profile):
        if not removal.changes:
            continue
        rewrite = retract.rewrite(history.entries, removal.changes, bound=profile.bound_reasoning)
        if all(rewrite != earlier.rewrite for earlier in remedies):
            remedies.append(Remedy(rewrite, removal.told, removal.ends_turn))
    return remedies


def for_size(history: History, profile: Profile) -> Remedy | None:
    """For a request of too many bytes. None if it holds no image."""
    changes = retract.without_largest_images(history.entries)
    if not changes:
        return None
    rewrite = retract.rewrite(history.entries, changes, bound=profile.bound_reasoning)
    return Remedy(rewrite, "Removed the largest images from the conversation")


class _Removal(Struct, frozen=True):
    changes: Changes
    told: str
    ends_turn: bool = False


def _removals(suspect: Suspect, history: History, accepted: int, profile: Profile) -> Iterator[_Removal]:
    entries = history.entries
    new = [entry for entry in entries if entry.id > accepted]
    if suspect in ("image", "unknown"):
        yield _Removal(retract.without_images(new), "Removed an image from the conversation")
    if suspect == "image":
        yield _Removal(retract.without_images(entries), "Removed all images from the conversation")
    if suspect == "reasoning":
        yield _Removal(retract.with_stand_ins(entries, profile.stand_ins), "Marked the replies that lack a signature")
        unsigned = retract.for_another_model(entries, profile.stand_ins)
        yield _Removal(unsigned, "Removed the model's earlier reasoning from the conversation")
        upstream = retract.with_stand_ins(entries, StandIns({}, profile.upstream_call))
        yield _Removal(upstream, "Marked the replies that lack a signature")
    if suspect == "search":
        yield _Removal(retract.without_searches(entries), "Removed earlier web searches from the conversation")
    if suspect == "content":
        results = retract.without_results(new)
        yield _Removal(results, "Removed the newest results from the conversation")
        if messages := retract.without_messages(new):
            yield _Removal(results | messages, "Removed the newest message from the conversation", ends_turn=True)
        else:
            yield _Removal(results | retract.without_notes(new), "Removed the newest results and notes")


def _alternating(history: History) -> list[Remedy]:
    setup = history.setup
    if setup.style.alternate_roles:
        return []
    setup = replace(setup, style=replace(setup.style, alternate_roles=True))
    return [Remedy(Rewrite("retract", setup=setup), "From now on a short reply stands between any two messages")]
