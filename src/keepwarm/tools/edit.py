"""Replacing text in a file."""

from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access
from keepwarm.tools import changing
from keepwarm.tools.base import Arguments, BaseTool, Context, Output, Workspace
from keepwarm.tools.changing import FileChange
from keepwarm.tools.question import Change
from keepwarm.workspace import documents, elision, files, replacements
from keepwarm.workspace.replacements import Replacement
from keepwarm.workspace.text import TextFile, clip


class _OneEdit(Arguments, frozen=True):
    old: str
    new: str
    all: bool = False


class _Edit(Arguments, frozen=True):
    path: str
    old: str | None = None
    new: str | None = None
    all: bool = False
    edits: list[_OneEdit] | None = None
    then: str = ""


class Edit(BaseTool[_Edit]):
    name = "edit"
    description = "Replace exact text in a file: old by new, or several edits at once."
    guidance = (
        "edit needs old to match once, whitespace included, unless all is true. Keep old short. Do not read to "
        "confirm an edit. then, on edit or write, is a command to run if the change worked, such as the tests."
    )
    arguments = _Edit
    declared = writes = reversible = True

    def access(self, args: _Edit, workspace: Workspace) -> Access:
        return Access("edit", self.name, str(workspace.path(args.path)))

    def preview(self, args: _Edit, workspace: Workspace) -> Change:
        return _edited(args, workspace).for_user

    def follow_up(self, args: _Edit) -> str:
        return args.then

    async def run(self, args: _Edit, context: Context) -> Output:
        workspace = context.workspace
        async with files.alone(workspace.path(args.path)):
            change = _edited(args, workspace)
            changing.commit(workspace, change)
        told = changing.told(workspace, change)
        text = f"Edited {told.where}{changing.syntax_warning(change)}"
        return Output(text, seen=told.seen, changes=(change.for_user,))


def _edited(args: _Edit, workspace: Workspace) -> FileChange:
    path, wanted = workspace.path(args.path), _edits(args)
    file = documents.load(path, args.path)
    replaced = replacements.apply(file, args.path, [_replacement(one, file) for one in wanted])
    return FileChange(path, args.path, file, replaced.after, replaced.splices)


def _edits(args: _Edit) -> list[_OneEdit]:
    if args.edits and not (args.old or args.new):  # some models fill in every argument, if only with nothing
        return args.edits
    if args.edits or args.old is None or args.new is None:
        raise ToolError("Not run: edit takes either old and new, or edits: a list of {old, new}.")
    return [_OneEdit(args.old, args.new, args.all)]


def _replacement(edit: _OneEdit, file: TextFile) -> Replacement:
    if mark := elision.mark_in(edit.new, edit.old):
        raise ToolError(
            f"Edit not applied: the line {clip(mark, 100)!r} in new seems to stand for code that it would delete. "
            "Send only the parts that change. If you do mean that line, add it in an edit of its own."
        )
    return Replacement(changing.as_on_disk(edit.old, file), changing.as_on_disk(edit.new, file), edit.all)
