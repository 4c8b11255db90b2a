"""The path and the byte at which two values part."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

from keepwarm.sequences import common_start
from keepwarm.wire.blocks import Block, Json, compact, without_markers

_STEP = re.compile(r"\.?([^.\[]+)|\[(\d+)]")
_ABSENT: Any = object()
_SECTIONS = ("tools", "system", "messages")
# The keys under which the dialects keep each of a block's fields.
_FIELDS = {
    "role": ("role",),
    "call_id": ("call_id", "tool_use_id", "tool_call_id", "id"),
    "name": ("name",),
    "signature": ("signature", "encrypted_content", "data"),
}


class Place(NamedTuple):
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


def in_values(old: Any, new: Any, path: str) -> Place | None:
    """The innermost value that holds the first difference. The order of keys counts."""
    if isinstance(old, dict) and isinstance(new, dict):
        for old_key, new_key in zip_longest(old, new, fillvalue=_ABSENT):
            if old_key == new_key:
                if place := in_values(old[old_key], new[new_key], f"{path}.{new_key}"):
                    return place
            elif old_key is not _ABSENT and old_key not in new:
                return Place(f"{path}.{old_key}", _text(old[old_key]), "")
            elif new_key not in old:
                return Place(f"{path}.{new_key}", "", _text(new[new_key]))
            else:
                return Place(path, compact(old), compact(new), reordered=True)
        return None
    if isinstance(old, list) and isinstance(new, list):
        pairs = enumerate(zip_longest(old, new, fillvalue=_ABSENT))
        return next(filter(None, (in_values(*pair, f"{path}[{index}]") for index, pair in pairs)), None)
    return None if type(old) is type(new) and old == new else Place(path, _text(old), _text(new))


def in_blocks(old_body: Json, old: Block | None, new_body: Json, new: Block | None) -> Place:
    """Where two blocks that take the same position differ. The path is the new body's, unless the value is gone."""
    if old is None or new is None or (old.kind, old.section) != (new.kind, new.section) or _shifted(old, new):
        if old and (new is None or _order(old) < _order(new) or old.kind == "reasoning"):
            return Place(old.path, old.text or old.signature, "")
        assert new
        return Place(new.path, old.text if old and _order(old) == _order(new) else "", new.text)
    if old.text != new.text:
        values = _value(old_body, old), _value(new_body, new)
        return in_values(*values, new.path) or Place(new.path, old.text, new.text)
    for field, keys in _FIELDS.items():
        if (was := getattr(old, field)) != (now := getattr(new, field)):
            owners = reversed(list(_walk(new_body, new.path))[: -1 if new.text else None])
            found = (f"{p}.{key}" for p, o in owners if isinstance(o, dict) for key in keys if o.get(key) == now)
            return Place(next(found, new.path), was, now)
    return Place(new.path, "", new.text)  # the same text, but a turn's boundary has moved


def _order(block: Block) -> tuple[int, int]:
    return _SECTIONS.index(block.section), block.message


def _shifted(old: Block, new: Block) -> bool:
    """One of them goes on with a message where the other starts the next."""
    return old.opens != new.opens and old.message != new.message


def _text(value: object) -> str:
    return value if isinstance(value, str) else "" if value is _ABSENT or value is None else compact(value)


def _value(body: Json, block: Block) -> Any:
    *_, (_, value) = _walk(body, block.path)
    return without_markers(value) if isinstance(value, dict) and block.kind != "call" else value


def _walk(body: Json, path: str) -> Iterator[tuple[str, Any]]:
    """Each value on the way down a block's path."""
    value: Any = body
    for step in _STEP.finditer(path):
        value = value.get(step[1]) if step[1] else value[int(step[2])]
        yield path[: step.end()], value
