"""Replacing text in a file."""

import os

from keepwarm.permissions.policy import Access
from keepwarm.prompt import ledger
from keepwarm.prompt.entries import Seen, Splice
from keepwarm.tools import changing
from keepwarm.tools.base import Arguments, Context, Output, Tool, Workspace
from keepwarm.tools.question import Change
from keepwarm.workspace import edits, files, text

_MOST_LISTED = 20  # past this the result gives only a count, and the model no longer holds the file


class _Edit(Arguments, frozen=True):
    path: str
    old: str
    new: str
    all: bool = False


class Edit(Tool[_Edit]):
    name = "edit"
    description = "Replace exact text in a file."
    guidance = (
        "edit needs old to match once, whitespace included, unless all is true. Keep old short. "
        "Do not read to confirm an edit."
    )
    arguments = _Edit
    declared = writes = reversible = True

    def access(self, args: _Edit, workspace: Workspace) -> Access:
        return Access("edit", self.name, str(workspace.path(args.path)))

    def preview(self, args: _Edit, workspace: Workspace) -> Change:
        before, edited = _edited(args, workspace)
        return changing.change(workspace.path(args.path), before, edited.after)

    async def run(self, args: _Edit, context: Context) -> Output:
        path = context.workspace.path(args.path)
        async with files.alone(path):
            before, edited = _edited(args, context.workspace)
            changing.commit(context.workspace, path, before, edited.after)
        # Line numbers of a state that the model never saw would mislead it about the lines that it holds.
        stale = ledger.last_known(context.workspace.session.history, os.path.realpath(path)) not in (
            None,
            before.digest,
        )
        after, listed = edited.after, [] if stale or len(edited.splices) > _MOST_LISTED else edited.splices
        splices = tuple(
            Splice(
                s.start,
                s.removed,
                tuple(after.lines[s.start - 1 : s.start - 1 + s.added]),
                not s.whole_first,
                not s.whole_last,
                s.known,
            )
            for s in listed
        )
        seen = Seen(os.path.realpath(path), after.digest, len(after.lines), edited=before.digest, splices=splices)
        where = ", ".join(map(_described, listed)) or f"{len(edited.splices)} place(s)"
        where += ". The file had also changed since you last read it." if stale else ""
        return Output(f"Edited {where}", seen=seen, change=changing.change(path, before, after))


def _edited(args: _Edit, workspace: Workspace) -> tuple[text.TextFile, edits.Edited]:
    file = text.load(workspace.path(args.path), args.path)
    old, new = changing.as_on_disk(args.old, file), changing.as_on_disk(args.new, file)
    return file, edits.replace(file, args.path, old, new, args.all)


def _described(splice: edits.Splice) -> str:
    """Enough for the model to follow how the lines below have moved."""
    growth = splice.added - splice.removed
    return f"line {splice.start}" + (f" ({growth:+})" if growth else "")
