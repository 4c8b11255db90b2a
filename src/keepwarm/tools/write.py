"""Creating a file, or replacing all of it."""

import os

from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access
from keepwarm.prompt import ledger
from keepwarm.prompt.entries import Seen
from keepwarm.tools import changing
from keepwarm.tools.base import Arguments, Context, Output, Tool, Workspace
from keepwarm.tools.question import Change
from keepwarm.workspace import edits, files, text


class _Write(Arguments, frozen=True):
    path: str
    content: str


class Write(Tool[_Write]):
    name = "write"
    description = "Create a file and its folders, or replace one."
    arguments = _Write
    declared = writes = reversible = True

    def access(self, args: _Write, workspace: Workspace) -> Access:
        return Access("edit", self.name, str(workspace.path(args.path)))

    def preview(self, args: _Write, workspace: Workspace) -> Change:
        return changing.change(workspace.path(args.path), *_written(args, workspace))

    async def run(self, args: _Write, context: Context) -> Output:
        workspace, path = context.workspace, context.workspace.path(args.path)
        async with files.alone(path):
            before, after = _written(args, workspace)
            changing.commit(workspace, path, before, after)
        seen = Seen(os.path.realpath(path), after.digest, len(after.lines), wrote=True)
        said = f"Wrote {len(after.lines)} lines"
        if before and before.lines and ledger.last_known(workspace.session.history, seen.path) is None:
            said += f" over {len(before.lines)} that you had not read. If that was a mistake, tell the user."
        return Output(said, seen=seen, change=changing.change(path, before, after))


def _written(args: _Write, workspace: Workspace) -> tuple[text.TextFile | None, text.TextFile]:
    path = workspace.path(args.path)
    if args.path.endswith("/"):
        raise ToolError(f"Not written: {args.path} names a folder. Name a file; its folders are made with it.")
    before = text.load(path, args.path) if os.path.exists(path) else None
    history, real = workspace.session.history, os.path.realpath(path)
    if before and ledger.last_known(history, real) not in (None, before.digest):
        raise ToolError(f"Not written: {args.path} has changed since you last read it. Read it again first.")
    if before and ledger.has_untold_changes(history, real):
        raise ToolError(f"Not written: {args.path} has changes that you have not seen. Read all of it first.")
    return before, edits.rewrite(before, args.path, changing.as_on_disk(args.content, before))
