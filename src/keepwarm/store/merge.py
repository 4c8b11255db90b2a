"""Take one change back out of a file that has been changed again since."""

from itertools import pairwise

from msgspec import Struct

from keepwarm.sequences import compare
from keepwarm.workspace.encoding import encoding_of


class _Change(Struct, frozen=True, order=True):
    """The lines from `start` up to `stop` give way to `lines`."""

    start: int
    stop: int
    lines: tuple[bytes, ...]


def take_back(before: bytes, after: bytes, now: bytes) -> bytes | None:
    """`now` without the change from `before` to `after`, or None if the later change touches the same lines."""
    encoding = encoding_of(after)
    if not encoding.is_wide:
        return _merge(before, after, now)
    if encoding_of(before) != encoding or encoding_of(now) != encoding:
        return None
    try:
        merged = _merge(*(encoding.decode_exactly(data).encode() for data in (before, after, now)))
    except UnicodeError:
        return None
    return None if merged is None else encoding.encode(merged.decode())


def _merge(before: bytes, after: bytes, now: bytes) -> bytes | None:
    if any(b"\0" in data for data in (before, after, now)):
        return None
    lines = after.splitlines(keepends=True)
    changes = sorted(_changes(lines, before) | _changes(lines, now))
    if any(_collide(first, second) for first, second in pairwise(changes)):
        return None
    for change in reversed(changes):
        lines[change.start : change.stop] = change.lines
    # A last line without an ending must not be joined to lines that were added after it.
    if not all(line.endswith((b"\n", b"\r")) for line in lines[:-1]):
        return None
    return b"".join(lines)


def _changes(old: list[bytes], data: bytes) -> set[_Change]:
    new = data.splitlines(keepends=True)
    changes = set()
    for run in compare(old, new):
        if not run.same:
            lines = tuple(new[run.new.start : run.new.stop])
            changes.add(_Change(run.old.start, run.old.stop, lines))
    return changes


def _collide(first: _Change, second: _Change) -> bool:
    same_place = first.start == second.start and first.stop == second.stop
    return same_place or second.start < first.stop
