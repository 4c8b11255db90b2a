"""Finding a pattern in given files, with ripgrep or its stand-in. Both print the same form, read here."""

import os
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import IO

from keepwarm.errors import ToolError
from keepwarm.workspace.text import MAX_BYTES, reason, valid

LINE_CHARS = 240
_BEFORE_CHARS = 80
_CHUNK = 1 << 16
_RIPGREP_FLAGS = (
    "--no-config --no-messages --no-mmap --no-heading --color=never --threads=1 --text --crlf -H0n --column"
)


class Matcher:
    """Searches batches of files, in the order given, until another thread stops it."""

    def __init__(self, pattern: str, env: Mapping[str, str], seconds: float) -> None:
        self._pattern = pattern
        self._seconds = seconds
        self._ripgrep = shutil.which("rg", path=env.get("PATH", ""))
        self._process: subprocess.Popen[bytes] | None = None
        self.stopped = False

    def stop(self) -> None:
        self.stopped = True
        if self._process:
            self._process.kill()

    def matches(self, paths: list[str]) -> Iterator[tuple[str, int, str]]:
        """Path, line number and clipped text of each matching line."""
        for huge, group in groupby(paths or [os.devnull], _has_huge_line):
            if not self.stopped:
                yield from self._matches(list(group), huge)

    def _matches(self, paths: list[str], huge: bool) -> Iterator[tuple[str, int, str]]:
        if self._ripgrep and not huge:  # ripgrep holds a whole line in memory; the stand-in does not.
            command = [self._ripgrep, *_RIPGREP_FLAGS.split(), "-e", self._pattern, "--", *paths]
            if not (yield from self._run(command)):
                return
            self._ripgrep = None  # It refused the pattern. Python's dialect has look-around and back-references.
        self._check_pattern()
        script = str(Path(__file__).with_name("grep.py"))
        command = [sys.executable, "-ISWignore", "-Xutf8", script, str(self._seconds + 1), self._pattern, *paths]
        if complaint := (yield from self._run(command)):
            raise ToolError(f"The search failed: {complaint.splitlines()[-1]}. Narrow it with path or glob.")

    def _check_pattern(self) -> None:
        try:
            with warnings.catch_warnings(action="ignore"):
                re.compile(self._pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ToolError(
                f"The pattern is not a valid regular expression: {error}. "
                "To match one of ()[]{}.*+?|^$ itself, put a backslash before it."
            ) from error

    def _run(self, command: list[str]) -> Generator[tuple[str, int, str], None, str]:
        """Yield the program's matches. Return its complaint if it failed without finding any."""
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env={}
            )
        except OSError as error:
            raise ToolError(f"The search could not start {command[0]}: {reason(error)}.") from error
        with process:
            assert process.stdout and process.stderr
            self._process, found = process, False
            try:
                while not self.stopped and (match := _read_match(process.stdout)):
                    found = True
                    yield match
                return "" if found or self.stopped else process.stderr.read().decode(errors="replace").strip()
            finally:
                process.kill()


def _has_huge_line(path: str) -> bool:
    """Probe a large file at intervals for a megabyte without a line break."""
    with suppress(OSError):
        for offset in range(MAX_BYTES, os.path.getsize(path), MAX_BYTES):
            with open(path, "rb") as file:
                file.seek(offset)
                if len(file.readline(1 << 20)) == 1 << 20:
                    return True
    return False


def _read_match(stream: IO[bytes]) -> tuple[str, int, str] | None:
    """Read one record, holding only the part of its line that is near the match."""
    record = b""
    while b"\0" not in record:  # A path may hold line breaks.
        if not (piece := stream.readline(_CHUNK)):
            return None
        record += piece
    path, _, rest = record.partition(b"\0")
    if rest.count(b":") < 2:  # The program was killed in the middle of a record.
        return None
    number, column, piece = rest.split(b":", 2)
    position = int(column) - 1
    # A character has at most four bytes, so this range is enough for any clip.
    begin, end = max(position - 4 * LINE_CHARS - 4, 0), position + 4 * LINE_CHARS + 8
    near, offset = b"", 0
    while piece:
        near += piece[max(begin - offset, 0) : max(end - offset, 0)]
        offset += len(piece)
        piece = b"" if piece.endswith(b"\n") else stream.readline(_CHUNK)
    before, after = (
        part.decode(errors="surrogateescape") for part in (near[: position - begin], near[position - begin :])
    )
    return os.fsdecode(path), int(number), valid(_around(before, after.rstrip("\r\n")))


def _around(before: str, after: str) -> str:
    if len(before) + len(after) <= LINE_CHARS:
        return before + after
    if len(before) > _BEFORE_CHARS:
        before = "…" + before[-_BEFORE_CHARS:]
    room = LINE_CHARS - len(before)
    return before + after[:room] + "…" * (len(after) > room)
