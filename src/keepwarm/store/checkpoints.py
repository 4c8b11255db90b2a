"""What each file held before Keepwarm wrote it, so that a rewind can put it back.

The folder holds `index.jsonl`, which only grows; `blobs/`, compressed and named by content; and `overwritten/`,
plain copies of whatever a restore replaced.
"""

import hashlib
import os
import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from keepwarm.errors import KeepwarmError
from keepwarm.private import open_for_append, replace_file
from keepwarm.store.merge import take_back

_FORMAT = 1


class ChangedFile(NamedTuple):
    path: Path
    before: bytes | None  # None where there was no file
    now: bytes | None


class SparedFile(NamedTuple):
    path: Path
    why: str  # it was left alone


class Restored(Struct, frozen=True):
    """What a restore did."""

    restored: tuple[Path, ...] = ()
    removed: tuple[Path, ...] = ()
    spared: tuple[SparedFile, ...] = ()


class _Line(Struct, frozen=True):
    format: int


class _Write(_Line, frozen=True, tag="write"):
    at: int
    path: bytes  # a file's name need not be valid Unicode
    before: str | None
    after: str | None


class _Undone(_Line, frozen=True, tag="undone"):
    lines: list[int]


class _Spare(Exception):
    """The file must be left as it is, for this reason."""


class Checkpoints:
    """The writes of one session."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index = folder / "index.jsonl"

    def record(self, at: int, path: Path, before: bytes | None, after: bytes | None) -> None:
        """Note a write that is about to happen for history entry `at`. `before` is None for a new file.

        `after` is None for a file that is deleted.
        """
        old = None if before is None else self._put(before)
        new = None if after is None else self._put(after)
        self._append(_Write(_FORMAT, at, os.fsencode(path.resolve()), old, new))

    def restore(self, ats: Collection[int], save: Callable[[Path, bytes], None]) -> Restored:
        """Undo those entries' writes, newest first, keeping what others changed. A file is undone wholly or not."""
        restored: list[Path] = []
        removed: list[Path] = []
        spared = []
        for path, writes in self._writes(ats).items():
            try:
                now = _read(path)
                wanted = self._undo(list(writes.values()), now)
                if wanted != now:
                    self._replace(path, now, wanted, save)
                    if wanted is None:
                        removed.append(path)
                    else:
                        restored.append(path)
            except (_Spare, OSError, KeepwarmError) as why:
                spared.append(SparedFile(path, str(why)))
            else:
                self._append(_Undone(_FORMAT, list(writes)))
        return Restored(tuple(restored), tuple(removed), tuple(spared))

    def changes(self, ats: Collection[int]) -> list[ChangedFile]:
        """Each file that differs now from what it held before those entries' first write."""
        found = []
        for path, writes in self._writes(ats).items():
            first = next(iter(writes.values())).before
            before = None if first is None else self._get(first)
            now = path.read_bytes() if path.is_file() else None
            if before != now:
                found.append(ChangedFile(path, before, now))
        return found

    def _undo(self, writes: list[_Write], now: bytes | None) -> bytes | None:
        if _digest(now) == writes[0].before:
            return now
        while writes:
            write = writes.pop()
            before, digest = write.before, _digest(now)
            if digest == before:  # the write never happened, or was taken back by hand
                continue
            if digest == write.after:
                now = None if before is None else self._get(before)
                continue
            if now is None:
                raise _Spare("it has been deleted since")
            if write.after is None:
                raise _Spare("Keepwarm deleted it, but it has been made again since")
            while writes and writes[-1].after == before:  # an unbroken run of writes is one change
                before = writes.pop().before
            if before is None:
                raise _Spare("Keepwarm created it, but it has been changed since")
            now = take_back(self._get(before), self._get(write.after), now)
            if now is None:
                raise _Spare("the lines that Keepwarm changed have been changed again since")
        return now

    def _replace(
        self, path: Path, now: bytes | None, wanted: bytes | None, save: Callable[[Path, bytes], None]
    ) -> None:
        if now is not None:
            replace_file(self._folder / "overwritten" / f"{_digest(now):.12}-{path.name[-50:]}", now)
        if wanted is None:
            path.unlink()
        else:
            save(path, wanted)

    def _writes(self, ats: Collection[int]) -> dict[Path, dict[int, _Write]]:
        """The writes not yet undone, by file and then by line of the index."""
        writes: dict[int, _Write] = {}
        index = self._index.read_bytes() if self._index.exists() else b""
        for number, text in enumerate(index.split(b"\n")):
            with suppress(msgspec.DecodeError):  # a line cut short by a crash: its write never happened
                if msgspec.json.decode(text, type=_Line).format > _FORMAT:
                    raise KeepwarmError(
                        f"A newer Keepwarm wrote the checkpoints in {self._folder}. Upgrade to use them."
                    )
                line = msgspec.json.decode(text, type=_Write | _Undone)
                if isinstance(line, _Write):
                    writes[number] = line
                else:
                    for undone in line.lines:
                        writes.pop(undone, None)
        files: dict[Path, dict[int, _Write]] = {}
        chosen = set(ats)
        for number, write in writes.items():
            if write.at in chosen:
                files.setdefault(Path(os.fsdecode(write.path)), {})[number] = write
        return files

    def _append(self, line: _Line) -> None:
        with open(open_for_append(self._index), "ab") as index:
            index.write(b"\n" + msgspec.json.encode(line))  # the break comes first, to close a line cut short
            index.flush()
            os.fsync(index.fileno())

    def _put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        blob = self._folder / "blobs" / digest
        if not blob.exists():
            replace_file(blob, zlib.compress(data, 1))
        return digest

    def _get(self, digest: str) -> bytes:
        try:
            return zlib.decompress((self._folder / "blobs" / digest).read_bytes())
        except (OSError, zlib.error) as error:
            raise KeepwarmError(f"A saved copy in {self._folder} is missing or damaged ({error}).") from error


def _digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def _read(path: Path) -> bytes | None:
    if os.path.realpath(path) != str(path) or (path.exists() and not path.is_file()):
        raise _Spare("a link or a folder has taken its place")
    return path.read_bytes() if path.exists() else None
