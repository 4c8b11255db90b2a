"""Saving a file so that it is never half written and stays what it was: mode, owner, links."""

import errno
import os
import shutil
import stat
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from keepwarm import posix
from keepwarm.errors import ToolError
from keepwarm.store.private import make_folder
from keepwarm.workspace.text import printable, reason, require_regular

# The file may be writable although it cannot be replaced: its folder is closed, or it is a mount point.
_CANNOT_REPLACE = (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EXDEV, errno.EROFS)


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
        if status.st_nlink > 1 or not posix.is_mine(status) or not _try_replace(target, data, status):
            _overwrite(target, data, backups)
    except (OSError, ValueError) as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space and try again." if full else "Check the path and its permissions."
        raise ToolError(f"{name} was not written: {reason(error)}. {remedy}") from error


def create_private(path: Path) -> int:
    """Open a new or emptied file that only the user can read, and return its descriptor."""
    make_folder(path.parent)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)


def _create(target: Path, data: bytes) -> None:
    new_folders = list(takewhile(lambda folder: not folder.exists(), target.parents))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _replace(target, data, None)
    except OSError:
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()
        raise


def _try_replace(target: Path, data: bytes, status: os.stat_result) -> bool:
    try:
        _replace(target, data, status)
    except OSError as error:
        if error.errno in _CANNOT_REPLACE:
            return False
        raise
    return True


def _replace(target: Path, data: bytes, status: os.stat_result | None) -> None:
    draft = target.with_name(f".keepwarm-{os.urandom(6).hex()}")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if status else 0o666)
    try:
        with open(descriptor, "wb") as file:
            if status:
                posix.set_group(descriptor, status.st_gid)
                shutil.copystat(target, draft)  # For extended attributes and access lists.
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if status:
            draft.chmod(stat.S_IMODE(status.st_mode))  # Writing clears the set-user-ID bit.
            os.utime(draft)
        draft.replace(target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _overwrite(target: Path, data: bytes, backups: Path) -> None:
    old = target.read_bytes()
    copy = backups / f"{os.urandom(6).hex()}-{target.name[-50:]}"
    try:
        _write_through(create_private(copy), old)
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
