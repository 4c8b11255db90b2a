"""How a request differs from its parent, in the order in which the provider renders them."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from keepwarm.doctor import culprits
from keepwarm.doctor.findings import Cause, Miss
from keepwarm.doctor.locate import Place, in_blocks, in_values
from keepwarm.doctor.prompts import SETTINGS, Prompt, size
from keepwarm.doctor.rates import rates
from keepwarm.wire.blocks import Block
from keepwarm.wire.tokens import estimate

_LEAD, _SHOWN = 32, 48  # characters before a difference, and from it on
_CAUSES: dict[str, Cause] = {"tools": "tools", "system": "system", "messages": "history"}


class Difference(NamedTuple):
    cause: Cause
    place: Place
    culprit: str
    ahead: int = 0  # estimated tokens before it
    kept: int = 0  # those of them that the cache is sure to have

    def miss(self) -> Miss:
        path, old, new, _ = self.place
        at = self.place.position
        return Miss(
            cause=self.cause,
            path=path,
            offset=self.place.offset,
            culprit=self.culprit,
            lead=old[max(at - _LEAD, 0) : at],
            before=old[at : at + _SHOWN],
            after=new[at : at + _SHOWN],
        )


def differences(old: Prompt, new: Prompt, length: int | None = None) -> Iterator[Difference]:
    """All that keeps `new` from extending `old`, or only its first `length` blocks of talk."""
    if old.model != new.model:
        yield Difference("model", Place("model", old.model, new.model), "model")
    yield from _settings(old, new, "", [])
    head = [("tools", old.tools, new.tools), ("system", old.system, new.system)]
    talk = old.talk[:length]
    passed: list[Block] = []
    for section, olds, news in (*head[:: -1 if rates(new.model).system_first else 1], ("messages", talk, new.talk)):
        yield from _settings(old, new, section, passed)
        for was, now in zip_longest(olds, news[: len(olds)] if section == "messages" else news):
            if not _same(was, now, old.dialect == new.dialect):
                place = in_blocks(old.body, was, new.body, now)
                within = estimate(place.old[: place.position])
                culprit = culprits.of_blocks(place, old, was, new, now)
                yield Difference(_CAUSES[section], place, culprit, *_kept(old, passed, within))
            if was:
                passed.append(was)


def _same(old: Block | None, new: Block | None, one_dialect: bool) -> bool:
    if old is None or new is None:
        return False
    # Plain text turns do not show their dialect, and the dialects draw the boundaries of turns differently.
    return old.digest == new.digest or (not one_dialect and (old.role, old.text) == (new.role, new.text))


def _settings(old: Prompt, new: Prompt, section: str, passed: list[Block]) -> Iterator[Difference]:
    for path in SETTINGS.get(section, ()):
        if place := in_values(old.settings[path], new.settings[path], path):
            yield Difference("settings", place, "settings", *_kept(old, passed, 0))


def _kept(old: Prompt, passed: list[Block], within: int) -> tuple[int, int]:
    """An automatic cache serves up to the difference; one with markers, only up to the marker before it."""
    ahead = size(passed) + within
    marked = max((index + 1 for index, block in enumerate(passed) if block.marker), default=0)
    return ahead, size(passed[:marked]) if old.markers else ahead


def carried(old: Prompt, new: Prompt) -> int:
    """Estimated tokens of `new` that stand for something in `old`, as opposed to what it adds. A summary does."""
    known = (index + 1 for index in reversed(range(new.stem, len(new.talk))) if new.talk[index].text in old.texts)
    return min(new.tokens_to(next(known, new.stem) if new.replies else len(old.talk)), old.tokens)
