"""What `edit` and `write` share."""

import os
from pathlib import Path

from keepwarm.errors import ToolError
from keepwarm.prompt.admit import WITHHELD, rearm
from keepwarm.tools.base import Change, Workplace
from keepwarm.workspace import files
from keepwarm.workspace.text import TextFile


def as_on_disk(copied: str, file: TextFile | None) -> str:
    """Undo what was done to a file's text on its way to the model, in text that the model copied from it."""
    if WITHHELD in copied and not (file and WITHHELD in file.text):
        raise ToolError(f"Not changed: {WITHHELD} stands for a key that you cannot see. Use edit, around that text.")
    if file is None:
        return copied
    return (
        rearm(copied)
        if "&lt;" in copied and rearm(file.text) == file.text and "system-reminder" in file.text
        else copied
    )


def change(path: Path, before: TextFile | None, after: TextFile) -> Change:
    return Change(path, before.text if before else None, after.text)


def commit(place: Workplace, path: Path, before: TextFile | None, after: TextFile) -> None:
    """Save a file so that a rewind can undo it."""
    at = place.checkpoint or place.session.history.leaf
    place.checkpoints.record(at, Path(os.path.realpath(path)), before.data if before else None, after.data)
    files.save(path, after.data, place.session.folder / "backups")
