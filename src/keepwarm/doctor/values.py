"""The JSON values in a file of any size: one a line, or spread over lines, or in one array."""

import io
import json
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec import Struct

from keepwarm.errors import ConfigError
from keepwarm.workspace.encoding import encoding_of

LONGEST = 256 << 20  # bytes in one value
TORN = "torn, or not JSON"
_CHUNK = 1 << 16
_SNIFFED = 1 << 14
_SPREAD = re.compile(r'\s*(?:(\[)\s*[{\]]|\{[ \t]*\r?\n\s*")')
_BETWEEN = re.compile(r"[\s,\[\]]*")

Skip = Callable[[int, str], None]  # takes a line's number and its fault


class Batch(Struct, frozen=True):
    """Some whole lines in UTF-8. A decoder takes them much faster together than one by one."""

    first_line: int
    text: bytes
    is_one_value: bool = False

    def values(self) -> Iterator[tuple[int, bytes]]:
        """The text of each value, which may yet prove not to be JSON, with the number of its line."""
        if self.is_one_value:
            yield self.first_line, self.text
            return
        for number, line in enumerate(self.text.split(b"\n"), self.first_line):
            line = line.removeprefix(BOM_UTF8)  # on any line, as joined files keep their marks
            if line and not line.isspace():
                yield number, line


class UnreadableLog(ConfigError):
    """`why` goes on from the file's name, as in "is locked"."""

    def __init__(self, path: Path, why: str, remedy: str) -> None:
        super().__init__(f"{path} {why}. {remedy}")
        self.why = why


def batches(path: Path, skip: Skip, on_read: Callable[[int], None]) -> Iterator[Batch]:
    """The file is read once, so it may be a pipe. `on_read` is told of its bytes, roughly."""
    with io.BufferedReader(io.FileIO(path), _SNIFFED) as file:
        head = file.peek()
        encoding = encoding_of(head)
        is_spread = _SPREAD.match(encoding.decode(head))
        ends_lines_in_cr = b"\r" in head[:-1] and b"\n" not in head
        if encoding.is_wide or is_spread or ends_lines_in_cr:
            text = encoding.reader(file, newline=None)
            found = _spread(text, skip) if is_spread else _lines(_encoding(text.read), _encoding(text.readline), skip)
        else:
            found = _lines(file.read, file.readline, skip)
        for batch in found:
            on_read(len(batch.text))
            yield batch


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _encoding(read: Callable[[int], str]) -> Callable[[int], bytes]:
    return lambda size: _encoded(read(size))


def _lines(read: Callable[[int], bytes], read_line: Callable[[int], bytes], skip: Skip) -> Iterator[Batch]:
    number = 1
    while text := read(_CHUNK):
        rest = read_line(LONGEST)
        if len(rest) < LONGEST:
            text += rest
            yield Batch(number, text)
            number += _line_ends(text)
            continue
        yield Batch(number, text.rpartition(b"\n")[0])
        number += _line_ends(text)
        skip(number, f"longer than {LONGEST >> 20} MB")
        number += 1
        while rest and not rest.endswith(b"\n"):
            rest = read_line(_CHUNK)


def _line_ends(text: bytes) -> int:
    return len(text) - len(text.replace(b"\n", b""))  # several times faster than `count`, where lines are long


def _spread(text: io.TextIOBase, skip: Skip) -> Iterator[Batch]:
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
            yield Batch(number, _encoded(buffer[at:end]), is_one_value=True)
        number += buffer.count("\n", at, end)
        at = end
