"""A stand-in for ripgrep: `python grep.py SECONDS PATTERN FILE...` prints `FILE\\0LINE:COLUMN:TEXT` for each match.

It is a process of its own because a runaway regular expression can only be stopped by killing it.
It starts without site-packages, so it imports only the standard library.
"""

import codecs
import faulthandler
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

_PIECE = 1 << 22
_OVERLAP = 1 << 12


def _matches(stream: io.TextIOBase, pattern: re.Pattern[str]) -> Iterator[tuple[int, str, int]]:
    """Line number, text and position of each line's first match. A huge line is searched in overlapping pieces."""
    number, carried, found = 1, "", False
    while piece := stream.readline(_PIECE):
        ended = len(piece) < _PIECE or piece.endswith("\n")
        text = carried + (piece.removesuffix("\n").removesuffix("\r") if ended else piece)
        # The edges of a piece are not those of the line, so ^ and $ must not match there.
        match = None if found else pattern.search(text, 1 if carried else 0)
        if match and (ended or match.end() < len(text) or match.start() < len(text) - _OVERLAP):
            found = True
            yield number, text, match.start()
        if ended:
            number, carried, found = number + 1, "", False
        else:
            carried = text[-2 * _OVERLAP :]


def _search(path: str, pattern: re.Pattern[str]) -> None:
    with open(path, "rb") as file:
        wide = file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding, errors = ("utf-16", "replace") if wide else ("utf-8-sig", "surrogateescape")
        for number, text, start in _matches(io.TextIOWrapper(file, encoding, errors, newline="\n"), pattern):
            column = len(text[:start].encode(errors="surrogateescape")) + 1
            line = text.encode(errors="surrogateescape")
            sys.stdout.buffer.write(b"%b\0%d:%d:%b\n" % (os.fsencode(path), number, column, line))
            sys.stdout.buffer.flush()  # What was found must survive a kill.


if __name__ == "__main__":
    faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)  # Ends even if its parent was killed.
    for argument in sys.argv[3:]:
        with suppress(FileNotFoundError, PermissionError):
            _search(argument, re.compile(sys.argv[2]))
