"""What to show a model whose edit did not match, so that its next try needs no read."""

import heapq
import re
from collections import Counter

from keepwarm.sequences import common_start
from keepwarm.workspace.text import clip

_LINES = 40
_LINE_CHARS = 300
_MOST_SEARCHED = 200_000  # lines
_MOST_COMPARED = 100
_LEAST_LIKENESS = 40  # of 100
_WORD = re.compile(r"\w+")


def describe_nearest(text: str, old: str) -> str:
    """The part of `text` that is most like `old`, with its line range. Linear in the size of the text."""
    if not text:
        return "Nothing in it is similar: it is empty. Use write."
    lines = text.removesuffix("\n").split("\n")
    wanted = old.strip("\n").split("\n")
    bare = [line.strip() for line in lines]
    bare_wanted = [line.strip() for line in wanted]
    start = _by_equal_lines(bare, bare_wanted)
    if start is None:
        start = _by_similar_line(bare, bare_wanted)
    if start is None:
        return "Nothing in it is similar. Read the file again, and check that it is the right one."
    start = max(start, 0)
    count = 1 if len(wanted) == 1 else len(wanted) + 1  # one more, in case `old` left a line out
    found = lines[start : start + count]
    spacing = " differs only in white space and" if bare[start : start + len(wanted)] == bare_wanted else ""
    if len(found) > _LINES:  # Show where the two part, not the long stretch on which they agree.
        agreed = common_start(found, wanted)
        skip = max(agreed - 5, 0) if agreed < len(wanted) else 0
        start += skip
        found = found[skip : skip + _LINES]
    body = "\n".join(clip(line, _LINE_CHARS) for line in found)
    return f"The nearest text{spacing} is at lines {start + 1}-{start + len(found)}:\n{body}"


def _by_equal_lines(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that is in both votes for an alignment, with its length."""
    offsets = {line: offset for offset, line in reversed(list(enumerate(wanted))) if _WORD.search(line)}
    votes: Counter[int] = Counter()
    for index, line in enumerate(lines):
        if line in offsets:
            votes[index - offsets[line]] += len(line)
    return votes.most_common(1)[0][0] if votes else None


def _by_similar_line(lines: list[str], wanted: list[str]) -> int | None:
    """Compare the longest wanted line closely with the few lines that share the most words with it."""
    from rapidfuzz.fuzz import ratio

    longest = max(wanted, key=len)
    if not longest:
        return None
    probe = longest[:_LINE_CHARS]
    words = set(_WORD.findall(probe))

    def shared_words(index: int) -> int:
        return len(words.intersection(_WORD.findall(lines[index][:500])))

    def likeness(index: int) -> float:
        return ratio(probe, lines[index][:_LINE_CHARS])

    likely = heapq.nlargest(_MOST_COMPARED, range(min(len(lines), _MOST_SEARCHED)), key=shared_words)
    best = max(likely, key=likeness)
    return best - wanted.index(longest) if likeness(best) >= _LEAST_LIKENESS else None
