"""Applying a patch to several files, all or nothing. Each file is judged as an edit or a write of it would be."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access
from keepwarm.prompt.entries import Json, Seen, Splice
from keepwarm.tools import changing
from keepwarm.tools.base import Arguments, Context, FileCall, FreeTool, Output, Workspace
from keepwarm.tools.changing import FileChange
from keepwarm.tools.outcome import Refusal
from keepwarm.tools.question import Change
from keepwarm.tools.write import require_seen
from keepwarm.workspace import documents, elision, files, hunks, patches
from keepwarm.workspace.patches import FilePatch, Hunk
from keepwarm.workspace.replacements import Replaced
from keepwarm.workspace.text import TextFile, clip

_NOTHING_CHANGED = "No file was changed."


class _Patch(Arguments, frozen=True):
    input: str
    then: str = ""
    workdir: str = ""  # of a shell command that was a patch
    cd: str = ""  # where that command went first; "." for nowhere
    timeout: float = 0  # of that command, and so of `then`


class _Target(Struct, frozen=True):
    """One file that a patch changes. A move has two."""

    section: FilePatch
    name: str
    path: Path
    change: Callable[[], FileChange]  # worked out from the disk as it is then
    moved_from: Path | None = None

    @property
    def is_removed(self) -> bool:
        return self.section.action == "Delete" or (bool(self.section.move_to) and self.moved_from is None)

    @property
    def access(self) -> Access:
        is_edit = self.section.action == "Update" and not self.section.move_to
        return Access("edit", "edit" if is_edit else "write", str(self.path))


class ApplyPatch(FreeTool[_Patch]):
    """Free as a whole, since each of its files is judged."""

    name = "apply_patch"
    description = "Add, update, move or delete files with a patch, from *** Begin Patch to *** End Patch."
    arguments = _Patch
    undeclared = ("workdir", "cd", "timeout")
    writes = True

    def follow_up(self, args: _Patch) -> str:
        return args.then

    def follow_up_options(self, args: _Patch, workspace: Workspace) -> Json:
        options: Json = {}
        if args.workdir:
            options["workdir"] = str(_folder(args, workspace))
        if args.timeout:
            options["timeout"] = args.timeout
        return options

    async def run(self, args: _Patch, context: Context) -> Output:
        workspace = context.workspace
        with _nothing_changed():
            folder = _folder(args, workspace)
            if not folder.is_dir():
                raise ToolError(f"There is no folder {folder}.")
        with _nothing_changed(), _saying_where(folder, workspace):
            targets = _targets(patches.parse(args.input), folder, workspace)
            moves_shell = bool(args.cd) and not args.workdir and folder != workspace.cwd
            if moves_shell and not workspace.is_in_project(folder):
                await context.permit(Access("shell", "shell", f"cd {shlex.quote(str(folder))}", str(workspace.cwd)))
            calls = await _permitted(targets, context)
        async with AsyncExitStack() as locks:
            with _nothing_changed():
                for path in _one_in_each_folder(targets):
                    await locks.enter_async_context(files.alone(path))
                changes = [target.change() for target in targets]
            _commit_all(workspace, targets, changes)
        if moves_shell:
            workspace.cwd = folder
        lines = [_described(workspace, target, change) for target, change in zip(targets, changes, strict=True)]
        seen = list(_seen(workspace, targets, changes))
        for call, change, line in zip(calls, changes, lines, strict=True):
            await context.report_file(call, Output(line, changes=(change.for_user,)))
        return Output("\n".join(lines), seen=seen[0], also_seen=tuple(seen[1:]))


@contextmanager
def _nothing_changed() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        refusal.args = (f"{refusal}\n{_NOTHING_CHANGED}",)
        raise
    except ToolError as error:
        raise ToolError(f"{error}\n{_NOTHING_CHANGED}") from None


@contextmanager
def _saying_where(folder: Path, workspace: Workspace) -> Iterator[None]:
    """A model that has forgotten where its shell is would be told that a file which it has read does not exist."""
    try:
        yield
    except Refusal:
        raise
    except ToolError as error:
        if folder == workspace.root:
            raise
        raise ToolError(f"{error}\nThis patch's paths start in {folder}, not in the project root.") from None


# Which files


def _folder(args: _Patch, workspace: Workspace) -> Path:
    """What the patch's paths are relative to. For a shell command, that is where the shell is."""
    if not (args.cd or args.workdir):
        return workspace.root
    start = workspace.path(args.workdir) if args.workdir else workspace.cwd
    return workspace.path(os.path.normpath(start / args.cd))


def _targets(sections: Sequence[FilePatch], folder: Path, workspace: Workspace) -> list[_Target]:
    def located(name: str) -> Path:
        path = workspace.path(name)
        if name.endswith("/"):
            raise ToolError(f"{name} names a folder. Name a file; its folders are made with it.")
        return path if name.startswith(("/", "~/")) else folder / name

    targets = []
    for section in sections:
        name, path = section.path, located(section.path)
        if section.move_to and located(section.move_to) == path:
            section = replace(section, move_to="")
        if section.action == "Add":
            targets.append(_Target(section, name, path, partial(_added, workspace, section, path)))
        elif section.action == "Update" and not section.move_to:
            targets.append(_Target(section, name, path, partial(_updated, section, path)))
        else:
            targets.append(_Target(section, name, path, partial(_removed, name, path)))
        if section.move_to:
            new_path = located(section.move_to)
            arrival = partial(_moved, workspace, section, path, new_path)
            targets.append(_Target(section, section.move_to, new_path, arrival, moved_from=path))
    real_paths = [os.path.realpath(target.path) for target in targets]
    for target, real_path in zip(targets, real_paths, strict=True):
        if real_paths.count(real_path) > 1:
            raise ToolError(f"The patch names {target.name} twice. Put all of its changes in one section.")
    return targets


def _one_in_each_folder(targets: Sequence[_Target]) -> list[Path]:
    """A lock is on a folder. They are taken in one order, so that two sessions cannot each wait for the other."""
    by_folder = {os.path.dirname(os.path.realpath(target.path)): target.path for target in targets}
    return [by_folder[folder] for folder in sorted(by_folder)]


# What becomes of each


def _added(workspace: Workspace, section: FilePatch, path: Path) -> FileChange:
    before = _existing(path, section.path)
    after = documents.rewrite(path, before, section.path, changing.as_on_disk(section.content, before))
    splice = Splice(1, len(before.lines) if before else 0, tuple(after.lines), known=not after.is_notebook)
    change = FileChange(path, section.path, before, after, [splice])
    _require_no_loss(workspace, change)
    if before:
        _require_whole(section.content, before.text)
    return change


def _updated(section: FilePatch, path: Path) -> FileChange:
    file = documents.load(path, section.path)
    replaced = _with_hunks(file, section)
    return FileChange(path, section.path, file, replaced.after, replaced.splices)


def _removed(name: str, path: Path) -> FileChange:
    if path.is_symlink():
        raise ToolError(f"{name} is a link, which a rewind could not bring back. Remove or move it with a command.")
    return FileChange(path, name, documents.load(path, name), None)


def _moved(workspace: Workspace, section: FilePatch, old_path: Path, path: Path) -> FileChange:
    after = _with_hunks(documents.load(old_path, section.path), section).after
    change = FileChange(path, section.move_to, _existing(path, section.move_to), after)
    _require_no_loss(workspace, change)
    return change


def _existing(path: Path, name: str) -> TextFile | None:
    return documents.load(path, name) if os.path.exists(path) else None


def _with_hunks(file: TextFile, section: FilePatch) -> Replaced:
    def on_disk(hunk: Hunk) -> Hunk:
        _require_whole("\n".join(hunk.new), "\n".join(hunk.old))
        return replace(hunk, lines=[replace(line, text=changing.as_on_disk(line.text, file)) for line in hunk.lines])

    return hunks.apply(file, section.path, [on_disk(hunk) for hunk in section.hunks])


def _require_no_loss(workspace: Workspace, change: FileChange) -> None:
    before, after = change.before, change.after
    if before and after and before.text.strip() and before.data != after.data:
        require_seen(change.real_path, change.name, before, workspace)


def _require_whole(new: str, old: str) -> None:
    if mark := elision.mark_in(new, old):
        raise ToolError(
            f"The patch's line {clip(mark, 100)!r} seems to stand for code that it would delete. "
            "Send only the parts that change. If you do mean that line, add it in a hunk of its own."
        )


# Judging them


async def _permitted(targets: Sequence[_Target], context: Context) -> list[FileCall]:
    """Each file's call, once all are allowed. The user is asked nothing about a patch that is bound to fail."""
    policy = context.workspace.policy
    for target in targets:
        if policy.judge(target.access).action == "deny":
            await context.permit(target.access)
    for target in targets:
        if target.moved_from:  # its text could be read under the new name
            await context.permit(Access("read", "read", str(target.moved_from)))
    for target in targets:
        # The error of a file that is guarded could quote it, so that must wait until the user has answered.
        if policy.judge(Access("read", "read", str(target.path))).action == "allow":
            target.change()
    calls = []
    for target in targets:
        calls.append(FileCall(_as_arguments(target, context.workspace), target.access))
        await context.permit_file(calls[-1], partial(_preview, target))
    return calls


def _preview(target: _Target) -> Change:
    return target.change().for_user


def _as_arguments(target: _Target, workspace: Workspace) -> Json:
    """Those of the edit or write that would do the same to this file."""
    section = target.section
    arguments: Json = {"path": str(target.path).removeprefix(f"{workspace.root}/")}
    if target.is_removed:
        return arguments | {"content": "", "delete": True}
    if target.moved_from:
        moved = _with_hunks(documents.load(target.moved_from, section.path), section).after
        return arguments | {"content": moved.text}
    if section.action == "Add":
        return arguments | {"content": section.content}
    edits = [{"old": "\n".join(hunk.old), "new": "\n".join(hunk.new)} for hunk in section.hunks]
    return arguments | (edits[0] if len(edits) == 1 else {"edits": edits})


# Saving them


def _commit_all(workspace: Workspace, targets: Sequence[_Target], changes: Sequence[FileChange]) -> None:
    """Deletions come last, so that a moved file is never in neither place."""
    done: list[FileChange] = []
    try:
        for target, change in zip(targets, changes, strict=True):
            if change.after:
                changing.commit(workspace, change)
                done.append(change)
            if target.moved_from:
                with suppress(OSError):  # some file systems have no modes
                    shutil.copymode(target.moved_from, target.path)
        for change in changes:
            if change.after is None:
                changing.commit(workspace, change)
                done.append(change)
    except (ToolError, OSError) as error:
        left = [change.name for change in reversed(done) if not _taken_back(workspace, change)]
        state = f"These files could not be put back, and are patched: {', '.join(left)}." if left else _NOTHING_CHANGED
        raise ToolError(f"{error}\n{state}") from error


def _taken_back(workspace: Workspace, change: FileChange) -> bool:
    try:
        changing.commit(workspace, FileChange(change.path, change.name, change.after, change.before))
    except (ToolError, OSError):
        return False
    return True


def _described(workspace: Workspace, target: _Target, change: FileChange) -> str:
    if change.after is None:
        return (
            f"Moved {target.name} to {target.section.move_to}" if target.section.move_to else f"Deleted {target.name}"
        )
    if target.access.tool == "edit":
        return f"Edited {target.name}: {changing.told(workspace, change).where}{changing.syntax_warning(change)}"
    is_plain_move = target.moved_from and not target.section.hunks
    warning = "" if is_plain_move else changing.syntax_warning(change)
    return f"Wrote {target.name}: {len(change.after.lines)} lines{warning}"


def _seen(workspace: Workspace, targets: Sequence[_Target], changes: Sequence[FileChange]) -> Iterator[Seen]:
    for index, (target, change) in enumerate(zip(targets, changes, strict=True)):
        # A file that the model had not read is no better known to it under a new name.
        if not target.moved_from or _was_seen(workspace, changes[index - 1]):
            yield changing.told(workspace, change).seen


def _was_seen(workspace: Workspace, removal: FileChange) -> bool:
    assert removal.before
    try:
        require_seen(removal.real_path, removal.name, removal.before, workspace)
    except ToolError:
        return False
    return True
