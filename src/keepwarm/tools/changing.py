"""What the tools that change files share: saving so that a rewind can undo it, and what the model is told."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.errors import ToolError
from keepwarm.prompt.admit import WITHHELD, rearm
from keepwarm.prompt.entries import Seen, Splice
from keepwarm.prompt.ledger import NO_FILE
from keepwarm.sequences import compare
from keepwarm.tools.base import Workspace
from keepwarm.tools.question import Change
from keepwarm.workspace import files, syntax
from keepwarm.workspace.text import TextFile, clip

_MOST_LISTED = 20  # places that a result names
_MOST_FOLLOWED = 500  # places; past this, the ledger takes the whole file to be unknown


class FileChange(Struct, frozen=True):
    """One file's change, worked out and not yet saved."""

    path: Path
    name: str  # as the model gave it
    before: TextFile | None  # None for a new file
    after: TextFile | None  # None for one that is deleted
    splices: Sequence[Splice] = ()

    @property
    def real_path(self) -> str:
        return os.path.realpath(self.path)

    @property
    def for_user(self) -> Change:
        before = self.before.text if self.before else None
        if self.after is None:
            return Change(self.path, before, "", deleted=True)
        return Change(self.path, before, self.after.text)


class Told(Struct, frozen=True):
    """What the model learns of an edit."""

    where: str
    seen: Seen


def as_on_disk(copied: str, file: TextFile | None) -> str:
    """Undo what was done to a file's text on its way to the model, in text that the model copied from it."""
    if WITHHELD in copied and not (file and WITHHELD in file.text):
        raise ToolError(f"Not changed: {WITHHELD} stands for a key that you cannot see. Use edit, around that text.")
    if file is None or "&lt;" not in copied:
        return copied
    was_disarmed = "system-reminder" in file.text and rearm(file.text) == file.text
    return rearm(copied) if was_disarmed else copied


def commit(workspace: Workspace, change: FileChange) -> None:
    at = workspace.checkpoint or workspace.session.history.leaf
    before = change.before.data if change.before else None
    after = change.after.data if change.after else None
    workspace.checkpoints.record(at, Path(change.real_path), before, after)
    workspace.session.sync()  # so that no power cut leaves a change of which the session knows nothing
    if after is None:
        change.path.unlink()
    else:
        files.save(change.path, after, workspace.session.folder / "backups")


def told(workspace: Workspace, change: FileChange) -> Told:
    digest_before = change.before.digest if change.before else NO_FILE
    seen = Seen(change.real_path, NO_FILE, 0, edited=digest_before)
    if change.after:
        seen = replace(seen, digest=change.after.digest, total=len(change.after.lines))
    splices = tuple(change.splices)
    count = f"{len(splices)} place(s)"
    if change.before and workspace.ledger.memory(seen.path).is_stale(digest_before):
        # Line numbers of a state that the model never saw would mislead it about the lines that it holds.
        seen = replace(seen, displaced=_displaced(change))
        return Told(f"{count}. The file had also changed since you last read it.", seen)
    if len(splices) > _MOST_FOLLOWED:
        return Told(count, seen)
    in_order = all(earlier.start <= later.start for earlier, later in pairwise(splices))
    if len(splices) > _MOST_LISTED or not in_order:
        # The model is not told where these lines are, so they are never pointed at.
        return Told(count, replace(seen, splices=tuple(replace(splice, known=False) for splice in splices)))
    return Told(", ".join(map(_described, splices)), replace(seen, splices=splices))


def syntax_warning(change: FileChange) -> str:
    """A line to add to the result if the change has brought a syntax error. Otherwise empty."""
    if change.after is None or change.after.is_notebook:
        return ""
    fault = syntax.new_fault(change.name, change.before.text if change.before else None, change.after.text)
    if fault is None:
        return ""
    lines = change.after.lines[fault.line - 1 : fault.line]
    quoted = f"\n{clip(lines[0], 200)}" if lines and lines[0].strip() else ""
    return f"\n[New syntax error at {change.name}:{fault.line}: {fault.what}]{quoted}"


def _described(splice: Splice) -> str:
    growth = len(splice.lines) - splice.removed
    return f"line {splice.start} ({growth:+})" if growth else f"line {splice.start}"


def _displaced(change: FileChange) -> tuple[str, ...]:
    """The lines that the change took away. Where it only added some, their neighbours stand for the place."""
    before = change.before.lines if change.before else []
    lines: list[str] = []
    for run in compare(before, change.after.lines if change.after else []):
        if not run.same:
            start = run.old.start
            neighbours = before[max(start - 1, 0) : start + 1]
            lines += before[start : run.old.stop] or neighbours
    return tuple(dict.fromkeys(filter(str.strip, lines)))[:_MOST_FOLLOWED]
