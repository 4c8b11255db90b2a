"""Where the values of a JSON text stand, so that one can be replaced and every other byte kept."""

import json
import re
from collections.abc import Iterator

_DECODER = json.JSONDecoder()
_BETWEEN = re.compile(r"[\s,:]*")


def items(text: str, start: int) -> list[slice]:
    """The items of the array that begins at `start`. The text must be valid JSON."""
    return list(_inside(text, start))


def members(text: str, start: int) -> dict[str, slice]:
    """The values of the object that begins at `start`, by key."""
    spans = list(_inside(text, start))
    keys = [json.loads(text[span]) for span in spans[::2]]
    return dict(zip(keys, spans[1::2], strict=True))


def _inside(text: str, start: int) -> Iterator[slice]:
    position = _skip(text, start + 1)
    while text[position] not in "]}":
        end = _DECODER.raw_decode(text, position)[1]
        yield slice(position, end)
        position = _skip(text, end)


def _skip(text: str, position: int) -> int:
    between = _BETWEEN.match(text, position)
    assert between
    return between.end()
