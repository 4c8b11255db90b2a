"""How much two sequences have in common at their ends."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

_Same = TypeVar("_Same", bound=Sequence[object])


def common_start(old: _Same, new: _Same) -> int:
    """The length of the common prefix. Bisecting leaves the comparing to C, so both must be of one type."""
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if old[low:middle] == new[low:middle] else (low, middle - 1)
    return low


def common_ends(old: Iterable[object], new: Iterable[object]) -> tuple[int, int]:
    """How many items are the same at the top, and how many more at the bottom."""
    first, second = list(old), list(new)
    top = common_start(first, second)
    return top, common_start(first[top:][::-1], second[top:][::-1])
