"""Which earlier request a request goes on from.

A request's parent is the one that drew its last reply. If the log holds exactly that, the request only appends,
whatever was sent in between: so retries, forks, side requests and other conversations disturb nothing. If not, the
parent is the recent request that it most resembles, and something was changed. With no such request, it starts cold,
unless it holds one reply that only a waiting opening can have drawn.
"""

from collections import OrderedDict
from typing import NamedTuple

from msgspec import Struct

from keepwarm.doctor.prompts import Prompt
from keepwarm.sequences import common_start

_MOST_REMEMBERED = 50_000  # requests that can be recognised as a prefix
_MOST_HELD, _MOST_WEIGHT = 256, 48 << 20  # requests, and roughly their bytes, that can be compared in full
_BLOCK_WEIGHT = 500


class Sent(Struct, eq=False):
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


class Kin(NamedTuple):
    parent: Sent
    prompt: Prompt | None = None  # the parent's, unless the request extends it exactly
    shared: int | None = None  # for a fork of which the log lacks the trunk: the blocks of talk before it
    ancestor: Sent | None = None  # the longest request that it does extend


class Chains:
    def __init__(self) -> None:
        self._remembered: OrderedDict[tuple[object, int], Sent] = OrderedDict()
        self._held: dict[int, tuple[Sent, Prompt, int]] = {}
        self._weight = 0
        self._midway = False  # some conversation began before the log did

    def find(self, new: Prompt, declared: str, gaps: bool) -> Kin | None:
        """`gaps` says that requests before this one were unreadable or went unanswered."""
        ancestor = self._extended(new)
        if ancestor and ancestor.length >= new.stem and (new.replies or not ancestor.continued):
            return Kin(ancestor)
        held = [(sent, old) for sent, old, _ in self._held.values() if not sent.side]
        ranked = [found for sent, old in held if (found := _resemblance(sent, old, new, ancestor))]
        if ranked:
            return max(ranked, key=lambda found: found[0])[1]
        if ancestor:
            return Kin(ancestor) if ancestor.length < len(new.talk) else None  # or it is the same opening, anew
        if declared and declared != "rewind":  # a summary may leave nothing of the talk to go by
            return next((Kin(sent, old) for sent, old in reversed(held) if old.head == new.head), None)
        if len(new.replies) != 1 or gaps or self._midway:
            return None
        # A new conversation would hold no reply. In a whole log, this one answered an opening that has since changed.
        waiting = ((sent, old) for sent, old in reversed(held) if not (old.replies or sent.continued))
        return next((Kin(sent, old) for sent, old in waiting if old.head == new.head), None)

    def add(self, sent: Sent, prompt: Prompt, parent: Sent | None) -> None:
        key = prompt.head, prompt.prefixes[-1]
        self._remembered[key] = sent
        self._remembered.move_to_end(key)
        if len(self._remembered) > _MOST_REMEMBERED:
            self._remembered.popitem(last=False)
        if parent:
            parent.continued = parent.continued or bool(prompt.replies)
            self._release(parent.parent)  # the parent stays, in case this one is a side request
        elif prompt.replies:
            self._midway = True
        weight = sum(len(block.text) + _BLOCK_WEIGHT for block in prompt.blocks)
        self._held[sent.request] = sent, prompt, weight
        self._weight += weight
        while len(self._held) > _MOST_HELD or (self._weight > _MOST_WEIGHT and len(self._held) > 4):
            self._release(next(iter(self._held)))

    def _extended(self, new: Prompt) -> Sent | None:
        """The longest request that `new` extends. When a whole run is repeated, that of the present run."""
        found = [sent for prefix in new.prefixes[1:] if (sent := self._remembered.get((new.head, prefix)))]
        return max(found, key=lambda sent: (sent.chain if sent.length >= new.stem else -1, sent.length), default=None)

    def _release(self, request: int | None) -> None:
        if request in self._held:
            self._weight -= self._held.pop(request)[2]


def _resemblance(sent: Sent, old: Prompt, new: Prompt, ancestor: Sent | None) -> tuple[tuple[float, ...], Kin] | None:
    """How well `old` fits as the parent, as a rank; None if the two are not of one conversation."""
    same = common_start(old.prefixes, new.prefixes) - 1
    whole = same == len(old.talk)
    if ancestor and (sent.chain != ancestor.chain or (whole and same <= ancestor.length)):
        return None
    if not (old.replies or new.replies):
        related = not sent.continued and _reopened(old, new, whole)
    else:
        related = whole or _edited(old, new, same)
    forked = not related and bool(new.replies) and same >= new.stem > 0
    if not (related or forked):
        return None
    rank = (
        related,
        whole and same >= new.stem,
        same >= (old.replies[0] if old.replies else len(old.talk)),  # the same opening
        sum(block.text in old.texts for block in new.talk[: new.stem]),
        -len(old.texts - new.texts),
        _heads_apart(old, new) * -1,
        1 if whole or same == len(new.talk) else _likeness(old.talk[same].text, new.talk[same].text),
        sent.request,
    )
    return rank, Kin(sent, old, same if forked else None, ancestor)


def _reopened(old: Prompt, new: Prompt, whole: bool) -> bool:
    """Before any reply, only the same words to much the same agent make one conversation."""
    if not old.talk or not new.talk:
        return False
    if whole:
        texts = ("".join(block.text for block in prompt.system) for prompt in (old, new))
        return _heads_apart(old, new) <= 1 or _likeness(*texts) > 0.5
    goes_on = new.talk[-1].message > old.talk[-1].message and old.talk[-1].text != new.talk[-1].text
    return goes_on and old.head == new.head and old.talk[-1].text in new.texts


def _edited(old: Prompt, new: Prompt, same: int) -> bool:
    """Whether `new` holds the conversation of `old` with something changed, rather than another way on from there."""
    if same == len(new.talk):
        return False
    later = {block.text for block in new.talk[same:]}
    again = [block for block in old.talk[same + 1 :] if block.text in later]
    alike = _likeness(old.talk[same].text, new.talk[same].text) > 1 / 3
    next_step = len(new.replies) == len(old.replies) + 1
    if not old.replies:
        return (alike or old.talk[-1].text in later) and (next_step or (alike and old.head == new.head))
    if same > old.stem and len(new.replies) > len(old.replies):
        return next_step or alike or bool(again)
    if not (same or alike or len(new.replies) > len(old.replies) or new.talk[0].text in old.texts):
        return False  # another task, which has come just as far
    spoke_alike = same >= old.replies[0] or any(block.role == "assistant" for block in again)
    return bool(again) and spoke_alike and 2 * (same + len(again)) >= min(len(old.talk), len(new.talk)) - 2


def _heads_apart(old: Prompt, new: Prompt) -> int:
    return sum(was != now for was, now in zip(old.head, new.head, strict=True))


def _likeness(old: str, new: str) -> float:
    """The share of the shorter text that the two have in common at their ends."""
    return min((common_start(old, new) + common_start(old[::-1], new[::-1])) / max(min(len(old), len(new)), 1), 1)
