"""Files that only the user can read."""

import os
from pathlib import Path


def make_folder(folder: Path) -> None:
    """Unlike `mkdir(parents=True)`, this gives the mode to the parents too."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)


def open_for_append(path: Path) -> int:
    make_folder(path.parent)
    return os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)


def replace_file(path: Path, data: bytes) -> None:
    """Write all of it or none of it."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(open_for_append(draft), "wb") as file:
            file.write(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
