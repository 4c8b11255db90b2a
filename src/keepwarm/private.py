"""Keepwarm's own files, which only the user can read, and the one way to replace a file at a stroke."""

import os
from pathlib import Path

from keepwarm import posix

_PRIVATE = 0o600


def make_folder(folder: Path) -> None:
    """Unlike `mkdir(parents=True)`, this gives the mode to the parents too."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def open_for_append(path: Path) -> int:
    make_folder(path.parent)
    return os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, _PRIVATE)


def open_emptied(path: Path) -> int:
    make_folder(path.parent)
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, _PRIVATE)


def replace_file(path: Path, data: bytes, *, mode: int = _PRIVATE, keep_attributes: bool = False) -> None:
    """Write all of it or none of it.

    With `keep_attributes`, the file must exist, and keeps its group, mode, extended attributes and access lists.
    """
    make_folder(path.parent)
    draft = path.with_name(f".keepwarm-{os.urandom(6).hex()}")
    unnamed = posix.open_unnamed(str(path.parent), mode)  # so that a kill leaves no half of a draft behind
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode) if unnamed is None else unnamed
    try:
        with open(descriptor, "wb") as file:
            if keep_attributes:
                posix.set_group(descriptor, path.stat().st_gid)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
            if unnamed is not None:
                posix.give_name(descriptor, str(draft))
        if keep_attributes:
            import shutil

            shutil.copystat(path, draft)
            os.utime(draft)
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
