"""Finding a pattern in given files, with ripgrep or its stand-in. Both print the same form, read here."""

import os
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Generator, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import IO, BinaryIO

from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.workspace.encoding import UNMARKED, Encoding, encoding_of, is_binary, valid
from keepwarm.workspace.text import MAX_BYTES, SNIFF_BYTES, line_ending, reason

LINE_CHARS = 240
_BEFORE_CHARS = 80
_CHUNK = 1 << 16
_RIPGREP_FLAGS = (
    "--no-config --no-messages --no-mmap --no-heading --color=never --threads=1 --text --crlf -H0n --column"
)
_POSIX_CLASSES = {
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:blank:]": r" \t",
    "[:cntrl:]": r"\x00-\x1f\x7f",
    "[:digit:]": "0-9",
    "[:graph:]": "!-~",
    "[:lower:]": "a-z",
    "[:print:]": " -~",
    "[:punct:]": r"!-/:-@\[-`{-~",
    "[:space:]": r" \t-\r",
    "[:upper:]": "A-Z",
    "[:word:]": "0-9A-Za-z_",
    "[:xdigit:]": "0-9A-Fa-f",
}
# Escapes that mean something else to grep, or to a search of a whole file.
_PITFALLS = {
    r"\n": r"A match lies within one line, so \n matches nothing. With multiline=true it may span lines.",
    r"\|": r"\| matches a bar. Alternatives are parted by | alone.",
    r"\<": r"The edge of a word is \b, as \< may be taken for the character.",
}
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\[:\w+:\]|\\.|[^\]\\])++\]")


class BadPattern(ToolError):
    """A pattern is not a regular expression."""


class FileTraits(Struct, frozen=True):
    """What must be known of a file to search it."""

    encoding: Encoding = UNMARKED
    ending: str = "\n"
    has_huge_line: bool = False

    @property
    def suits_ripgrep(self) -> bool:
        """It holds a whole line in memory, ends lines only at LF, and does not read UTF-32."""
        return not self.has_huge_line and self.ending == "\n" and not self.encoding.name.startswith("utf-32")


class Searchable(Struct, frozen=True):
    """A text file."""

    path: str
    layout: FileTraits


class Hit(Struct, frozen=True):
    """A line that matches, clipped around the match."""

    path: str
    number: int
    text: str


def searchable(path: str) -> Searchable | None:
    """None for a binary file."""
    with open(path, "rb") as file:
        head = file.read(SNIFF_BYTES)
        if is_binary(head):
            return None
        return Searchable(path, FileTraits(encoding_of(head), line_ending(file, head), _has_huge_line(file)))


class Matcher:
    """Searches batches of files, in the order given, until another thread stops it."""

    def __init__(self, pattern: str, env: Mapping[str, str], seconds: float, *, multiline: bool = False) -> None:
        self.pattern = pattern
        self._multiline = multiline
        self._seconds = seconds
        # Across lines, ripgrep's columns are not those of each line, and to it a line's end is not always \n.
        self._ripgrep = None if multiline else shutil.which("rg", path=env.get("PATH", ""))
        self._process: subprocess.Popen[bytes] | None = None
        self.stopped = False

    def stop(self) -> None:
        self.stopped = True
        if self._process:
            self._process.kill()

    def pitfalls(self) -> list[str]:
        """What in the pattern may be the reason that it found nothing."""
        used = set(_ESCAPE_OR_CLASS.findall(self.pattern))
        if self._multiline:
            used.discard(r"\n")
        return [remark for escape, remark in _PITFALLS.items() if escape in used]

    def matches(self, files: list[Searchable]) -> Iterator[Hit]:
        """With no files this still runs, so that a bad pattern is reported."""
        files = files or [Searchable(os.devnull, FileTraits())]
        for suits_ripgrep, group in groupby(files, lambda file: file.layout.suits_ripgrep):
            batch = list(group)
            if self._ripgrep and suits_ripgrep and not self.stopped:
                command = [self._ripgrep, *_RIPGREP_FLAGS.split(), "-e", self.pattern, "--"]
                complaint = yield from self._run(command + [file.path for file in batch])
                if not complaint:
                    continue
                self._ripgrep = None  # It refused the pattern. Python's dialect has look-around and back-references.
            for layout, alike in groupby(batch, lambda file: file.layout):
                if not self.stopped:
                    yield from self._run_stand_in([file.path for file in alike], layout)

    def _run_stand_in(self, paths: list[str], layout: FileTraits) -> Iterator[Hit]:
        pattern = _for_python(self.pattern)
        stand_in = [sys.executable, "-ISWignore", "-Xutf8", str(Path(__file__).with_name("grep.py"))]
        reading = [layout.encoding.name, layout.encoding.errors, str(len(layout.encoding.mark)), layout.ending]
        seconds = str(self._seconds + 1)
        scope = "file" if self._multiline else "line"
        complaint = yield from self._run([*stand_in, seconds, scope, pattern, *reading, *paths])
        if complaint:
            raise ToolError(f"The search failed: {complaint.splitlines()[-1]}. Narrow it with path or glob.")

    def _run(self, command: list[str]) -> Generator[Hit, None, str]:
        """Yield the program's matches. Return its complaint if it failed without finding any."""
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env={}
            )
        except OSError as error:
            raise ToolError(f"The search could not start {command[0]}: {reason(error)}.") from error
        with process:
            assert process.stdout and process.stderr
            self._process = process
            found = False
            try:
                while not self.stopped and (match := _read_match(process.stdout)):
                    found = True
                    yield match
                return "" if found or self.stopped else process.stderr.read().decode(errors="replace").strip()
            finally:
                process.kill()


def _for_python(pattern: str) -> str:
    """The pattern for the stand-in, checked. Python would take `[[:digit:]]` for a class of its letters."""
    pattern = _ESCAPE_OR_CLASS.sub(_without_posix_classes, pattern)
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise BadPattern(
            f"The pattern is not a valid regular expression: {error}. "
            "To match one of ()[]{}.*+?|^$ itself, put a backslash before it."
        ) from error
    return pattern


def _without_posix_classes(found: re.Match[str]) -> str:
    opening, inside = found[0][0], found[0][1:]
    for name, characters in _POSIX_CLASSES.items():
        inside = inside.replace(name, characters)
    return opening + inside


def _has_huge_line(file: BinaryIO) -> bool:
    """Probe a large file at intervals for a megabyte without a line break."""
    for offset in range(MAX_BYTES, os.fstat(file.fileno()).st_size, MAX_BYTES):
        file.seek(offset)
        if len(file.readline(1 << 20)) == 1 << 20:
            return True
    return False


def _read_match(stream: IO[bytes]) -> Hit | None:
    """Read one record, holding only the part of its line that is near the match."""
    record = b""
    while b"\0" not in record:  # A path may hold line breaks.
        piece = stream.readline(_CHUNK)
        if not piece:
            return None
        record += piece
    path, _, rest = record.partition(b"\0")
    if rest.count(b":") < 2:  # The program was killed in the middle of a record.
        return None
    number, column, piece = rest.split(b":", 2)
    position = int(column) - 1
    # A character has at most four bytes, so this range is enough for any clip.
    begin = max(position - 4 * LINE_CHARS - 4, 0)
    end = position + 4 * LINE_CHARS + 8
    near = b""
    offset = 0
    while piece:
        near += piece[max(begin - offset, 0) : max(end - offset, 0)]
        offset += len(piece)
        piece = b"" if piece.endswith(b"\n") else stream.readline(_CHUNK)
    before = UNMARKED.decode(near[: position - begin])
    after = UNMARKED.decode(near[position - begin :]).rstrip("\r\n")
    return Hit(os.fsdecode(path), int(number), valid(_around(before, after)))


def _around(before: str, after: str) -> str:
    if len(before) + len(after) <= LINE_CHARS:
        return before + after
    if len(before) > _BEFORE_CHARS:
        before = "…" + before[-_BEFORE_CHARS:]
    room = LINE_CHARS - len(before)
    if len(after) > room:
        after = after[:room] + "…"
    return before + after
