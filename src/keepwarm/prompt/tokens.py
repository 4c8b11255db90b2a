"""A quick guess at token counts, for decisions made before a provider has counted."""

import string
from functools import lru_cache

FRAMING = 4  # what a chat template adds around one block
IMAGE = 1_500
_SHORT = 2_000  # characters

# Each kind of character has a sign. Any other byte is of the kind "x".
_KINDS = {"a": string.ascii_letters, "0": string.digits, ".": string.punctuation, "n": "\n", " ": " \t\r"}
# A word costs a token to begin and little to go on; a run of spaces or of punctuation is nearly one token.
_WEIGHTS = {b"a": 0.075, b" a": 0.75, b".a": 0.6, b"0": 0.7, b".": 0.55, b"n": 0.8, b"n ": 0.8, b" .": 0.3, b"x": 0.25}


def _kind_of(byte: int) -> str:
    for sign, members in _KINDS.items():
        if chr(byte) in members:
            return sign
    return "x"


_TABLE = "".join(map(_kind_of, range(256))).encode()


def estimate(text: str) -> int:
    """Count by kinds of character, which tells code from prose better than length alone and is nearly as fast."""
    # A fold is weighed before every request, on much the same stubs and prose.
    return _remembered(text) if len(text) < _SHORT else _counted(text)


def _counted(text: str) -> int:
    kinds = text.encode().translate(_TABLE)
    weighed = sum(kinds.count(pattern) * weight for pattern, weight in _WEIGHTS.items())
    return round(max(weighed, len(kinds) / 8))


_remembered = lru_cache(maxsize=8192)(_counted)
