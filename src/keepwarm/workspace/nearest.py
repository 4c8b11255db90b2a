"""What to show a model whose edit did not match, so that its next try needs no read."""

import heapq
import re
from collections import Counter

from keepwarm.workspace.text import clip

_LINES = 40
_LINE_CHARS = 300
_WORD = re.compile(r"\w+")


def describe_nearest(text: str, old: str) -> str:
    """The part of `text` that is most like `old`, with its line range. Linear in the size of the text."""
    lines = text.removesuffix("\n").split("\n")
    wanted = old.strip("\n").split("\n")
    bare, bare_wanted = [line.strip() for line in lines], [line.strip() for line in wanted]
    start = _by_equal_lines(bare, bare_wanted)
    if start is None:
        start = _by_similar_line(bare, bare_wanted)
    if start is None:
        return "Nothing in it is similar. Read the file again, and check that it is the right one."
    start = max(start, 0)
    found = lines[start : start + len(wanted) + (len(wanted) > 1)]
    spacing = " differs only in white space and" if bare[start : start + len(wanted)] == bare_wanted else ""
    if len(found) > _LINES:  # Show where the two part, not the long stretch on which they agree.
        parting = next((index for index, (a, b) in enumerate(zip(found, wanted, strict=False)) if a != b), 0)
        skip = max(parting - 5, 0)
        start, found = start + skip, found[skip : skip + _LINES]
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
    from difflib import SequenceMatcher

    longest = max(wanted, key=len)
    probe = longest[:_LINE_CHARS]
    words = set(_WORD.findall(probe))
    likely = heapq.nlargest(
        100, range(min(len(lines), 200_000)), key=lambda i: len(words.intersection(_WORD.findall(lines[i][:500])))
    )
    ratios = {i: SequenceMatcher(None, probe, lines[i][:_LINE_CHARS]).ratio() for i in likely}
    best = max(ratios, key=ratios.__getitem__)
    return best - wanted.index(longest) if probe and ratios[best] >= 0.4 else None
