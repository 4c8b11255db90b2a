"""Text files as the model sees them: lines without endings, whatever the bytes on disk are."""

import hashlib
import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from keepwarm.errors import ToolError, similar
from keepwarm.workspace.encoding import PDF_SIGNATURE, encoding_of, is_binary, valid

MAX_BYTES = 16 * 1024 * 1024
SNIFF_BYTES = 8192
_CHUNK = 1 << 20
_MOST_NEIGHBOURS = 5_000  # names compared with one that does not exist


class TooLarge(ToolError):
    """The file is past MAX_BYTES. `window` still reads parts of it."""


class TextFile(Struct, frozen=True):
    """A file's bytes and the lines that they show as."""

    data: bytes
    lines: list[str]
    digest: str
    final_newline: bool
    is_notebook: bool = False  # Then the lines show its cells, and not its JSON.

    @property
    def text(self) -> str:
        """The whole text, with LF endings."""
        ending = "\n" if self.final_newline else ""
        return "\n".join(self.lines) + ending


def load(path: Path, name: str) -> TextFile:
    """Read a text file, which messages call `name`."""
    with opened(path, name) as file:
        size = os.fstat(file.fileno()).st_size
        if size <= MAX_BYTES:
            data = file.read(size + 1)
            if len(data) > size:  # It is growing, or its file system reports no sizes.
                data += file.read(MAX_BYTES - size)
            size = len(data)
    if size > MAX_BYTES:
        raise TooLarge(
            f"{name} has {size:,} bytes, past the limit of {MAX_BYTES >> 20} MB. "
            "Read a range of lines, search it, or change it with a shell command."
        )
    return parse(data, name)


def parse(data: bytes, name: str) -> TextFile:
    """Split a file's bytes into lines."""
    _refuse_binary(data[:SNIFF_BYTES], name)
    raw = encoding_of(data).decode(data)
    text = shown(raw.replace("\r", "\n") if ends_lines_in_cr([raw]) else raw)
    lines = text.split("\n")
    if not lines[-1]:
        lines.pop()
    return TextFile(data, lines, digest_of(data), text.endswith("\n"))


def digest_of(data: bytes) -> str:
    """What tells one state of a file from another."""
    return hashlib.sha256(data).hexdigest()[:16]


def ends_lines_in_cr(pieces: Iterable[str]) -> bool:
    """Whether a text has CR and no LF at all. Beside an LF, a CR alone is part of its line, as it is for git."""
    has_cr = False
    for piece in pieces:
        if "\n" in piece:
            return False
        has_cr = has_cr or "\r" in piece
    return has_cr


def line_ending(file: BinaryIO, head: bytes) -> str:
    """The character, CR or LF, that ends the lines of an open file which begins with `head`."""
    encoding = encoding_of(head)
    if b"\n" in head and not encoding.is_wide:
        return "\n"
    file.seek(0)
    stream = encoding.reader(file)
    try:
        return "\r" if ends_lines_in_cr(iter(lambda: stream.read(_CHUNK), "")) else "\n"
    finally:
        stream.detach()


def window(path: Path, name: str, start: int, end: int | None, chars: int, line_chars: int) -> list[str]:
    """Lines `start` to `end` of a file of any size: as many as fit in `chars`, and at least one."""
    lines: list[str] = []
    with opened(path, name) as file:
        head = file.read(SNIFF_BYTES)
        _refuse_binary(head, name)
        newline = "\n" if line_ending(file, head) == "\n" else None  # None turns each CR into LF
        count = None if end is None else max(end - start + 1, 0)
        file.seek(0)
        with encoding_of(head).reader(file, newline) as stream:
            for line in islice(_lines_from(stream, name, start, line_chars), count):
                chars -= len(line) + 1
                if chars < 0 and lines:
                    break
                lines.append(line)
    return lines


def clip(line: str, limit: int, length: int | None = None) -> str:
    """Shorten a long line and say by how much. Give `length` when `line` is only its beginning."""
    extra = (len(line) if length is None else length) - limit
    return f"{line[:limit]}… [{extra:,} more characters]" if extra > 0 else line


def shown(source: str) -> str:
    """Text with LF endings and one U+FFFD for each byte that did not decode."""
    return valid(source.replace("\r\n", "\n"))


def printable(name: str) -> str:
    """A file's name on one line, quoted if it holds control characters or bytes that are not text."""
    return name if name.isprintable() else repr(name)


@contextmanager
def opened(path: Path, name: str) -> Iterator[BinaryIO]:
    """Open a regular file for reading, and turn whatever goes wrong into a message."""
    try:
        require_regular(path.stat(), name)
        with path.open("rb") as file:
            yield file
    except (FileNotFoundError, NotADirectoryError):
        raise missing(path, name) from None
    except (OSError, ValueError) as error:
        raise ToolError(f"Cannot read {name}: {reason(error)}. Check the path and its permissions.") from error


def require_regular(status: os.stat_result, name: str) -> None:
    """Refuse folders, and the special files that would block or never end."""
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{name} is a folder. Name a file; search without a pattern lists them.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{name} is a pipe, socket or device, not a regular file. Use a shell command for it.")


def reason(error: Exception) -> str:
    """The system's words for a failure, without the number and the path."""
    return getattr(error, "strerror", None) or str(error)


def missing(path: Path, name: str) -> ToolError:
    """The error for a path that does not exist, with the names that it was probably meant to be."""
    if os.path.islink(path):
        return ToolError(f"{name} is a link to {printable(os.readlink(path))}, which does not exist.")
    while not os.path.isdir(path.parent):
        path = path.parent
    try:
        with os.scandir(path.parent) as entries:
            names = {entry.name.lower(): entry.name for entry in islice(entries, _MOST_NEIGHBOURS)}
    except OSError:
        names = {}
    close = similar(path.name.lower(), names, 0.7)
    near = ", ".join(printable(names[key]) for key in close if names[key] != path.name)
    advice = f"Names close to {printable(path.name)}: {near}." if near else "Search without a pattern lists files."
    return ToolError(f"{name} does not exist. {advice}")


def _refuse_binary(head: bytes, name: str) -> None:
    if head.startswith(PDF_SIGNATURE):
        raise ToolError(f"{name} is a PDF. It can be read under a name that ends in .pdf, but not changed as text.")
    if is_binary(head):
        raise ToolError(
            f"{name} holds NUL bytes: it is binary, or UTF-16 without a byte order mark. "
            "Inspect it with a shell command such as file, xxd or iconv."
        )


class _LongLine:
    """A line that arrives in pieces, of which only the beginning is kept."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = ""
        self._last = ""
        self.length = 0

    def add(self, piece: str) -> None:
        self._kept += piece[: self._limit - len(self._kept)]
        self._last = piece[-1:] or self._last
        self.length += len(piece)

    def clipped(self, *, ended: bool) -> str:
        length = self.length - 1 if ended and self._last == "\r" else self.length
        return clip(valid(self._kept[:length]), self._limit, length)


def _lines_from(stream: io.TextIOBase, name: str, start: int, limit: int) -> Iterator[str]:
    """Clipped lines from line `start` on. Only a chunk and the beginning of one line are ever in memory."""
    number = 1
    line = _LongLine(limit)
    while chunk := stream.read(_CHUNK):
        breaks = chunk.count("\n")
        if breaks and number + breaks < start:
            number += breaks
            line = _LongLine(limit)
            chunk = chunk.rpartition("\n")[2]
        *endings, rest = chunk.split("\n")
        for piece in endings:
            line.add(piece)
            if number >= start:
                yield line.clipped(ended=True)
            number += 1
            line = _LongLine(limit)
        line.add(rest)
    total = number if line.length else number - 1
    if start > max(total, 1):
        raise ToolError(f"{name} has only {total:,} lines. Ask for an earlier range.")
    if line.length:
        yield line.clipped(ended=False)
