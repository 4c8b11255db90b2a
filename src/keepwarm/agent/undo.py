"""Going back to an earlier turn: the conversation, the files or both."""

from pathlib import Path

from keepwarm.agent import facts
from keepwarm.agent.agent import Agent
from keepwarm.agent.events import BreakDeclared
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import Call, Result, User
from keepwarm.store.checkpoints import Restored
from keepwarm.workspace import files


def beyond_undo(agent: Agent, to: User) -> list[Call]:
    """The calls since a message whose effects, if they had any, a rewind of files leaves in place."""
    history = agent.history
    calls = (history.call_of(c) for c in history.branch if isinstance(c, Result) and c.id > to.id)
    return [call for call in calls if not ((tool := agent.toolbox.behind(call)) and tool.reversible)]


def rewind(agent: Agent, to: User, *, conversation: bool, files_too: bool) -> Restored | None:
    """Go back to just before a message of the user's."""
    history, place, restored = agent.history, agent.place, None
    if agent.busy:
        raise KeepwarmError("Interrupt the turn before you rewind.")
    if files_too:
        backups, since = agent.session.folder / "backups", range(to.id, history.next_id)
        restored = place.checkpoints.restore(since, lambda path, data: files.save(path, data, backups))
    if conversation:
        history.rewind(history.parent(to.id))
        agent.notes.forget()
        place.cwd = Path(history.told("cwd") or place.root)
        agent.runner.entered = facts.entered(place.root, history)
        agent.emit(BreakDeclared("rewind", "Went back to an earlier turn."))
    elif restored and (undone := [*restored.restored, *restored.removed]):
        agent.notes.tell(f"The user undid your changes to: {', '.join(map(str, undone))}")
    return restored
