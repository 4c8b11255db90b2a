"""Changes to text that keep every byte that they do not mean to change. No I/O."""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.workspace.encoding import SURROGATE
from keepwarm.workspace.nearest import describe_nearest
from keepwarm.workspace.source import Source
from keepwarm.workspace.text import TextFile, parse

MAX_MATCHES = 100_000
_LISTED = 20


class Stretch(Struct, frozen=True):
    """`removed` lines from line `start` became `added` lines. `start` counts the splices before it as applied."""

    start: int
    removed: int
    added: int
    whole_first: bool  # The first added line is all new text, with no part of an old line.
    whole_last: bool
    known: bool = True  # False where several matches share a line, so that the added lines are not simply `new`.


class Edited(Struct, frozen=True):
    """The file after an edit, and which lines changed."""

    after: TextFile
    splices: list[Stretch]


class _Region(Struct):
    """A run of whole lines that matches touch, as positions in the text."""

    begin: int
    end: int
    matches: list[int]


def replace(file: TextFile, name: str, old: str, new: str, every: bool, starts: list[int] | None = None) -> Edited:
    """Replace the one occurrence of `old`, or all of them, or those that begin at `starts` in the text."""
    _require_text(new, name)
    old = old.replace("\r\n", "\n")
    new = new.replace("\r\n", "\n")
    if not old:
        raise ToolError("Edit not applied: old is empty. Give the text to replace, or use write for a whole file.")
    if old == new:
        raise ToolError("Edit not applied: old and new are the same (an edit keeps the file's line endings).")
    source = Source(file, name)
    if starts is None or not all(source.view.startswith(old, start) for start in starts):
        starts = _matches(source, old, every)
    parts = []
    done = 0
    for start in starts:
        source.require_boundary(source.view, start)
        source.require_boundary(source.view, start + len(old))
        begin = source.offset(start)
        end = source.offset(start + len(old))
        parts.append(source.raw[done:begin])
        parts.append(source.restyle(source.raw[begin:end], new, source.ending_at(start)))
        done = end
    after = source.encode("".join(parts) + source.raw[done:])
    splices = list(_splices(source.view, starts, old, new))
    if after.text != _replaced(source.view, starts, old, new):
        # The new text fused with its neighbours: a CR met an LF, or a U+FEFF became the byte order mark.
        splices = [Stretch(1, len(file.lines), len(after.lines), False, False, known=False)]
    return Edited(after, splices)


def locate(file: TextFile, name: str, old: str, every: bool) -> list[int]:
    """Where in the text `replace` would act."""
    return _matches(Source(file, name), old, every)


def rewrite(before: TextFile | None, name: str, content: str) -> TextFile:
    """`content` in the endings, byte order mark and encoding of the file that it replaces, if any."""
    _require_text(content, name)
    if before is None or not before.data:
        return parse(content.encode(), name)
    source = Source(before, name)
    content = content.removeprefix("\ufeff")
    # A file of one unfinished line has no ending to keep.
    ending = "\r\n" if "\n" not in source.view and "\r\n" in content else source.usual_ending
    return source.encode(source.restyle(source.raw, content.replace("\r\n", "\n"), ending))


def _require_text(text: str, name: str) -> None:
    if "\0" in text or SURROGATE.search(text):
        raise ToolError(
            f"{name} was not changed: the new text holds a NUL or half of a surrogate pair. "
            "Spell it as an escape sequence, or write binary data with a shell command."
        )


def _matches(source: Source, old: str, every: bool) -> list[int]:
    """Where to replace. A single edit must be unambiguous, so there overlapping occurrences count too."""
    limit = MAX_MATCHES if every else _LISTED
    step = len(old) if every else 1
    starts = list(islice(_occurrences(source.view, old, step), limit + 1))
    failed = "Edit not applied: the old text"
    if not starts:
        raise ToolError(f"{failed} is not in {source.name}. {describe_nearest(source.view, old)}")
    times = f"appears more than {limit:,} times" if len(starts) > limit else f"appears {len(starts)} times"
    if every and len(starts) > limit:
        raise ToolError(f"{failed} {times} in {source.name}. Use a shell command such as sed.")
    if len(starts) > 1 and not every:
        numbers = sorted({source.view.count("\n", 0, start) + 1 for start in starts})
        noun = "lines" if len(numbers) > 1 else "line"
        raise ToolError(
            f"{failed} {times} in {source.name} ({noun} {', '.join(map(str, numbers))}). "
            "Include more surrounding text, or set all to replace every one."
        )
    return starts


def _occurrences(view: str, old: str, step: int) -> Iterator[int]:
    start = view.find(old)
    while start >= 0:
        yield start
        start = view.find(old, start + step)


def _replaced(text: str, starts: list[int], old: str, new: str) -> str:
    kept = []
    end = 0
    for start in starts:
        kept.append(text[end:start])
        end = start + len(old)
    kept.append(text[end:])
    return new.join(kept)


def _splices(view: str, starts: list[int], old: str, new: str) -> Iterator[Stretch]:
    line = 1
    done = 0
    for region in _regions(view, starts, old, new):
        line += view.count("\n", done, region.begin)
        before = view[region.begin : region.end]
        added = _count_lines(_replaced(before, [start - region.begin for start in region.matches], old, new))
        known = len(region.matches) == 1
        begins_line = region.matches[0] == region.begin
        ends_line = view[region.matches[-1] + len(old) : region.end] in ("", "\n")
        whole_first = known and begins_line and (ends_line or added > 1)
        whole_last = known and ends_line and (begins_line or added > 1)
        yield Stretch(line, _count_lines(before), added, whole_first, whole_last, known)
        line += added
        done = region.end


def _regions(view: str, starts: list[int], old: str, new: str) -> list[_Region]:
    regions: list[_Region] = []
    for start in starts:
        if not regions or start >= regions[-1].end:
            regions.append(_Region(begin=view.rfind("\n", 0, start) + 1, end=start, matches=[]))
        region = regions[-1]
        region.matches.append(start)
        stop = start + len(old)
        removes_whole_lines = not new and start == region.begin
        if old.endswith("\n") and (new.endswith("\n") or removes_whole_lines):
            region.end = stop  # The next line neither is touched nor moves up into this one.
        elif stop >= region.end:
            region.end = view.find("\n", stop) + 1 or len(view)
    return regions


def _count_lines(text: str) -> int:
    breaks = text.count("\n")
    return breaks + 1 if text and not text.endswith("\n") else breaks
