"""The path and the byte at which two values part."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from msgspec import Struct

from keepwarm.sequences import common_start
from keepwarm.wire.blocks import Block, Json, compact, without_markers
from keepwarm.wire.fields import BLOCK_KEYS

_STEP = re.compile(r"\.?([^.\[]+)|\[(\d+)]")
_ABSENT: Any = object()
_SECTIONS = ("tools", "system", "messages")


class Location(Struct, frozen=True):
    """Two texts that differ. A value that is no string stands as its compact JSON, and an absent one as nothing."""

    path: str
    old: str
    new: str
    reordered: bool = False  # an object with the same keys in another order

    @property
    def position(self) -> int:
        return common_start(self.old, self.new)

    @property
    def offset(self) -> int:
        return common_start(self.old.encode(errors="surrogatepass"), self.new.encode(errors="surrogatepass"))


def in_values(old: Any, new: Any, path: str) -> Location | None:
    """The innermost value that holds the first difference. The order of keys counts."""
    if isinstance(old, dict) and isinstance(new, dict):
        return _in_objects(old, new, path)
    if isinstance(old, list) and isinstance(new, list):
        for index, (was, now) in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            if place := in_values(was, now, f"{path}[{index}]"):
                return place
        return None
    if type(old) is type(new) and old == new:
        return None
    return Location(path, _text(old), _text(new))


def _in_objects(old: Json, new: Json, path: str) -> Location | None:
    for old_key, new_key in zip_longest(old, new, fillvalue=_ABSENT):
        if old_key == new_key:
            if place := in_values(old[old_key], new[new_key], f"{path}.{new_key}"):
                return place
        elif old_key is not _ABSENT and old_key not in new:
            return Location(f"{path}.{old_key}", _text(old[old_key]), "")
        elif new_key not in old:
            return Location(f"{path}.{new_key}", "", _text(new[new_key]))
        else:
            return Location(path, compact(old), compact(new), reordered=True)
    return None


def in_blocks(old_body: Json, old: Block | None, new_body: Json, new: Block | None) -> Location:
    """Where two blocks that take the same position differ. The path is the new body's, unless the value is gone."""
    if old is None or new is None or (old.kind, old.section) != (new.kind, new.section) or _shifted(old, new):
        return _added_or_gone(old, new)
    if old.text != new.text:
        place = in_values(_value(old_body, old), _value(new_body, new), new.path)
        return place or Location(new.path, old.text, new.text)
    for field, keys in BLOCK_KEYS.items():
        was = getattr(old, field)
        now = getattr(new, field)
        if was != now:
            return Location(_path_of_field(new_body, new, keys, now), was, now)
    return Location(new.path, "", new.text)  # the same text, but a turn's boundary has moved


def _added_or_gone(old: Block | None, new: Block | None) -> Location:
    if old and (new is None or _order(old) < _order(new) or old.kind == "reasoning"):
        return Location(old.path, old.text or old.signature, "")
    assert new
    replaced = old.text if old and _order(old) == _order(new) else ""
    return Location(new.path, replaced, new.text)


def _path_of_field(body: Json, block: Block, keys: tuple[str, ...], value: str) -> str:
    """Where the nearest object around a block has this value under one of these keys."""
    owners = list(_walk(body, block.path))
    if block.text:
        owners.pop()  # the text itself
    for path, owner in reversed(owners):
        for key in keys if isinstance(owner, dict) else ():
            if owner.get(key) == value:
                return f"{path}.{key}"
    return block.path


def _order(block: Block) -> tuple[int, int]:
    return _SECTIONS.index(block.section), block.message


def _shifted(old: Block, new: Block) -> bool:
    """One of them goes on with a message where the other starts the next."""
    return old.opens != new.opens and old.message != new.message


def _text(value: object) -> str:
    if value is _ABSENT or value is None:
        return ""
    return value if isinstance(value, str) else compact(value)


def _value(body: Json, block: Block) -> Any:
    _, value = list(_walk(body, block.path))[-1]
    return without_markers(value) if isinstance(value, dict) and block.kind != "call" else value


def _walk(body: Json, path: str) -> Iterator[tuple[str, Any]]:
    """Each value on the way down a block's path."""
    value: Any = body
    for step in _STEP.finditer(path):
        value = value.get(step[1]) if step[1] else value[int(step[2])]
        yield path[: step.end()], value
