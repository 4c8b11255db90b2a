"""Saving a file so that it is never half written and stays what it was: mode, owner, links."""

import asyncio
import errno
import os
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from itertools import takewhile
from pathlib import Path

from keepwarm import posix
from keepwarm.errors import ToolError
from keepwarm.private import open_emptied, replace_file
from keepwarm.workspace.text import printable, reason, require_regular

# The file may be writable although it cannot be replaced: its folder is closed, or it is a mount point.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EXDEV, errno.EROFS)
LONGEST_WAIT = 30  # seconds, for another session's change


@asynccontextmanager
async def alone(path: Path) -> AsyncIterator[None]:
    """Hold from reading a file to saving it, or one of two sessions that change it together loses its change."""
    with ExitStack() as stack:
        # The folder is locked, since a save replaces the file. If it is new or takes no locks, go on without.
        with suppress(OSError, ValueError):
            descriptor = posix.open_folder(os.path.dirname(os.path.realpath(path)))
            stack.callback(os.close, descriptor)
            deadline = time.monotonic() + LONGEST_WAIT
            while not posix.try_lock(descriptor):
                if time.monotonic() > deadline:
                    raise ToolError(
                        f"{printable(str(path))} was not changed: another process has kept its folder locked for "
                        f"{LONGEST_WAIT} s. Tell the user."
                    )
                await asyncio.sleep(0.01)
        yield


def save(path: Path, data: bytes, backups: Path) -> None:
    """Write `data` to `path`. Where that cannot be atomic, the old content is first copied into `backups`."""
    name = printable(str(path))
    try:
        target = Path(os.path.realpath(path))
        try:
            status = target.stat()
        except FileNotFoundError:
            _create(target, data)
            return
        require_regular(status, name)
        # The mode is checked too, because the system lets root write to anything.
        if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
            raise ToolError(f"{name} is read-only and was not changed. If it should change, make it writable first.")
        replaceable = status.st_nlink == 1 and posix.is_mine(status)  # A new file would have one name, and be ours.
        if not (replaceable and _try_replace(target, data)):
            _overwrite(target, data, backups)
    except (OSError, ValueError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space and try again." if full else "Check the path and its permissions."
        raise ToolError(f"{name} was not written: {reason(error)}. {remedy}") from error


def _create(target: Path, data: bytes) -> None:
    new_folders = list(takewhile(lambda folder: not folder.exists(), target.parents))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        replace_file(target, data, mode=0o666)
    except OSError:
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()
        raise


def _try_replace(target: Path, data: bytes) -> bool:
    try:
        replace_file(target, data, keep_attributes=True)
    except OSError as error:
        if error.errno in _CANNOT_REPLACE:
            return False
        raise
    return True


def _overwrite(target: Path, data: bytes, backups: Path) -> None:
    old = target.read_bytes()
    copy = backups / f"{os.urandom(6).hex()}-{target.name[-50:]}"
    try:
        _write_through(open_emptied(copy), old)
    except OSError:
        copy.unlink(missing_ok=True)
        raise
    descriptor = os.open(target, os.O_WRONLY)
    try:
        _write_through(descriptor, data)
    except OSError:
        try:
            _write_through(os.open(target, os.O_WRONLY), old)  # Its blocks are still there, so this needs no space.
        except OSError as error:
            raise ToolError(f"{target} is half written: {reason(error)}. Its old content is in {copy}.") from error
        copy.unlink()
        raise


def _write_through(descriptor: int, data: bytes) -> None:
    with open(descriptor, "wb") as file:
        file.write(data)
        file.truncate()
        os.fsync(descriptor)
