"""The JSON values in a file of any size: one a line, or spread over lines, or in one array."""

import io
import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from keepwarm.errors import ConfigError
from keepwarm.workspace.encoding import encoding_of

LONGEST = 256 << 20  # bytes in one value
TORN = "torn, or not JSON"
_CHUNK = 1 << 20
_SNIFFED = 1 << 16
_SPREAD = re.compile(r'\s*(?:(\[)\s*[{\]]|\{[ \t]*\r?\n\s*")')
_BETWEEN = re.compile(r"[\s,\[\]]*")

Skip = Callable[[int, str], None]  # takes a line's number and its fault
Numbered = tuple[int, bytes]  # as from `enumerate`: the line that a value starts on, and its text in UTF-8


class UnreadableLog(ConfigError):
    """`why` goes on from the file's name, as in "is locked"."""

    def __init__(self, path: Path, why: str, remedy: str) -> None:
        super().__init__(f"{path} {why}. {remedy}")
        self.why = why


class _Counting(io.FileIO):
    """Tells of each chunk that is read, which costs less than telling of each line."""

    def __init__(self, path: Path, on_read: Callable[[int], None]) -> None:
        super().__init__(path)
        self._on_read = on_read

    def readinto(self, buffer: object) -> int | None:
        count = super().readinto(buffer)  # type: ignore[arg-type]
        self._on_read(count or 0)
        return count


def values(path: Path, skip: Skip, on_read: Callable[[int], None]) -> Iterator[Numbered]:
    """Each value's text, which may yet prove not to be JSON. The file is read once, so it may be a pipe."""
    with io.BufferedReader(_Counting(path, on_read), _CHUNK) as file:
        head = file.peek()[:_SNIFFED]
        encoding = encoding_of(head)
        is_spread = _SPREAD.match(encoding.decode(head))
        ends_lines_in_cr = b"\r" in head[:-1] and b"\n" not in head
        if not (encoding.is_wide or is_spread or ends_lines_in_cr):
            yield from _lines(partial(file.readline, LONGEST), skip)
            return
        text = encoding.reader(file, newline=None)
        if is_spread:
            yield from _spread(text, skip)
        else:
            yield from _lines(lambda: _encoded(text.readline(LONGEST)), skip)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _lines(next_line: Callable[[], bytes], skip: Skip) -> Iterator[Numbered]:
    for number, line in enumerate(iter(next_line, b""), 1):
        if len(line) >= LONGEST:
            skip(number, f"longer than {LONGEST >> 20} MB")
            while line and not line.endswith(b"\n"):
                del line  # or two such pieces would be held at once
                line = next_line()
            continue
        line = line.removeprefix(BOM_UTF8)  # on any line, as joined files keep their marks
        if line and not line.isspace():
            yield number, line


def _spread(text: io.TextIOBase, skip: Skip) -> Iterator[Numbered]:
    decoder = json.JSONDecoder()
    buffer = ""
    indent = ""  # of the value that is being read
    at = 0
    number = 1
    while True:
        gap = _BETWEEN.match(buffer, at)
        assert gap
        number += gap[0].count("\n")
        at = gap.end()
        if "\n" in gap[0]:
            indent = gap[0].rpartition("\n")[2]
        try:
            _, end = decoder.raw_decode(buffer, at)
        except (ValueError, RecursionError):
            # Either the value goes on in the next chunk, or it is torn: then the next begins a line, as it did.
            end = buffer.find(f"\n{indent}{{", at)
            held = len(buffer) - at
            more = text.read(max(_CHUNK, held)) if end < 0 and held < LONGEST else ""
            if more:
                buffer = buffer[at:] + more
                at = 0
                continue
            if end < 0:
                if held:
                    skip(number, f"{TORN} (and so is what follows)")
                return
            skip(number, TORN)
        else:
            yield number, _encoded(buffer[at:end])
        number += buffer.count("\n", at, end)
        at = end
