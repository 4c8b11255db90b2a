"""Take one change back out of a file that has been changed again since."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import pairwise

from keepwarm.sequences import common_ends

_Hunk = tuple[int, int, tuple[bytes, ...]]  # lines start:end give way to these


def take_back(before: bytes, after: bytes, now: bytes) -> bytes | None:
    """`now` without the change from `before` to `after`, or None if the later change touches the same lines."""
    for encoding in ("utf-16-le", "utf-16-be"):
        if all(data.startswith("\ufeff".encode(encoding)) for data in (before, after, now)):
            try:
                merged = _merge(*(data.decode(encoding).encode() for data in (before, after, now)))
            except UnicodeError:
                return None
            return None if merged is None else merged.decode().encode(encoding)
    return _merge(before, after, now)


def _merge(before: bytes, after: bytes, now: bytes) -> bytes | None:
    if any(b"\0" in data for data in (before, after, now)):
        return None
    lines = after.splitlines(keepends=True)
    hunks = sorted(_hunks(lines, before.splitlines(keepends=True)) | _hunks(lines, now.splitlines(keepends=True)))
    if any(second[0] < first[1] or first[:2] == second[:2] for first, second in pairwise(hunks)):
        return None
    for start, end, new in reversed(hunks):
        lines[start:end] = new
    # A last line without an ending must not be joined to lines that were added after it.
    return b"".join(lines) if all(line.endswith((b"\n", b"\r")) for line in lines[:-1]) else None


def _hunks(old: Sequence[bytes], new: Sequence[bytes]) -> set[_Hunk]:
    head, tail = common_ends(old, new)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    changes = SequenceMatcher(None, old, new).get_opcodes()
    return {(head + i, head + j, tuple(new[k:m])) for tag, i, j, k, m in changes if tag != "equal"}
