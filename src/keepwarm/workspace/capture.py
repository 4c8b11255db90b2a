"""A command's output, cleaned, in bounded memory: all of it or both ends at hand, and the whole in a file."""

import codecs
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from keepwarm.private import open_emptied
from keepwarm.workspace.encoding import valid
from keepwarm.workspace.screen import OutputCleaner
from keepwarm.workspace.text import reason
from keepwarm.workspace.thinning import WHOLE_CHARS

HEAD_CHARS = 6_000
TAIL_CHARS = 8_000
MAX_SPILL_BYTES = 64 * 1024 * 1024


class Taken(NamedTuple):
    """If `omitted` is 0, `head` is all of the output."""

    head: str
    omitted: int  # bytes
    tail: str


class Capture:
    """Collects output from one thread for another.

    Up to `whole` characters are kept in memory. The file is made only when there are more, unless `always`.
    """

    def __init__(self, spill: Path, secrets: Sequence[str], *, always: bool = False, whole: int = WHOLE_CHARS) -> None:
        self.spill = spill
        self._file = _SpillFile(spill, secrets)
        self._always = always
        self._whole = whole
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._screen = OutputCleaner(prompt=always)
        self._lock = threading.Lock()
        self._closed = False
        self._begin()
        if always:
            self._file.add(b"")

    def add(self, data: bytes) -> None:
        with self._lock:
            if not self._closed:
                self._keep(self._screen.feed(self._decoder.decode(data)))

    def take(self, *, last: bool) -> Taken:
        """What came since the last call."""
        with self._lock:
            self._closed = last
            if last:
                self._keep(self._screen.feed(self._decoder.decode(b"", final=True)))
            self._keep(self._screen.flush())
            text = "".join(self._kept)
            taken = Taken(text, 0, "") if self._characters <= self._whole else self._ends(text)
            self._begin()
        return taken

    def newest(self) -> str:
        """The last finished lines, whether or not they have been taken. Only with `always`."""
        with self._lock, open(self.spill, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - TAIL_CHARS, 0))
            return file.read().decode(errors="replace")

    def _begin(self) -> None:
        self._kept: list[str] = []
        self._tail = ""
        self._characters = 0
        self._bytes = 0

    def _keep(self, text: str) -> None:
        if not text:
            return
        text = valid(text)
        data = text.encode()
        was_whole = self._characters <= self._whole
        self._characters += len(text)
        self._bytes += len(data)
        self._tail = (self._tail + text[-TAIL_CHARS:])[-TAIL_CHARS:]
        if was_whole:
            self._kept.append(text)
        if self._always or not was_whole:
            self._file.add(data)
        elif self._characters > self._whole:
            self._file.add("".join(self._kept).encode())

    def _ends(self, text: str) -> Taken:
        """Each end is cut at a line break, if there is one near."""
        head = text[: text.rfind("\n", HEAD_CHARS // 2, HEAD_CHARS) + 1 or HEAD_CHARS]
        tail = self._tail[self._tail.find("\n", 0, TAIL_CHARS // 2) + 1 :]
        return Taken(head, self._bytes - len((head + tail).encode()), tail + self._file.problem)


class _SpillFile:
    """Secrets are masked by as many stars, so that offsets hold."""

    def __init__(self, path: Path, secrets: Sequence[str]) -> None:
        self._path = path
        self._secrets = [secret.encode() for secret in secrets]
        self._size = 0
        self._end = b""  # of the file; a secret may have begun in it
        self.problem = ""

    def add(self, data: bytes) -> None:
        if self.problem:
            return
        room = MAX_SPILL_BYTES - self._size
        masked = self._end + data[:room]
        for secret in self._secrets:
            masked = masked.replace(secret, b"*" * len(secret))
        try:
            descriptor = os.open(self._path, os.O_WRONLY) if self._size else open_emptied(self._path)
            with open(descriptor, "wb") as file:
                file.seek(self._size - len(self._end))
                file.write(masked)
                self._size = file.tell()
            self._end = masked[-max(map(len, self._secrets), default=1) :]
        except OSError as error:
            self.problem = f"\n[The full output could not be saved: {reason(error)}.]"
        if len(data) > room:
            self.problem = f"\n[Only the first {MAX_SPILL_BYTES >> 20} MB of the output were saved.]"
