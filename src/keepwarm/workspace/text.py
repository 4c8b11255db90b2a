"""Text files as the model sees them: lines without endings, whatever the bytes on disk are."""

import codecs
import hashlib
import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from keepwarm.errors import ToolError

MAX_BYTES = 16 * 1024 * 1024
SNIFF_BYTES = 8192
SURROGATE = re.compile("[\ud800-\udfff]")
_CHUNK = 1 << 20
# The mark of UTF-32-LE begins with that of UTF-16-LE, so it comes first.
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class TooLarge(ToolError):
    """The file is past MAX_BYTES. `window` still reads parts of it."""


class TextFile(Struct, frozen=True):
    """A file's bytes and the lines that they show as."""

    data: bytes
    lines: list[str]
    digest: str
    final_newline: bool

    @property
    def text(self) -> str:
        """The whole text, with LF endings."""
        return "\n".join(self.lines) + "\n" * self.final_newline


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
    bom, encoding = encoding_of(data)
    text = shown(data[len(bom) :].decode(encoding, _errors(encoding)))
    lines = text.split("\n")
    if not lines[-1]:
        lines.pop()
    return TextFile(data, lines, hashlib.sha256(data).hexdigest()[:16], text.endswith("\n"))


def window(path: Path, name: str, start: int, end: int | None, chars: int, line_chars: int) -> list[str]:
    """Lines `start` to `end` of a file of any size: as many as fit in `chars`, and at least one."""
    lines: list[str] = []
    with opened(path, name) as file:
        head = file.read(SNIFF_BYTES)
        _refuse_binary(head, name)
        bom, encoding = encoding_of(head)
        file.seek(len(bom))
        with io.TextIOWrapper(file, encoding, _errors(encoding), newline="\n") as stream:
            for line in islice(_lines_from(stream, name, start, line_chars), end and max(end - start + 1, 0)):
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


def valid(text: str) -> str:
    """Text that can be sent: U+FFFD in the place of each lone surrogate."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def printable(name: str) -> str:
    """A file's name on one line, quoted if it holds control characters or bytes that are not text."""
    return name if name.isprintable() else repr(name)


def encoding_of(data: bytes) -> tuple[bytes, str]:
    """The byte order mark, and the encoding that it declares. Without one, UTF-8."""
    return next(((bom, encoding) for bom, encoding in _BOMS.items() if data.startswith(bom)), (b"", "utf-8"))


def is_binary(head: bytes) -> bool:
    """Whether a file that begins like this is something other than text."""
    return b"\0" in head and encoding_of(head)[1] == "utf-8"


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
    import difflib

    if os.path.islink(path):
        return ToolError(f"{name} is a link to {printable(os.readlink(path))}, which does not exist.")
    while not os.path.isdir(path.parent):
        path = path.parent
    try:
        with os.scandir(path.parent) as entries:
            names = {entry.name.lower(): entry.name for entry in islice(entries, 5000)}
    except OSError:
        names = {}
    close = difflib.get_close_matches(path.name.lower(), names, cutoff=0.7)
    near = ", ".join(printable(names[key]) for key in close if names[key] != path.name)
    advice = f"Names close to {printable(path.name)}: {near}." if near else "Search without a pattern lists files."
    return ToolError(f"{name} does not exist. {advice}")


def _errors(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "replace"


def _refuse_binary(head: bytes, name: str) -> None:
    if is_binary(head):
        raise ToolError(
            f"{name} holds NUL bytes: it is binary, or UTF-16 without a byte order mark. "
            "Inspect it with a shell command such as file, xxd or iconv."
        )


def _lines_from(stream: io.TextIOBase, name: str, start: int, limit: int) -> Iterator[str]:
    """Clipped lines from line `start` on. Only a chunk and the beginning of one line are ever in memory."""
    number, kept, length, last = 1, "", 0, ""
    while chunk := stream.read(_CHUNK):
        if number + (breaks := chunk.count("\n")) < start:
            number, last = number + breaks, chunk[-1].strip("\n")
            continue
        for index, piece in enumerate(chunk.split("\n")):
            if index:
                if number >= start:
                    length -= last == "\r"
                    yield clip(valid(kept[:length]), limit, length)
                number, kept, length, last = number + 1, "", 0, ""
            kept, length, last = kept + piece[: limit - len(kept)], length + len(piece), piece[-1:] or last
    total = number if last else number - 1
    if start > max(total, 1):
        raise ToolError(f"{name} has only {total:,} lines. Ask for an earlier range.")
    if last:
        yield clip(valid(kept), limit, length)
