"""Going back to just before a message of the user's: in the conversation, in the files or in both."""

from pathlib import Path

from keepwarm.agent import facts
from keepwarm.prompt.entries import Call, Result, User
from keepwarm.prompt.history import History
from keepwarm.store.checkpoints import Restored
from keepwarm.tools.base import Workspace
from keepwarm.tools.toolbox import Toolbox
from keepwarm.workspace import files


def beyond_undo(history: History, toolbox: Toolbox, to: User) -> list[Call]:
    """The calls since a message whose effects, if they had any, a rewind of files leaves in place."""
    lasting = []
    for change in history.branch:
        if isinstance(change, Result) and change.id > to.id:
            call = history.call_of(change)
            tool = toolbox.behind(call)
            ran_a_command = bool(toolbox.as_shown(call).arguments.get("then"))
            if tool is None or not tool.reversible or ran_a_command:
                lasting.append(call)
    return lasting


def restore_files(workspace: Workspace, to: User) -> Restored:
    backups = workspace.session.folder / "backups"
    since = range(to.id, workspace.session.history.next_id)
    return workspace.checkpoints.restore(since, lambda path, data: files.save(path, data, backups))


def rewind_conversation(workspace: Workspace, to: User) -> None:
    history = workspace.session.history
    history.rewind(history.parent(to.id))
    workspace.cwd = Path(history.told("cwd") or workspace.root)
    workspace.entered = facts.entered(workspace.root, history)
