"""What to show a model whose edit did not match, so that its next try needs no read."""

import heapq
import unicodedata
from collections import Counter
from itertools import groupby

from keepwarm import regex
from keepwarm.sequences import common_ends, common_start
from keepwarm.workspace.text import clip

_LINES = 40
_LINE_CHARS = 300
_MOST_SEARCHED = 200_000  # lines
_MOST_COMPARED = 100
_LEAST_LIKENESS = 40  # of 100
_PLAIN_NAMES = {" ": "space", "\t": "tab"}
_LOOK_ALIKES = str.maketrans("‘’‚“”„‐‑‒–—−аеорсхуіАВЕКМНОРСТХοΟ", "'''\"\"\"------aeopcxyiABEKMHOPCTXoO")
_WORD = regex.lazy(r"\w+")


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
        start = _by_looks(lines, wanted)
    if start is None:
        return "Nothing in it is similar. Read the file again, and check that it is the right one."
    start = max(start, 0)
    count = 1 if len(wanted) == 1 else len(wanted) + 1  # one more, in case `old` left a line out
    found = lines[start : start + count]
    spacing = " differs only in white space and" if bare[start : start + len(wanted)] == bare_wanted else ""
    unseen = _unseen_difference(found, wanted, start + 1)
    if len(found) > _LINES:  # Show where the two part, not the long stretch on which they agree.
        agreed = common_start(found, wanted)
        skip = max(agreed - 5, 0) if agreed < len(wanted) else 0
        start += skip
        found = found[skip : skip + _LINES]
    body = "\n".join(clip(line, _LINE_CHARS) for line in found)
    return f"{unseen}The nearest text{spacing} is at lines {start + 1}-{start + len(found)}:\n{body}"


def _by_looks(lines: list[str], wanted: list[str]) -> int | None:
    """The first line that seems to hold the first wanted one."""
    sought = _looks(wanted[0])
    if not sought:
        return None
    for index, line in enumerate(lines[:_MOST_SEARCHED]):
        both_are_ascii = line.isascii() and wanted[0].isascii()
        if not both_are_ascii and sought in _looks(line[:_LINE_CHARS]):
            return index
    return None


def _unseen_difference(found: list[str], wanted: list[str], first_line: int) -> str:
    """A sentence on the first difference, if a reader would not see it. Otherwise empty."""
    for number, (has, old) in enumerate(zip(found, wanted, strict=False), first_line):
        begins_within = number == first_line and has.endswith(old)
        if has == old or begins_within:
            continue
        top, bottom = common_ends(has, old)
        if _looks(has) == _looks(old):
            has = has[top : len(has) - bottom]
            old = old[top : len(old) - bottom]
        else:  # `old` may be only a part of the line
            has, old = _first_unlike(has, old)
        if has != old:
            return f"At line {number} the file has {_named(has)} where old has {_named(old)}. "
        return ""
    return ""


def _looks(text: str) -> str:
    """What is left of a text when all that is hard to see is evened out."""
    plain = unicodedata.normalize("NFKC", text).translate(_LOOK_ALIKES)
    return "".join(one for one in plain if not one.isspace() and unicodedata.category(one) not in ("Cf", "Cc"))


def _first_unlike(line: str, part: str) -> tuple[str, str]:
    """The characters at which `part` first departs from `line`, if it looks like a part of it. Otherwise nothing."""
    if not _looks(part) or _looks(part) not in _looks(line):
        return "", ""
    agreed = min(len(part), _LINE_CHARS)
    while part[:agreed] not in line:
        agreed -= 1
    at = line.find(part[:agreed]) + agreed
    return line[at : at + 1], part[agreed : agreed + 1]


def _named(characters: str) -> str:
    names = []
    for character, group in groupby(characters[:200]):
        count = len(list(group))
        name = _PLAIN_NAMES.get(character)
        if name is None and character.isascii() and character.isprintable():
            name = repr(character)
        name = name or f"U+{ord(character):04X} {unicodedata.name(character, '')}".strip()
        names.append(name if count == 1 else f"{count} x {name}")
    return ", ".join(names[:4]) or "nothing"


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
