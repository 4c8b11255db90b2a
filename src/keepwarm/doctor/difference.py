"""How a request differs from its parent, in the order in which the provider renders them."""

from collections.abc import Iterator
from itertools import zip_longest

from msgspec import Struct

from keepwarm.doctor import culprits
from keepwarm.doctor.cache_rules import cache_rules
from keepwarm.doctor.credentials import masked_text
from keepwarm.doctor.findings import Miss, MissCause
from keepwarm.doctor.locate import Location, in_blocks, in_values
from keepwarm.doctor.prompts import LoggedPrompt, size
from keepwarm.wire.blocks import Block
from keepwarm.wire.fields import KEYED_SETTINGS
from keepwarm.wire.tokens import estimate

_LEAD = 32  # characters that are shown before a difference
_SHOWN = 48  # and from it on
_CAUSES: dict[str, MissCause] = {"tools": "tools", "system": "system", "messages": "history"}


class Difference(Struct, frozen=True):
    cause: MissCause
    place: Location
    culprit: str
    ahead: int = 0  # estimated tokens before it
    kept: int = 0  # those of them that the cache is sure to have

    def miss(self) -> Miss:
        place = self.place
        at = place.position
        old = masked_text(place.old, place.path)
        new = masked_text(place.new, place.path)
        return Miss(
            cause=self.cause,
            path=place.path,
            offset=place.offset,
            culprit=self.culprit,
            lead=old[max(at - _LEAD, 0) : at],
            before=old[at : at + _SHOWN],
            after=new[at : at + _SHOWN],
        )


def differences(old: LoggedPrompt, new: LoggedPrompt, length: int | None = None) -> Iterator[Difference]:
    """All that keeps `new` from extending `old`, or only its first `length` blocks of talk."""
    if old.model != new.model:
        yield Difference("model", Location("model", old.model, new.model), "model")
    yield from _settings(old, new, "", [])
    talk = old.talk[:length]
    pairs = {
        "tools": zip_longest(old.tools, new.tools),
        "system": zip_longest(old.system, new.system),
        "messages": zip_longest(talk, new.talk[: len(talk)]),
    }
    head = ("system", "tools") if cache_rules(new.model).system_first else ("tools", "system")
    passed: list[Block] = []
    for section in (*head, "messages"):
        yield from _settings(old, new, section, passed)
        for was, now in pairs[section]:
            if not _same(was, now, old.dialect == new.dialect):
                place = in_blocks(old.body, was, new.body, now)
                culprit = culprits.of_blocks(place, old, was, new, now)
                ahead = size(passed) + estimate(place.old[: place.position])
                yield Difference(_CAUSES[section], place, culprit, ahead, _kept(old, passed, ahead))
            if was:
                passed.append(was)


def carried(old: LoggedPrompt, new: LoggedPrompt) -> int:
    """Estimated tokens of `new` that stand for something in `old`, as opposed to what it adds. A summary does."""
    length = len(old.talk)
    if new.replies:
        known = [index + 1 for index in range(new.stem, len(new.talk)) if new.talk[index].text in old.texts]
        length = max(known, default=new.stem)
    return min(new.tokens_to(length), old.tokens)


def _same(old: Block | None, new: Block | None, one_dialect: bool) -> bool:
    if old is None or new is None:
        return False
    # Plain text turns do not show their dialect, and the dialects draw the boundaries of turns differently.
    return old.digest == new.digest or (not one_dialect and (old.role, old.text) == (new.role, new.text))


def _settings(old: LoggedPrompt, new: LoggedPrompt, section: str, passed: list[Block]) -> Iterator[Difference]:
    for path in KEYED_SETTINGS.get(section, ()):
        if place := in_values(old.settings[path], new.settings[path], path):
            ahead = size(passed)
            yield Difference("settings", place, "settings", ahead, _kept(old, passed, ahead))


def _kept(old: LoggedPrompt, passed: list[Block], ahead: int) -> int:
    """An automatic cache serves up to the difference; one with markers, only up to the marker before it."""
    if not old.markers:
        return ahead
    marked = [index + 1 for index, block in enumerate(passed) if block.marker]
    return size(passed[: max(marked, default=0)])
