"""The JSON values in a file of any size: one a line, or spread over lines, or in one array."""

import io
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from keepwarm.workspace.encoding import encoding_of

LONGEST = 256 << 20  # characters in one value
_CHUNK = 1 << 20
_SPREAD = re.compile(r'\s*(?:(\[)\s*[{\]]|\{[ \t]*\r?\n\s*")')
_BETWEEN = re.compile(r"[\s,\[\]]*")

Skip = Callable[[int, str], None]


def values(file: io.BufferedReader, skip: Skip) -> Iterator[tuple[int, Any]]:
    """Each value with the line that it starts on. What is not JSON goes to `skip`."""
    head = file.peek(_CHUNK)
    encoding = encoding_of(head)
    spread = _SPREAD.match(encoding.decode(head))
    with encoding.reader(file, newline=None) as text:
        for number, value, source in _spread(text, skip) if spread else _lines(text, skip):
            try:
                source.encode()
            except UnicodeEncodeError:  # guessing would move the offsets
                skip(number, "not UTF-8")
            else:
                yield number, value


def _lines(text: io.TextIOBase, skip: Skip) -> Iterator[tuple[int, Any, str]]:
    for number, line in enumerate(iter(lambda: text.readline(LONGEST), ""), 1):
        if len(line) == LONGEST:
            skip(number, f"longer than {LONGEST >> 20} MB")
            while line and not line.endswith("\n"):
                line = text.readline(_CHUNK)
        elif not line.isspace():
            try:
                value = json.loads(line.removeprefix("\ufeff"))  # joined files keep their marks
            except (ValueError, RecursionError):
                skip(number, "torn, or not JSON")
            else:
                yield number, value, line


def _spread(text: io.TextIOBase, skip: Skip) -> Iterator[tuple[int, Any, str]]:
    decode, buffer, at, number, indent = json.JSONDecoder().raw_decode, "", 0, 1, ""
    while True:
        gap = _BETWEEN.match(buffer, at)
        assert gap
        number, at = number + gap[0].count("\n"), gap.end()
        indent = gap[0].rpartition("\n")[2] if "\n" in gap[0] else indent
        try:
            value, end = decode(buffer, at)
        except (ValueError, RecursionError):
            # Either the value goes on in the next chunk, or it is torn: then the next begins a line, as it did.
            end = buffer.find(f"\n{indent}{{", at)
            if end < 0 and len(buffer) - at < LONGEST and (more := text.read(max(_CHUNK, len(buffer) - at))):
                buffer, at = buffer[at:] + more, 0
                continue
            if at < len(buffer):
                skip(number, "torn, or not JSON" + " (and so is what follows)" * (end < 0))
            if end < 0:
                return
        else:
            yield number, value, buffer[at:end]
        number, at = number + buffer.count("\n", at, end), end
