"""The way back from the text that the model sees to bytes, keeping whatever it did not change.

A file that is not UTF-8 and has no byte order mark is called foreign here. Its encoding is unknown, so only its ASCII
can be edited, and only where that cannot be the second byte of a character.
"""

import re
from bisect import bisect_left
from functools import cached_property

from keepwarm import regex
from keepwarm.errors import ToolError
from keepwarm.sequences import common_ends, compare
from keepwarm.workspace.encoding import SURROGATE, encoding_of
from keepwarm.workspace.text import TextFile, ends_lines_in_cr, parse, shown

_LINE = regex.lazy(r"[^\n]*\n|[^\n]+")
# In East Asian encodings a byte above 127 may be followed, within one character, by another, by a letter or a sign
# from @ to ~, or by a digit and then more.
_INSIDE_CHARACTER = regex.lazy(r"(?<=[^\0-\x7f])(?:[0-9@-~]|[^\0-\x7f])|(?<=[^\0-\x7f][0-9])[^\0-\x7f]")


class Source:
    """A file decoded without loss.

    `raw` has the file's own LF and CRLF endings, and surrogates for bytes that are not UTF-8. `view` is what the
    model sees. Where all lines end in CR alone, both have LF, and `encode` puts the CR back.
    """

    def __init__(self, file: TextFile, name: str) -> None:
        self.name = name
        self._encoding = encoding_of(file.data)
        try:
            self.raw = self._encoding.decode_exactly(file.data)
        except UnicodeDecodeError as error:
            raise ToolError(
                f"{name} was not changed: it is marked as {self._encoding.name} but is damaged ({error.reason}). "
                "Repair it with iconv, or delete it and write it anew."
            ) from error
        self._cr_only = ends_lines_in_cr([self.raw])
        if self._cr_only:
            self.raw = self.raw.replace("\r", "\n")
        self.view = shown(self.raw)
        self._foreign = not self._encoding.is_wide and SURROGATE.search(self.raw) is not None
        crlf_endings = len(self.raw) - len(self.view)
        endings = self.view.count("\n")
        self._mixed = 0 < crlf_endings < endings
        self.usual_ending = "\r\n" if crlf_endings * 2 > endings else "\n"

    def encode(self, raw: str) -> TextFile:
        """The file that holds `raw`, in this file's encoding."""
        if self._cr_only:
            raw = raw.replace("\n", "\r")
        return parse(self._encoding.encode(raw), self.name)

    def offset(self, position: int) -> int:
        """Where a position in `view` lies in `raw`."""
        return position + bisect_left(self._crlf_positions, position)

    def ending_at(self, position: int) -> str:
        """The ending of the line at a position in `view`, or of the one before if it has none."""
        if not self._mixed:
            return self.usual_ending
        end = self.view.find("\n", position)
        if end < 0:
            end = self.view.rfind("\n")
        return "\r\n" if self.raw[self.offset(end)] == "\r" else "\n"

    def require_boundary(self, view: str, position: int) -> None:
        """Refuse to cut `view`, or a line of it, where a character of a foreign file may go on."""
        if self._foreign and _INSIDE_CHARACTER.match(view, position):
            near = view[max(position - 20, 0) : position + 20]
            raise ToolError(
                f"{self.name} was not changed: it is not UTF-8, and the change begins or ends at what may be half of "
                f"a two-byte character, in {near!r}. Leave each \ufffd and the character after it as they are, "
                "or convert the file with iconv."
            )

    def restyle(self, before: str, new: str, ending: str) -> str:
        """What replaces `before`, a part of `raw`, so that it shows as `new`. Unchanged lines keep their bytes."""
        if not (self._mixed or self._foreign):
            return new.replace("\n", ending)
        new_lines = _LINE.findall(new)
        result = []
        for line, old in zip(new_lines, _counterparts(_LINE.findall(before), new_lines), strict=True):
            if old.endswith("\n"):
                ending = "\r\n" if old.endswith("\r\n") else "\n"
            if shown(old) == line:
                result.append(old)
            else:
                result.append(self._changed_line(old, line).replace("\n", ending))
        return "".join(result)

    def _changed_line(self, old: str, new: str) -> str:
        """`new`, with the bytes of `old` wherever it begins and ends as that does."""
        if not self._foreign or new.isascii():
            return new
        old = old.replace("\r\n", "\n").removesuffix("\n")
        body = new.removesuffix("\n")
        head, tail = common_ends(shown(old), body)
        middle = body[head : len(body) - tail]
        if not middle.isascii():
            raise ToolError(
                f"{self.name} was not changed: it is not UTF-8 and its encoding is unknown, so the non-ASCII text in "
                f"{middle[:60]!r} cannot be written. Edit only the ASCII around it, or convert the file with iconv."
            )
        self.require_boundary(shown(old), head)
        self.require_boundary(shown(old), len(old) - tail)
        ending = new[len(body) :]
        return old[:head] + middle + old[len(old) - tail :] + ending

    @cached_property
    def _crlf_positions(self) -> list[int]:
        return [match.start() - index for index, match in enumerate(re.finditer("\r\n", self.raw))]


def _counterparts(old_lines: list[str], new_lines: list[str]) -> list[str]:
    """For each new line, the raw old line that it repeats or takes the place of; empty if there is none."""
    seen = [shown(line) for line in old_lines]
    movable: dict[str, str] = {}
    for look, line in zip(seen, old_lines, strict=True):
        # Lines that look alike and differ in their bytes cannot be told apart once they move.
        is_unambiguous = movable.get(look, line) == line
        movable[look] = line if is_unambiguous and not line.isascii() else ""
    result = []
    for run in compare(seen, new_lines):
        for old_index, new_index in enumerate(run.new, run.old.start):
            in_place = old_lines[old_index] if old_index in run.old else ""
            moved = "" if run.same else movable.get(new_lines[new_index])
            result.append(moved or in_place)
    return result
