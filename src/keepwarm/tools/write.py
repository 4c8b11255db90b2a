"""Creating a file, or replacing all of it. No text is replaced that the model has not seen."""

import os

import msgspec

from keepwarm import regex
from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access
from keepwarm.prompt.entries import Json, Result, Seen
from keepwarm.tools import changing
from keepwarm.tools.base import Arguments, BaseTool, Context, Output, Workspace
from keepwarm.tools.changing import FileChange
from keepwarm.tools.outcome import Unwritten
from keepwarm.tools.question import Change
from keepwarm.tools.spelling.wrapping import Invocation, unwrapped
from keepwarm.workspace import documents, elision, files
from keepwarm.workspace.text import TextFile, clip

_REFERENCE = regex.lazy(r"\s*recall\((\d{1,9})\)\s*")


class _Write(Arguments, frozen=True):
    path: str
    content: str
    then: str = ""
    confirmed: bool = False  # its content came by the reference of a refused write
    only_new: bool = False  # it came as an edit with no old text, which must replace nothing


class Write(BaseTool[_Write]):
    name = "write"
    description = "Create a file and its folders, or replace one that you have read."
    arguments = _Write
    undeclared = ("confirmed", "only_new")
    declared = writes = reversible = True

    def completed(self, given: Json, workspace: Workspace) -> Json:
        """A `content` that is the reference of a refused write stands for that write's text."""
        content, path = given.get("content"), given.get("path")
        reference = _REFERENCE.fullmatch(content) if isinstance(content, str) else None
        if reference is None or not isinstance(path, str):
            return given
        return given | {"content": _refused_text(int(reference[1]), path, workspace), "confirmed": True}

    def access(self, args: _Write, workspace: Workspace) -> Access:
        return Access("edit", self.name, str(workspace.path(args.path)))

    def preview(self, args: _Write, workspace: Workspace) -> Change:
        return _written(args, workspace).for_user

    def follow_up(self, args: _Write) -> str:
        return args.then

    async def run(self, args: _Write, context: Context) -> Output:
        workspace = context.workspace
        async with files.alone(workspace.path(args.path)):
            change = _written(args, workspace)
            changing.commit(workspace, change)
        after = change.after
        assert after
        if context.nested:
            workspace.seen_by_scripts[change.real_path] = after.digest
        # The call holds a notebook's JSON, and so none of the lines that a read shows.
        seen = Seen(change.real_path, after.digest, len(after.lines), wrote=not after.is_notebook)
        what = "the notebook" if after.is_notebook else f"{len(after.lines)} lines"
        text = f"Wrote {what}{changing.syntax_warning(change)}"
        return Output(text, seen=seen, changes=(change.for_user,))


def _written(args: _Write, workspace: Workspace) -> FileChange:
    path = workspace.path(args.path)
    if args.path.endswith("/"):
        raise ToolError(f"Not written: {args.path} names a folder. Name a file; its folders are made with it.")
    before = documents.load(path, args.path) if os.path.exists(path) else None
    if args.only_new and before and before.text:
        raise ToolError(
            f"Edit not applied: old is empty, and {args.path} is not. "
            "Give the text to replace, or use write for a whole file."
        )
    after = documents.rewrite(path, before, args.path, changing.as_on_disk(args.content, before))
    change = FileChange(path, args.path, before, after)
    if before and before.text.strip() and before.data != after.data:
        require_seen(change.real_path, args.path, before, workspace)
        _require_whole(args, before, change.real_path)
    return change


def require_seen(path: str, name: str, file: TextFile, workspace: Workspace) -> None:
    """Raise unless the model knows what it is about to replace."""
    if workspace.seen_by_scripts.get(path) == file.digest:
        return
    memory = workspace.ledger.memory(path)
    if not memory.was_read:
        raise Unwritten(path, f"Not written: {name} exists, and you have not read it. Read it first.")
    if memory.is_stale(file.digest):
        raise Unwritten(path, f"Not written: {name} has changed since you last read it. Read it again first.")
    if memory.has_untold_changes:
        raise Unwritten(path, f"Not written: {name} has changes that you have not seen. Read all of it first.")


def _require_whole(args: _Write, before: TextFile, path: str) -> None:
    mark = None if args.confirmed else elision.mark_in(args.content, before.text)
    if mark:
        raise Unwritten(
            path,
            f"Not written: the line {clip(mark, 100)!r} seems to stand for text that this write would delete. "
            "write replaces the whole file, so use edit to change a part, or send all of it.",
        )


def _refused_text(ref: int, name: str, workspace: Workspace) -> str:
    history = workspace.session.history
    result = history.node(ref)
    if isinstance(result, Result) and result.unwritten == os.path.realpath(workspace.path(name)):
        call = history.call_of(result)
        content = unwrapped(Invocation(call.name, msgspec.json.decode(call.arguments))).arguments.get("content")
        if isinstance(content, str):
            earlier = _REFERENCE.fullmatch(content)  # a confirmation can be refused too
            return _refused_text(int(earlier[1]), name, workspace) if earlier else content
    raise ToolError(f"Not written: recall({ref}) is not a refused write of {name}. Send the file's text as content.")
