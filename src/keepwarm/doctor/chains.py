"""Which earlier request a request goes on from.

A request's parent is the one that drew its last reply. If the log holds exactly that, the request only appends,
whatever was sent in between: so retries, forks, side requests and other conversations disturb nothing. If not, the
parent is the recent request that it most resembles, and something was changed. With no such request, it starts cold,
unless it holds one reply that only a waiting opening can have drawn.
"""

from collections import OrderedDict

from msgspec import Struct

from keepwarm.doctor.prompts import HeadKey, LoggedPrompt
from keepwarm.sequences import common_start

_MOST_REMEMBERED = 50_000  # requests that can be recognised as a prefix
_MOST_HELD = 256  # requests that can be compared in full
_FEWEST_HELD = 4
_MOST_WEIGHT = 48 << 20  # roughly their bytes
_BLOCK_WEIGHT = 500


class PastRequest(Struct, eq=False, kw_only=True):
    """What is remembered of a request."""

    request: int
    chain: int
    length: int  # blocks of talk
    tokens: int  # estimated
    counted: int | None  # tokens of it that the provider is known to have seen
    cached: bool  # the provider reported a read or a write
    used: float | None  # when it was last sent or extended
    lifetime: float | None
    marker: int | None  # its last marked block
    marked_tokens: int  # estimated, up to there
    images: bool
    side: bool
    parent: int | None
    continued: bool = False


class Ancestry(Struct, frozen=True):
    parent: PastRequest
    prompt: LoggedPrompt | None = None  # the parent's, unless the request extends it exactly
    shared: int | None = None  # for a fork of which the log lacks the trunk: the blocks of talk before it
    ancestor: PastRequest | None = None  # the longest request that it does extend

    @property
    def only_appends(self) -> bool:
        return self.prompt is None

    @property
    def extended_tokens(self) -> int:
        return self.ancestor.tokens if self.ancestor else 0


class _HeldRequest(Struct, frozen=True):
    past: PastRequest
    prompt: LoggedPrompt
    weight: int


class _Fit(Struct, frozen=True, order=True, kw_only=True):
    """How well a request fits as a parent. Fields are compared in this order, and more is better."""

    related: bool
    drew_last_reply: bool
    same_opening: bool
    blocks_shared: int
    blocks_kept: int  # the negative of those that are gone
    head_parts_shared: int
    likeness: float  # of the first blocks that differ
    request: int


class _Match(Struct, frozen=True):
    fit: _Fit
    ancestry: Ancestry


class Chains:
    def __init__(self) -> None:
        self._remembered: OrderedDict[tuple[HeadKey, int], PastRequest] = OrderedDict()  # by head and prefix
        self._held: dict[int, _HeldRequest] = {}
        self._weight = 0
        self._midway = False  # some conversation began before the log did

    def find(self, new: LoggedPrompt, declared: str, gaps: bool) -> Ancestry | None:
        """`gaps` says that requests before this one were unreadable or went unanswered."""
        ancestor = self._extended(new)
        if ancestor and ancestor.length >= new.stem and (new.replies or not ancestor.continued):
            return Ancestry(ancestor)
        held = [each for each in self._held.values() if not each.past.side]
        matches = filter(None, (_match(each, new, ancestor) for each in held))
        if best := max(matches, key=lambda match: match.fit, default=None):
            return best.ancestry
        if ancestor:
            is_same_opening = ancestor.length == len(new.talk)
            return None if is_same_opening else Ancestry(ancestor)
        candidates = [each for each in held if each.prompt.head == new.head]
        is_summary = declared and declared != "rewind"  # which may leave nothing of the talk to go by
        if not is_summary:
            if len(new.replies) != 1 or gaps or self._midway:
                return None
            # A new conversation would hold no reply. In a whole log, this one answered an opening that has changed.
            candidates = [each for each in candidates if not (each.prompt.replies or each.past.continued)]
        return Ancestry(candidates[-1].past, candidates[-1].prompt) if candidates else None

    def add(self, past: PastRequest, prompt: LoggedPrompt, parent: PastRequest | None) -> None:
        key = prompt.head, prompt.prefixes[-1]
        self._remembered[key] = past
        self._remembered.move_to_end(key)
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered.popitem(last=False)
        if parent:
            parent.continued = parent.continued or bool(prompt.replies)
            self._release(parent.parent)  # the parent stays, in case this one is a side request
        elif prompt.replies:
            self._midway = True
        weight = sum(len(block.text) + _BLOCK_WEIGHT for block in prompt.blocks)
        self._held[past.request] = _HeldRequest(past, prompt, weight)
        self._weight += weight
        while self._holds_too_much():
            self._release(next(iter(self._held)))

    def _holds_too_much(self) -> bool:
        if len(self._held) <= _FEWEST_HELD:
            return False
        return len(self._held) > _MOST_HELD or self._weight > _MOST_WEIGHT

    def _extended(self, new: LoggedPrompt) -> PastRequest | None:
        """The longest request that `new` extends. When a whole run is repeated, that of the present run."""
        found = list(filter(None, (self._remembered.get((new.head, prefix)) for prefix in new.prefixes[1:])))
        drew_last_reply = [past for past in found if past.length >= new.stem]
        if drew_last_reply:
            return max(drew_last_reply, key=lambda past: (past.chain, past.length))
        return max(found, key=lambda past: past.length, default=None)

    def _release(self, request: int | None) -> None:
        if request in self._held:
            self._weight -= self._held.pop(request).weight


def _match(held: _HeldRequest, new: LoggedPrompt, ancestor: PastRequest | None) -> _Match | None:
    """How well a request fits as the parent; None if the two are not of one conversation."""
    past = held.past
    old = held.prompt
    same = common_start(old.prefixes, new.prefixes) - 1
    whole = same == len(old.talk)
    if ancestor and (past.chain != ancestor.chain or (whole and same <= ancestor.length)):
        return None
    if whole and not old.replies and new.replies:
        # A side request, such as one for a title, may hold the user's first words too.
        drew_the_reply = len(new.replies) == 1 and old.model == new.model
        related = drew_the_reply or _same_agent(old, new)
    elif old.replies or new.replies:
        related = whole or _edited(old, new, same)
    else:
        related = not past.continued and _reopened(old, new, whole)
    forked = not related and same >= new.stem > 0
    if not (related or forked):
        return None
    opening = old.replies[0] if old.replies else len(old.talk)
    one_ends = whole or same == len(new.talk)
    fit = _Fit(
        related=related,
        drew_last_reply=whole and same >= new.stem,
        same_opening=same >= opening,
        blocks_shared=sum(1 for block in new.talk[: new.stem] if block.text in old.texts),
        blocks_kept=-len(old.texts - new.texts),
        head_parts_shared=-old.head.differences(new.head),
        likeness=1 if one_ends else _likeness(old.talk[same].text, new.talk[same].text),
        request=past.request,
    )
    return _Match(fit, Ancestry(past, old, same if forked else None, ancestor))


def _reopened(old: LoggedPrompt, new: LoggedPrompt, whole: bool) -> bool:
    """Before any reply, only the same words to much the same agent make one conversation."""
    if not old.talk or not new.talk:
        return False
    if whole:
        return _same_agent(old, new)
    old_last = old.talk[-1]
    new_last = new.talk[-1]
    goes_on = new_last.message > old_last.message and old_last.text != new_last.text
    return goes_on and old.head == new.head and old_last.text in new.texts


def _edited(old: LoggedPrompt, new: LoggedPrompt, same: int) -> bool:
    """Whether `new` holds the conversation of `old` with something changed, rather than another way on from there."""
    if same == len(new.talk):
        return False
    later = {block.text for block in new.talk[same:]}
    again = [block for block in old.talk[same + 1 :] if block.text in later]
    alike = _likeness(old.talk[same].text, new.talk[same].text) > 1 / 3
    next_step = len(new.replies) == len(old.replies) + 1
    further = len(new.replies) > len(old.replies)
    if not old.replies:
        same_task = alike or old.talk[-1].text in later
        return same_task and (next_step or (alike and old.head == new.head))
    if same > old.stem and further:
        return next_step or alike or bool(again)
    if not (same or alike or further or new.talk[0].text in old.texts):
        return False  # another task, which has come just as far
    spoke_alike = same >= old.replies[0] or any(block.role == "assistant" for block in again)
    shares_half = 2 * (same + len(again)) >= min(len(old.talk), len(new.talk)) - 2
    return bool(again) and spoke_alike and shares_half


def _same_agent(old: LoggedPrompt, new: LoggedPrompt) -> bool:
    return old.head.differences(new.head) <= 1 or _likeness(_system_text(old), _system_text(new)) > 0.5


def _system_text(prompt: LoggedPrompt) -> str:
    return "".join(block.text for block in prompt.system)


def _likeness(old: str, new: str) -> float:
    """The share of the shorter text that the two have in common at their ends."""
    at_ends = common_start(old, new) + common_start(old[::-1], new[::-1])
    shorter = max(min(len(old), len(new)), 1)
    return min(at_ends / shorter, 1)
