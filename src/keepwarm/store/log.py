"""One session's file: JSON Lines, appended to by one process at a time."""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec

from keepwarm.errors import KeepwarmError
from keepwarm.posix import try_lock
from keepwarm.private import open_for_append
from keepwarm.store.records import VERSION, Header, Record
from keepwarm.workspace.encoding import encoding_of

LARGEST = 1 << 30  # bytes; a session is held in memory

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record).decode


class StoreError(KeepwarmError):
    """A session could not be read or written."""


class _Version(msgspec.Struct):
    version: int


class Parsed(NamedTuple):
    """What a log holds."""

    records: list[Record]
    torn: int  # bytes of an unfinished record after them


def unwritable(path: Path, error: OSError) -> StoreError:
    return StoreError(
        f"Cannot write the session to {path}: {error.strerror}. "
        "Free some space, or set KEEPWARM_HOME to a writable folder. What was saved can be resumed."
    )


class Log:
    """Holds the lock for as long as it is open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = open_for_append(path)
        except OSError as error:
            raise unwritable(self.path, error) from None
        if not try_lock(self._file):
            self.close()
            raise StoreError(f"Session {path.stem} is in use by another process. Let that end, or start a new session.")

    def recover(self) -> Parsed:
        """Read the log, and cut off a record that a crash left unfinished."""
        data = contents(self.path)
        parsed = parse(data, self.path)
        if parsed.torn:
            os.ftruncate(self._file, len(data) - parsed.torn)
        elif not data.endswith(b"\n"):
            self._write(b"\n")
        return parsed

    def append(self, *records: Record) -> None:
        self._write(b"".join([_encode(record) + b"\n" for record in records]))

    def sync(self) -> None:
        """Wait until all that was appended is on the disk itself."""
        try:
            os.fsync(self._file)
        except OSError as error:
            raise unwritable(self.path, error) from None

    def close(self) -> None:
        os.close(self._file)

    def _write(self, data: bytes) -> None:
        size = os.fstat(self._file).st_size
        try:
            while data:
                written = os.write(self._file, data)
                data = data[written:]
        except OSError as error:
            os.ftruncate(self._file, size)  # half a line would swallow the next one
            raise unwritable(self.path, error) from None


def contents(path: Path) -> bytes:
    if path.stat().st_size > LARGEST:
        raise StoreError(f"{path} is past the limit of {LARGEST >> 20:,} MB for a session. Start a new session.")
    return path.read_bytes()


def parse(data: bytes, path: Path) -> Parsed:
    lines = data.removeprefix(encoding_of(data).mark).split(b"\n")
    _check_version(lines[0], path)
    records: list[Record] = []
    torn = 0
    for number, line in enumerate(lines, 1):
        try:
            if line and not line.isspace():
                records.append(_decode(line))
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            if number < len(lines):
                raise StoreError(
                    f"Line {number} of {path} is damaged ({error}). "
                    "Mend it, or delete it and the lines after it to go on from there."
                ) from None
            torn = len(line)
    if not records or not isinstance(records[0], Header):
        raise StoreError(f"{path} does not begin with a session's header. Start a new session.")
    return Parsed(records, torn)


def _check_version(first_line: bytes, path: Path) -> None:
    try:
        version = msgspec.json.decode(first_line, type=_Version).version
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise StoreError(f"{path} is not a Keepwarm session, or lost its first line. Start a new session.") from None
    if version > VERSION:
        raise StoreError(f"{path} has format {version}, and this release reads up to {VERSION}. Upgrade Keepwarm.")
