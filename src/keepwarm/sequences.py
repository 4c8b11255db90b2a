"""What two sequences have in common: at their ends, and line by line.

`compare(["a", "b", "c"], ["a", "x", "y", "c"])` gives three runs, which cover both sides in order:

    Run(same=True,  old=range(0, 1), new=range(0, 1))
    Run(same=False, old=range(1, 2), new=range(1, 3))
    Run(same=True,  old=range(2, 3), new=range(3, 4))

An exact comparison takes time in the square of the length, so long input is compared a window at a time. A run that
is called the same always is the same. On long input a change may be reported as larger than it had to be.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

if TYPE_CHECKING:
    from rapidfuzz.distance import MatchingBlock

MOST_LINES = 200_000  # between the first difference and the last; more than these count as one change
_WINDOW = 2_000

_Same = TypeVar("_Same", bound=Sequence[object])


class Run(Struct, frozen=True):
    """Lines that are the same on both sides, or old lines that gave way to new ones. Indexes count from 0."""

    same: bool
    old: range
    new: range


class _Match(Struct, frozen=True):
    old: int
    new: int
    length: int


def common_start(old: _Same, new: _Same) -> int:
    """The length of the common prefix. Bisecting leaves the comparing to C, so both must be of one type."""
    low, high = 0, min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        if old[low:middle] == new[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def common_ends(old: Iterable[object], new: Iterable[object]) -> tuple[int, int]:
    """How many items are the same at the top, and how many more at the bottom."""
    first, second = list(old), list(new)
    top = common_start(first, second)
    return top, common_start(first[top:][::-1], second[top:][::-1])


def compare(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Run]:
    """Equal runs and changes, in turn. One side of a change may be empty."""
    top, bottom = common_ends(old, new)
    old_middle = range(top, len(old) - bottom)
    new_middle = range(top, len(new) - bottom)
    matches = [_Match(0, 0, top)]
    if old_middle and new_middle and max(len(old_middle), len(new_middle)) <= MOST_LINES:
        # rapidfuzz compares hashes, which can collide. Numbers that stand for the lines cannot.
        numbers: dict[Hashable, int] = {}
        old_numbers = [numbers.setdefault(old[index], len(numbers)) for index in old_middle]
        new_numbers = [numbers.setdefault(new[index], len(numbers)) for index in new_middle]
        matches += _moved(_matches(old_numbers, new_numbers), top, top)
    matches.append(_Match(old_middle.stop, new_middle.stop, bottom))
    return _runs(matches, len(old), len(new))


def hunks(runs: Sequence[Run], context: int) -> list[list[Run]]:
    """The changes in groups, as a diff shows them: each with up to `context` equal lines on either side."""
    groups: list[list[Run]] = []
    group: list[Run] = []
    for index, run in enumerate(runs):
        is_first = index == 0
        is_last = index == len(runs) - 1
        joins_two_changes = not is_first and not is_last and len(run.old) <= 2 * context
        if not run.same or joins_two_changes:
            group.append(run)
            continue
        if group:
            if context:
                group.append(Run(True, run.old[:context], run.new[:context]))
            groups.append(group)
            group = []
        if context and not is_last:
            group.append(Run(True, run.old[-context:], run.new[-context:]))
    if group:
        groups.append(group)
    return groups


def _matches(old: list[int], new: list[int]) -> list[_Match]:
    in_windows = list(_in_windows(old, new))
    if max(len(old), len(new)) <= _WINDOW:
        return in_windows
    # Windows lose their place after a long insertion, and landmarks are misled by a line that has moved far.
    return max(in_windows, list(_between_landmarks(old, new)), key=_total)


def _in_windows(old: list[int], new: list[int]) -> Iterator[_Match]:
    """Only the first half of each window is believed, since its end cannot see what follows."""
    half = _WINDOW // 2
    old_at = new_at = 0
    while old_at < len(old) and new_at < len(new):
        if (len(old) - old_at) * (len(new) - new_at) <= _WINDOW**2:
            yield from _moved(_exactly(old[old_at:], new[new_at:]), old_at, new_at)
            return
        found = _exactly(old[old_at : old_at + _WINDOW], new[new_at : new_at + _WINDOW])
        early = sum(max(match.old, match.new) < half for match in found)
        believed = found[: early + 1]
        yield from _moved(believed, old_at, new_at)
        last = believed[-1] if believed else _Match(0, 0, 0)
        gained = max(last.old, last.new) + last.length
        skipped = max(half - gained, 0)  # nothing more matched in this window
        old_at += last.old + last.length + skipped
        new_at += last.new + last.length + skipped


def _between_landmarks(old: list[int], new: list[int]) -> Iterator[_Match]:
    landmarks = _landmarks(old, new)
    if not landmarks:
        return
    old_at = new_at = 0
    for landmark in [*landmarks, _Match(len(old), len(new), 0)]:
        if old_at < landmark.old and new_at < landmark.new:
            between = _in_windows(old[old_at : landmark.old], new[new_at : landmark.new])
            yield from _moved(between, old_at, new_at)
        yield landmark
        old_at = landmark.old + 1
        new_at = landmark.new + 1


def _landmarks(old: list[int], new: list[int]) -> list[_Match]:
    """Lines that appear once on each side: as many of them as keep their order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: index for index, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    ends: list[_Match] = []  # for each length, the chain of that length that ends earliest in `new`
    previous: dict[int, _Match] = {}
    for index, line in enumerate(old):
        if line in places:
            length = bisect_left(ends, places[line], key=lambda match: match.new)
            if length:
                previous[index] = ends[length - 1]
            ends[length : length + 1] = [_Match(index, places[line], 1)]
    chain = ends[-1:]
    while chain and chain[-1].old in previous:
        chain.append(previous[chain[-1].old])
    return chain[::-1]


def _exactly(old: list[int], new: list[int]) -> list[_Match]:
    """As many matching lines as there can be. Levenshtein wins a tie, since it leaves repeated lines in place."""
    from rapidfuzz.distance import Indel, Levenshtein

    def matches(blocks: Iterable["MatchingBlock"]) -> list[_Match]:
        return [_Match(block.a, block.b, block.size) for block in blocks if block.size]

    in_place = matches(Levenshtein.editops(old, new).as_matching_blocks())
    longest = matches(Indel.editops(old, new).as_matching_blocks())
    return max(in_place, longest, key=_total)


def _total(matches: list[_Match]) -> int:
    return sum(match.length for match in matches)


def _moved(matches: Iterable[_Match], old_by: int, new_by: int) -> Iterator[_Match]:
    return (_Match(match.old + old_by, match.new + new_by, match.length) for match in matches)


def _runs(matches: list[_Match], old_length: int, new_length: int) -> list[Run]:
    runs: list[Run] = []
    old_at = new_at = 0
    for match in matches:
        if not match.length:
            continue
        old_start, new_start = match.old, match.new
        if old_start > old_at or new_start > new_at:
            runs.append(Run(False, range(old_at, old_start), range(new_at, new_start)))
        elif runs:
            joined = runs.pop()
            old_start, new_start = joined.old.start, joined.new.start
        old_at = match.old + match.length
        new_at = match.new + match.length
        runs.append(Run(True, range(old_start, old_at), range(new_start, new_at)))
    if old_at < old_length or new_at < new_length:
        runs.append(Run(False, range(old_at, old_length), range(new_at, new_length)))
    return runs
