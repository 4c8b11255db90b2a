"""A command's output in bounded memory: both ends at hand, the whole in a file."""

import codecs
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from keepwarm.private import open_emptied
from keepwarm.workspace.encoding import valid
from keepwarm.workspace.text import reason

WHOLE_CHARS = 16_000
HEAD_CHARS = 6_000
TAIL_CHARS = 8_000
MAX_SPILL_BYTES = 64 * 1024 * 1024
_KEPT_BYTES = 4 * WHOLE_CHARS


class Capture:
    """Collects output from one thread for another. The file is made only when it is needed, unless `always`."""

    def __init__(self, spill: Path, secrets: Sequence[str], *, always: bool = False) -> None:
        self.spill = spill
        self._secrets = [secret.encode() for secret in secrets]
        self._written = b""  # the end of the file, in which a secret may have begun
        self._lock = threading.Lock()
        self._head = self._tail = b""
        self._size = self._spilled = 0
        self._spilling = always
        self._closed = False
        self._problem = ""
        if always:
            self._save(b"")

    def add(self, data: bytes) -> None:
        with self._lock:
            if self._closed:
                return
            if not self._spilling and self._size + len(data) > _KEPT_BYTES:
                self._spilling = True
                self._save(self._head)
            if self._spilling:
                self._save(data)
            self._size += len(data)
            self._head += data[: _KEPT_BYTES - len(self._head)]
            self._tail = (self._tail + data)[-_KEPT_BYTES:]

    def take(self, *, last: bool) -> tuple[str, int, str]:
        """What came since the last call: its head, the number of bytes left out, and its tail."""
        with self._lock:
            head, tail, size = self._head, self._tail, self._size
            self._closed = last
            unfinished = b"" if last else _unfinished_character(tail)
            self._head, self._tail, self._size = unfinished, unfinished, len(unfinished)
            if unfinished:
                size -= len(unfinished)
                head, tail = head[:size], tail.removesuffix(unfinished)
            text = _decode(head)
            if size == len(head) and len(text) <= WHOLE_CHARS:
                return valid(text), 0, ""
            if not self._spilling:
                self._save(head)
        first, final = text[:HEAD_CHARS], _decode(tail)[-TAIL_CHARS:]
        first = first[: first.rfind("\n", HEAD_CHARS // 2) + 1 or None]
        final = final[final.find("\n", 0, TAIL_CHARS // 2) + 1 :]
        omitted = size - len((first + final).encode(errors="surrogateescape"))
        return valid(first), omitted, valid(final) + self._problem

    def _save(self, data: bytes) -> None:
        if self._problem:
            return
        room = MAX_SPILL_BYTES - self._spilled
        masked = self._written + data[:room]
        for secret in self._secrets:
            masked = masked.replace(secret, b"*" * len(secret))  # the same length, so that offsets hold
        try:
            descriptor = os.open(self.spill, os.O_WRONLY) if self._spilled else open_emptied(self.spill)
            with open(descriptor, "wb") as file:
                self._spilled = file.seek(self._spilled - len(self._written)) + file.write(masked)
            self._written = masked[-max(map(len, self._secrets), default=1) :]
        except OSError as error:
            self._problem = f"\n[The full output could not be saved: {reason(error)}.]"
        if len(data) > room:
            self._problem = f"\n[Only the first {MAX_SPILL_BYTES >> 20} MB of the output were saved.]"


def _decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _unfinished_character(data: bytes) -> bytes:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    decoder.decode(data[-3:])
    return decoder.getstate()[0]
