"""Shortening output that is too long, so that it loses what is repetitive before what is not.

Lines are alike if they have one *shape*: they are the same once their uncommon numbers are masked or, if that does
not save enough, their uncommon words too. Long runs of lines of the most frequent shapes go first. So of 5,000 lines
like `test_a PASSED` and one `test_b FAILED`, the first few, the last few and the failure stay. Only if the rest is
still too long does it lose its middle.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, groupby

from msgspec import Struct

from keepwarm import regex

WHOLE_CHARS = 48_000
MOST_CHARS = 8_000_000  # that are worth holding in order to thin them
_MOST_LINES = 300_000
_FREQUENT = (1_000, 100, 10)  # lines of one shape
_COMMON = 0.15  # the share of lines that have a common word
_SAMPLE = 1_000  # lines
_SHORTEST_GAP = 400  # characters; a shorter one is not worth its marker
_MARKER_CHARS = 80
_CONTEXT = 2  # lines on either side of a gap
_WORD = regex.lazy(r"\w+")


class Gap(Struct, frozen=True):
    """Text that was left out."""

    offset: int  # in UTF-8 bytes of the whole
    characters: int
    alike: int = 0  # its lines, if they are all like some that are shown
    stop: int = 0  # the byte after it, where that is known


class _Span(Struct, frozen=True):
    """Positions in the text."""

    start: int
    stop: int
    alike: int = 0


def thinned(text: str, limit: int) -> list[str | Gap]:
    """Pieces of `text` and the gaps between them, in about `limit` characters. Text within the limit is one piece."""
    if len(text) <= limit:
        return [text]
    spans: list[_Span] = []
    for spans in _ever_thinner(text, limit):
        if len(text) - sum(map(_saving, spans)) <= limit:
            return _pieces(text, spans)
    # Most of it must go in any case, so it is cut to a size that is cheap to hold.
    return _pieces(text, _without_middle(text, spans, head=limit // 8, tail=limit // 6))


def _saving(span: _Span) -> int:
    return span.stop - span.start - _MARKER_CHARS


def _ever_thinner(text: str, limit: int) -> Iterator[list[_Span]]:
    if text.count("\n") > _MOST_LINES or len(text) > MOST_CHARS:
        return
    lines = text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    # The start says what ran and the end how it went, so some of each always stays.
    middle = range(limit // 24, len(text) - limit // 12)
    for shapes in _shapes(text, lines):
        counts = Counter(shapes)
        for frequent in _FREQUENT:
            seen = set()
            repeats = []
            for index, shape in enumerate(shapes):
                repeats.append(shape in seen and counts[shape] >= frequent and starts[index] in middle)
                seen.add(shape)
            yield list(_long_runs(repeats, starts))


def _shapes(text: str, lines: list[str]) -> Iterator[list[str]]:
    """Each line's shape, first with numbers masked and then with words too."""
    # An odd step, so that lines which take turns are all sampled.
    sample = lines[:: len(lines) // _SAMPLE | 1]
    counts = Counter(word for line in sample for word in set(_WORD.findall(line[:500])))
    common = sorted(word for word, count in counts.items() if count > _COMMON * len(sample))
    uncommon = rf"\b(?!(?:{'|'.join(common)})\b)" if common else r"\b"
    masked = re.sub(rf"{uncommon}(?:[^\W\d]*+\d\w*)", "0", re.sub("  +", " ", text))
    yield masked.split("\n")
    yield re.sub(rf"{uncommon}\w+", "0", masked).split("\n")


def _long_runs(repeats: list[bool], starts: list[int]) -> Iterator[_Span]:
    line = 0
    for is_repeat, run in groupby(repeats):
        length = len(list(run))
        inner = range(line + _CONTEXT, line + length - _CONTEXT)
        line += length
        if is_repeat and inner and starts[inner.stop] - starts[inner.start] >= _SHORTEST_GAP:
            yield _Span(starts[inner.start], starts[inner.stop], alike=len(inner))


def _without_middle(text: str, spans: list[_Span], head: int, tail: int) -> list[_Span]:
    """The spans within the first `head` and last `tail` characters that are shown, and one for all between."""
    start = head
    before = []
    for span in spans:
        if span.start < start:
            before.append(span)
            start += _saving(span)
    stop = len(text) - tail
    after: list[_Span] = []
    for span in reversed(spans[len(before) :]):
        if span.stop > stop:
            after.insert(0, span)
            stop -= _saving(span)
    start = text.rfind("\n", start - head // 2, start) + 1 or start
    stop = text.find("\n", stop, stop + tail // 2) + 1 or stop
    # A span that reaches the middle becomes part of it.
    while before and before[-1].stop >= start:
        start = before.pop().start
    while after and after[0].start <= stop:
        stop = after.pop(0).stop
    return [*before, _Span(start, stop), *after]


def _pieces(text: str, spans: list[_Span]) -> list[str | Gap]:
    pieces: list[str | Gap] = []
    done = offset = 0
    for span in spans:
        kept = text[done : span.start]
        offset += len(kept.encode())
        stop = offset + len(text[span.start : span.stop].encode())
        pieces += [kept, Gap(offset, span.stop - span.start, span.alike, stop)]
        offset = stop
        done = span.stop
    return [*pieces, text[done:]]
