"""The way back from the text that the model sees to bytes, keeping whatever it did not change."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from keepwarm.errors import ToolError
from keepwarm.sequences import common_ends
from keepwarm.workspace.text import SURROGATE, TextFile, encoding_of, parse, shown

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
# Encodings in which the second byte of a character can look like ASCII.
_DOUBLE_BYTE = ("cp932", "gb18030", "cp950", "cp949")
_ALIGNED_LINES = 500


class Source:
    """A file decoded without loss. `raw` has the real endings, and surrogates for bytes that are not UTF-8."""

    def __init__(self, file: TextFile, name: str) -> None:
        self.name = name
        self._data = file.data
        self._bom, self._encoding = encoding_of(file.data)
        self._errors = "surrogateescape" if self._encoding == "utf-8" else "surrogatepass"
        try:
            self.raw = file.data[len(self._bom) :].decode(self._encoding, self._errors)
        except UnicodeDecodeError as error:
            raise ToolError(
                f"{name} was not changed: it is marked as {self._encoding} but is damaged ({error.reason}). "
                "Repair it with iconv, or delete it and write it anew."
            ) from error
        self.view = shown(self.raw)
        self._foreign = self._encoding == "utf-8" and SURROGATE.search(self.raw) is not None
        crlf, breaks = len(self.raw) - len(self.view), self.view.count("\n")
        self._mixed = 0 < crlf < breaks
        self.usual_ending = "\r\n" if crlf * 2 > breaks else "\n"

    def encode(self, raw: str) -> TextFile:
        """The file that holds `raw`, in this file's encoding."""
        return parse(self._bom + raw.encode(self._encoding, self._errors), self.name)

    def offset(self, position: int) -> int:
        """Where a position in `view` lies in `raw`."""
        return position + bisect_left(self._crlf_positions, position)

    def ending_at(self, position: int) -> str:
        """The ending of the line at a position in `view`, or of the one before if it has none."""
        if not self._mixed:
            return self.usual_ending
        end = self.view.find("\n", position)
        return "\r\n" if self.raw[self.offset(end if end >= 0 else self.view.rfind("\n"))] == "\r" else "\n"

    def may_split_character(self, position: int) -> bool:
        """Whether a position in `view` is inside a character, in some encoding that the whole file is valid in."""
        if not self._foreign or self.view[position - 1 : position].isascii():
            return False
        line = self.raw[self.offset(self.view.rfind("\n", 0, position) + 1) : self.offset(position)]
        return not all(_decodes(line.encode("utf-8", self._errors), encoding) for encoding in self._candidates)

    def restyle(self, before: str, new: str, ending: str) -> str:
        """What replaces `before`, a part of `raw`, so that it shows as `new`. Unchanged lines keep their bytes."""
        if not (self._mixed or self._foreign):
            return new.replace("\n", ending)
        olds, news = _LINE.findall(before), _LINE.findall(new)
        result = []
        for line, old in zip(news, _counterparts(olds, news), strict=True):
            if old.endswith("\n"):
                ending = "\r\n" if old.endswith("\r\n") else "\n"
            result.append(old if shown(old) == line else self._changed_line(old, line).replace("\n", ending))
        return "".join(result)

    def _changed_line(self, old: str, new: str) -> str:
        if not self._foreign or new.isascii():
            return new
        old, body = old.replace("\r\n", "\n").removesuffix("\n"), new.removesuffix("\n")
        head, tail = common_ends(shown(old), body)
        middle = body[head : len(body) - tail]
        if not middle.isascii():
            raise ToolError(
                f"{self.name} was not changed: it is not UTF-8 and its encoding is unknown, so the non-ASCII text in "
                f"{middle[:60]!r} cannot be written. Edit only the ASCII around it, or convert the file with iconv."
            )
        return old[:head] + middle + old[len(old) - tail :] + new[len(body) :]

    @cached_property
    def _crlf_positions(self) -> list[int]:
        return [match.start() - index for index, match in enumerate(re.finditer("\r\n", self.raw))]

    @cached_property
    def _candidates(self) -> list[str]:
        return [encoding for encoding in _DOUBLE_BYTE if _decodes(self._data, encoding)]


def _decodes(data: bytes, encoding: str) -> bool:
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        return False
    return True


def _counterparts(olds: list[str], news: list[str]) -> list[str]:
    """For each new line, the raw old line that it repeats or takes the place of; empty if there is none."""
    seen = [shown(line) for line in olds]
    moved: dict[str, str] = {}
    for look, line in zip(seen, olds, strict=True):
        # Lines that look alike and differ in their bytes cannot be told apart once they move.
        moved[look] = line if moved.get(look, line) == line and not line.isascii() else ""
    result = []
    for tag, i, j, k, m in _opcodes(seen, news, range(len(seen)), range(len(news))):
        for index, line in enumerate(news[k:m], i):
            in_place = olds[index] if index < j else ""
            result.append(in_place if tag == "equal" else moved.get(line) or in_place)
    return result


def _opcodes(olds: list[str], news: list[str], a: range, b: range) -> Iterator[tuple[str, int, int, int, int]]:
    """Align two ranges of lines. difflib is quadratic, so long ranges are first halved at a line unique to both."""
    from difflib import SequenceMatcher

    left, right = olds[a.start : a.stop], news[b.start : b.stop]
    if left == right:
        yield "equal", a.start, a.stop, b.start, b.stop
        return
    if len(left) > _ALIGNED_LINES:
        in_left, in_right = Counter(left), Counter(right)
        if len(anchors := [line for line in left if in_left[line] == in_right[line] == 1]) > 1:
            i, k = left.index(anchors[len(anchors) // 2]), right.index(anchors[len(anchors) // 2])
            yield from _opcodes(olds, news, a[:i], b[:k])
            yield from _opcodes(olds, news, a[i:], b[k:])
            return
    head, tail = common_ends(left, right)
    yield "equal", a.start, a.start + head, b.start, b.start + head
    inner = SequenceMatcher(None, left[head : len(left) - tail], right[head : len(right) - tail])
    for tag, i, j, k, m in inner.get_opcodes():
        yield tag, a.start + head + i, a.start + head + j, b.start + head + k, b.start + head + m
    yield "equal", a.stop - tail, a.stop, b.stop - tail, b.stop
