"""What a subagent starts from: its parent's cached prefix, tools and rights."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent.budget import Budget
from keepwarm.agent.extension import Extension
from keepwarm.agent.questions import Questions
from keepwarm.agent.turn import Turn
from keepwarm.prompt.entries import Result
from keepwarm.prompt.head import Setup
from keepwarm.store.session import StoredSession, new_id
from keepwarm.tools.base import Workspace
from keepwarm.tools.toolbox import Toolbox

_FOLDER = "subagents"
_PLACEHOLDER = "[This call's result goes to the main agent.]"


class Parent(Struct, frozen=True):
    """What a subagent shares with the agent that started it."""

    workspace: Workspace  # for its policy and its checkpoints
    asking: Questions
    budget: Budget
    turn: Turn  # a stop of either ends both


def fresh_session(parent: StoredSession, setup: Setup, now: float) -> StoredSession:
    """With the parent's head, and its affinity too, which leads to where that head is cached."""
    name = new_id()
    header = replace(parent.header, id=name, time=now, head=parent.history.head, setup=setup, ancestors=())
    session = StoredSession(parent.folder / _FOLDER / f"{name}.jsonl", header)
    session.kept = parent.kept
    return session


def forked_session(parent: StoredSession) -> StoredSession:
    session = parent.fork(parent.folder / _FOLDER)
    for call in session.history.unanswered:
        session.history.result(Result(call.id, _PLACEHOLDER))
    return session


def toolbox_under(parent: Toolbox, extensions: Iterable[Extension]) -> Toolbox:
    """The parent's tools, those that are still starting too, under the subagent's own."""
    toolbox = Toolbox(tool for extension in extensions for tool in extension.tools())
    own = toolbox.tools

    async def catch_up(name: str) -> None:
        await parent.ready(name)
        toolbox.tools = parent.tools | own

    toolbox.tools = parent.tools | own
    toolbox.sources.append(catch_up)
    return toolbox
