"""How a front end sets an agent up, and how an extension takes part in it."""

import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from keepwarm.permissions.policy import Access
from keepwarm.prompt.entries import Json, Note
from keepwarm.providers.transport import Transport
from keepwarm.store.records import FrontEnd, Source
from keepwarm.tools.base import Answer, Output, Question, Tool

if TYPE_CHECKING:
    from keepwarm.agent.agent import Agent

Approve = Callable[[Question], Awaitable[Answer]]


class Options(Struct, frozen=True):
    front_end: FrontEnd = "library"
    yes: bool = False
    max_steps: int | None = None  # in one turn
    approve: Approve | None = None  # without it, whatever would be asked is refused
    tools: tuple[Tool[Any], ...] = ()  # added to the built-in ones, or in the place of one with the same name
    extensions: tuple["Extension", ...] = ()  # a front end's own, after the usual ones
    static: str | None = None  # in place of Keepwarm's own system text
    session_text: str | None = None  # in place of the session's context
    source: Source = "turn"
    transport: Transport | None = None  # whoever passes one closes it
    clock: Callable[[], float] = time.time


class Command(Struct, frozen=True):
    """A /command that an extension adds."""

    about: str
    run: Callable[[str], str]  # given what follows the name
    prompts: bool = True  # its text becomes the user's message, in any front end; otherwise it is only shown


class Extension:
    """Takes part in a session by adding to its end. None of these can change what was sent."""

    def tools(self) -> Iterable[Tool[Any]]:
        return ()

    def commands(self) -> dict[str, Command]:
        return {}

    def withheld(self) -> Iterable[str]:
        """What the project asks for and does not get, as it is not trusted."""
        return ()

    def opening(self) -> Iterable[Note]:
        """Facts for the head of a new session."""
        return ()

    async def start(self, agent: "Agent") -> None:
        """Before the first turn of this process. Slow work belongs in a task."""

    def facts(self) -> Iterable[Note]:
        """Before each request. A note is appended if its value is not what the model was last told on its topic."""
        return ()

    async def on_prompt(self, text: str) -> None:
        """Raise KeepwarmError to turn the prompt away."""

    async def before_tool(self, name: str, arguments: Json, access: Access) -> None:
        """Raise ToolError to refuse the call."""

    async def after_tool(self, name: str, arguments: Json, output: Output) -> None:
        pass

    async def on_stop(self, text: str) -> str | None:
        """A reason to go on, if the turn may not end yet."""
        return None

    async def close(self) -> None:
        pass
