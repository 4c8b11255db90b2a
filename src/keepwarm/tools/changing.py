"""What `edit` and `write` share."""

import os
from pathlib import Path

from keepwarm.errors import ToolError
from keepwarm.prompt.admit import WITHHELD, rearm
from keepwarm.tools.base import Workspace
from keepwarm.tools.question import Change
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


def commit(workspace: Workspace, path: Path, before: TextFile | None, after: TextFile) -> None:
    """Save a file so that a rewind can undo it."""
    at = workspace.checkpoint or workspace.session.history.leaf
    workspace.checkpoints.record(at, Path(os.path.realpath(path)), before.data if before else None, after.data)
    workspace.session.sync()  # so that no power cut leaves a change of which the session knows nothing
    files.save(path, after.data, workspace.session.folder / "backups")
