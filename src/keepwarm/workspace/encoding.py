"""Bytes to text, without guessing: a byte order mark names the encoding, and anything else is UTF-8.

Bytes that are not UTF-8 become lone surrogates, so that they can be written back as they were.
"""

import codecs
import io
from typing import BinaryIO

from msgspec import Struct

from keepwarm import regex

PDF_SIGNATURE = b"%PDF-"
SURROGATE = regex.lazy("[\ud800-\udfff]")


class Encoding(Struct, frozen=True):
    """How one file holds its text."""

    name: str
    mark: bytes = b""

    @property
    def is_wide(self) -> bool:
        """Whether even ASCII takes more than one byte a character."""
        return self.name != "utf-8"

    @property
    def errors(self) -> str:
        """The error handler for reading, which never fails."""
        return "replace" if self.is_wide else "surrogateescape"

    def decode(self, data: bytes) -> str:
        """The text after the mark, for reading."""
        return data.removeprefix(self.mark).decode(self.name, self.errors)

    def decode_exactly(self, data: bytes) -> str:
        """Text that `encode` turns into `data` again. Raises UnicodeDecodeError if wide text is cut short."""
        return data.removeprefix(self.mark).decode(self.name, self._exact_errors)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.name, self._exact_errors)

    def reader(self, file: BinaryIO, newline: str | None = "\n") -> io.TextIOWrapper:
        """The text of a file that is open at its start."""
        file.read(len(self.mark))
        return io.TextIOWrapper(file, self.name, self.errors, newline=newline)

    @property
    def _exact_errors(self) -> str:
        return "surrogatepass" if self.is_wide else "surrogateescape"


UNMARKED = Encoding("utf-8")
_MARKED = (
    Encoding("utf-32-le", codecs.BOM_UTF32_LE),  # first, since its mark begins with that of UTF-16
    Encoding("utf-32-be", codecs.BOM_UTF32_BE),
    Encoding("utf-16-le", codecs.BOM_UTF16_LE),
    Encoding("utf-16-be", codecs.BOM_UTF16_BE),
    Encoding("utf-8", codecs.BOM_UTF8),
)


def encoding_of(head: bytes) -> Encoding:
    """The encoding of a file that begins like this."""
    for encoding in _MARKED:
        if head.startswith(encoding.mark):
            return encoding
    return UNMARKED


def decode(data: bytes) -> str:
    """Text that can be shown or sent: U+FFFD stands for each byte that did not decode."""
    return valid(encoding_of(data).decode(data))


def as_utf8(data: bytes) -> bytes:
    """For a parser that takes bytes. Those with no byte order mark are not copied."""
    return decode(data).encode() if encoding_of(data).mark else data


def valid(text: str) -> str:
    """Text that can be sent: U+FFFD in the place of each lone surrogate."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)


def is_binary(head: bytes) -> bool:
    """Whether a file that begins like this is something other than text."""
    if head.startswith(PDF_SIGNATURE):  # Its first NUL may come late.
        return True
    return b"\0" in head and not encoding_of(head).is_wide
