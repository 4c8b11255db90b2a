"""What a subagent starts from: its parent's cached prefix, tools and rights."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent.budget import Budget
from keepwarm.agent.extension import Extension
from keepwarm.agent.questions import Questions
from keepwarm.agent.turn import Turn
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError
from keepwarm.prompt.entries import Result
from keepwarm.prompt.head import Setup
from keepwarm.providers.endpoint import Endpoint
from keepwarm.providers.names import check_spelling, is_anothers
from keepwarm.providers.profile import profile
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


def require_usable_model(settings: Settings, endpoint: Endpoint, budget: Budget) -> None:
    """A mistake in `subagents.model` would otherwise show only as a failed call, in the middle of the work."""
    provider, name = endpoint.setup.provider, settings.subagents.model
    if name.lower() in ("", "inherit") or is_anothers(provider, name, endpoint.url, settings.providers):
        return  # subagents then get the session's model
    try:
        check_spelling(provider, name, settings.providers)
        name = endpoint.profile.full_name(name)
        budget.require_price(provider, name, profile(provider, name, settings.providers))
    except ConfigError as error:
        raise ConfigError(f"The setting subagents.model cannot be used. {error}") from None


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
