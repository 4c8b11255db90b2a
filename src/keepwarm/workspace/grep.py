"""A stand-in for ripgrep: `python grep.py SECONDS SCOPE PATTERN ENCODING ERRORS MARK ENDING FILE...`.

It prints `FILE\\0LINE:COLUMN:TEXT` for each match. MARK is the number of bytes to skip, and ENDING what ends a line.
SCOPE is `line`, or `file` if a match may span lines, all of which are then printed.
It is a process of its own because a runaway regular expression can only be stopped by killing it.
It starts without site-packages, so it imports only the standard library.
"""

import faulthandler
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress

_PIECE = 1 << 22
_OVERLAP = 1 << 12


def _matches(stream: io.TextIOBase, pattern: re.Pattern[str], ending: str) -> Iterator[tuple[int, str, int]]:
    """Line number, text and position of each line's first match. A huge line is searched in overlapping pieces."""
    number = 1
    carried = ""
    found = False
    while piece := stream.readline(_PIECE):
        ended = len(piece) < _PIECE or piece.endswith(ending)
        text = carried + (piece.removesuffix("\n").removesuffix("\r") if ended else piece)
        # The edges of a piece are not those of the line, so ^ and $ must not match there.
        first = 1 if carried else 0
        match = None if found else pattern.search(text, first)
        if match and (ended or not _is_at_the_edge(match)):
            found = True
            yield number, text, match.start()
        if ended:
            number += 1
            carried = ""
            found = False
        else:
            carried = text[-2 * _OVERLAP :]


def _spanning(stream: io.TextIOBase, pattern: re.Pattern[str], ending: str) -> Iterator[tuple[int, str, int]]:
    """As `_matches`, for each line that a match touches. To the pattern, every line ends in a plain line feed."""
    text = stream.read().replace("\r\n", "\n").replace(ending, "\n")
    number = 0  # of the last line that was given
    begin = 0  # of the line after it
    for match in pattern.finditer(text):
        last = max(match.end() - 1, match.start())
        while begin <= last and begin < len(text):
            end = text.find("\n", begin)
            if end < 0:
                end = len(text)
            number += 1
            if end >= match.start():
                yield number, text[begin:end], max(match.start() - begin, 0)
            begin = end + 1


def _is_at_the_edge(match: re.Match[str]) -> bool:
    """Such a match is looked for again, in the overlap with the next piece."""
    edge = len(match.string)
    return match.end() == edge and match.start() >= edge - _OVERLAP


def _print(path: str, number: int, text: str, start: int) -> None:
    column = len(text[:start].encode(errors="surrogateescape")) + 1
    line = text.encode(errors="surrogateescape")
    sys.stdout.buffer.write(b"%b\0%d:%d:%b\n" % (os.fsencode(path), number, column, line))
    sys.stdout.buffer.flush()  # What was found must survive a kill.


def _main(
    seconds: str, scope: str, pattern: str, encoding: str, errors: str, mark: str, ending: str, *paths: str
) -> None:
    faulthandler.dump_traceback_later(float(seconds), exit=True)  # Ends even if its parent was killed.
    matches = _spanning if scope == "file" else _matches
    compiled = re.compile(pattern, re.MULTILINE | re.DOTALL if scope == "file" else 0)
    for path in paths:
        with suppress(FileNotFoundError, PermissionError), open(path, "rb") as file:
            file.read(int(mark))
            stream = io.TextIOWrapper(file, encoding, errors, newline=ending)
            for number, text, start in matches(stream, compiled, ending):
                _print(path, number, text, start)


if __name__ == "__main__":
    _main(*sys.argv[1:])
