"""Keeping credentials out of what the doctor records and prints. A mask keeps the length, and so every offset."""

import re
from collections.abc import Iterable

from keepwarm.wire.blocks import compact

_HEADER = re.compile(r"auth|(?<!routing-)(?<!idempotency-)key|token|secret|cookie|password|^sig", re.IGNORECASE)
_FIELD = re.compile(r'("(?:api[-_]?key|x-api-key|authorization(?:_token)?)":")((?:[^"\\]|\\.)*)', re.IGNORECASE)
_PATH = re.compile(r"\.headers\b|(?:api[-_]?key|authorization(?:_token)?|password|secret)$", re.IGNORECASE)
_IN_TEXT = re.compile(
    r"""(Bearer\s|Basic\s|\bsk-|\bgh[pousr]_|\bAIza|\bAKIA|(?:key|token|secret|password)\\?["']?\s?[=:]\s?\\?["']?)"""
    r"([\w.+/=~-]{12,})",
    re.IGNORECASE,
)
_SHORTEST = 12  # characters; anything shorter is a placeholder, and would match ordinary words


def in_headers(headers: Iterable[tuple[str, str]]) -> set[str]:
    """The credentials among these names and values."""
    found: set[str] = set()
    for name, value in headers:
        if _HEADER.search(name):
            found.update(word for word in re.split(r"[\s;=]+", value) if len(word) >= _SHORTEST)
    return found


def masked_json(text: str, known: Iterable[str]) -> str:
    """Compact JSON without its credential fields, and without known ones: an agent may have read its own key."""
    text = _FIELD.sub(_mask, text)
    for secret in sorted(known, key=len, reverse=True):
        text = text.replace(compact(secret)[1:-1], "*" * len(secret))
    return text


def masked_text(text: str, path: str = "") -> str:
    """Logged text that is about to be shown, without what looks like a credential. `path` is where it stood."""
    if _PATH.search(path):
        return "*" * len(text)
    return _IN_TEXT.sub(_mask, _FIELD.sub(_mask, text))


def _mask(found: re.Match[str]) -> str:
    return found[1] + "*" * len(found[2])
