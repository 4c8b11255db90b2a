"""How an extension takes part in a session, and all that it may do there."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from keepwarm.agent.events import Emit, Event, TurnEnded
from keepwarm.agent.views import HistoryView, SessionView
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.permissions.policy import Access, Mode, Rule
from keepwarm.prompt.entries import Json, Note
from keepwarm.store.records import FrontEnd
from keepwarm.tools.base import BaseTool, Output
from keepwarm.tools.question import Answer, Kind, Question
from keepwarm.workspace.found import FoundFile


class Command(Struct, frozen=True):
    """A /command that an extension adds."""

    about: str
    run: Callable[[str], str | Awaitable[str]]  # given what follows the name
    prompts: bool = True  # its text becomes the user's message, in any front end; otherwise it is only shown

    async def text(self, argument: str) -> str:
        made = self.run(argument)
        return made if isinstance(made, str) else await made


class ToolCall(Struct, frozen=True):
    """A call as it will run."""

    name: str
    arguments: Json
    access: Access


class Doubt(Struct, frozen=True):
    """An extension wants the user asked about a call that the rules would let through."""

    reason: str


class Compaction(Struct, frozen=True):
    asked: bool  # by the user, and not forced by the window
    focus: str


class SubagentSetup(Struct, frozen=True, kw_only=True):
    """What a subagent is to be. It gets the rest, and all of its rights, from its parent."""

    label: str
    role: str = ""  # the name of its definition, if it has one
    call: str  # the id of the parent's call that starts it
    model: str
    steps: int
    fork: bool  # it begins with the parent's conversation, and not only with its head
    long: bool  # it asks for the long cache lifetime
    extensions: Sequence["Extension"]  # consulted before those that it inherits
    on_request: Callable[[], None]  # called as each of its requests ends


class Subagent(Protocol):
    def listen(self, listener: Emit) -> None: ...

    def tell(self, text: str) -> None: ...

    async def start(self) -> None: ...

    async def turn(self, text: str) -> TurnEnded: ...

    async def close(self) -> None: ...


class Host(Protocol):
    """The session, as an extension sees it."""

    @property
    def config(self) -> Config: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def session(self) -> SessionView: ...

    @property
    def history(self) -> HistoryView: ...

    @property
    def mode(self) -> Mode: ...

    @property
    def front_end(self) -> FrontEnd: ...

    def lacks_model(self, name: str) -> bool:
        """Whether that is another provider's model, such as `haiku` where no Claude is served."""

    @property
    def cwd(self) -> Path:
        """Where the shell is."""

    @property
    def env(self) -> Mapping[str, str]:
        """The environment for programs. It holds no key."""

    def emit(self, event: Event) -> None:
        """Tell the user."""

    def tell(self, text: str) -> None:
        """Tell the model, once, before its next request."""

    async def ask(self, question: Question) -> Answer | None:
        """Put a question to the user. None if nobody answers its kind."""

    def can_ask(self, kind: Kind) -> bool: ...

    def tell_at_once(self, text: str) -> None:
        """As the session closes: leave a note for the model to find if it is resumed."""

    def stop_turn(self) -> None:
        """End the turn with this step."""

    def allow(self, rule: str) -> None:
        """Add an allow rule, for this run."""

    def allow_for_turn(self, rules: Iterable[Rule]) -> None:
        """Add allow rules until this turn ends."""

    def guard(self, paths: Iterable[Path]) -> None:
        """These files are run outside the sandbox, so the model may not change them unasked."""

    async def call(self, name: str, arguments: Json) -> Output:
        """Make a call under the same hooks, rules and sandbox as the model's. Raises ToolError or Refusal."""

    def has_tool(self, name: str) -> bool: ...

    def add_tools(self, tools: Iterable[BaseTool[Any]]) -> None:
        """Offer further tools, which the model reaches through call_tool."""

    def remove_tools(self, names: Iterable[str]) -> None: ...

    def add_tool_source(self, ready: Callable[[str], Awaitable[None]]) -> None:
        """`ready` is awaited with a missing tool's name, or "" before a search, so that a slow source can finish."""

    def subagent(self, setup: SubagentSetup) -> Subagent:
        """Whoever asks for one closes it."""


class Extension:
    """Takes part in a session by adding to its end. None of these can change what was sent."""

    def tools(self) -> Iterable[BaseTool[Any]]:
        return ()

    def commands(self) -> dict[str, Command]:
        return {}

    def unlisted_command(self, name: str) -> Command | None:
        """For a name that no extension lists: a command that may turn out to exist."""
        return None

    def keep_from(self, withheld: Callable[[Path], bool]) -> None:
        """Before anything else is asked of it: the test for files whose text it may not pass on to the model."""

    def files(self) -> Iterable[FoundFile]:
        """Each of its files, and what became of it. It may be asked without being started, and must start nothing."""
        return ()

    def opening(self) -> Iterable[Note]:
        """Facts for the head of a new session."""
        return ()

    async def start(self, host: Host) -> None:
        """Before the first turn of this process. Slow work belongs in a task."""

    def facts(self) -> Iterable[Note]:
        """Before each request. A note is appended if its value is not what the model was last told on its topic."""
        return ()

    def begin_turn(self) -> None:
        """Forget what belonged to the last turn."""

    async def vet(self, text: str) -> None:
        """For each message of the user's, also within a turn. Raise KeepwarmError to turn it away."""

    async def before_tool(self, call: ToolCall) -> Doubt | None:
        """Raise Refusal to refuse the call."""
        return None

    async def before_question(self, call: ToolCall, reason: str) -> None:
        """The call needs the user's approval. Raise Refusal to refuse it unasked."""

    async def after_tool(self, call: ToolCall, output: Output) -> None:
        pass

    async def after_failure(self, call: ToolCall, error: str) -> None:
        """The tool began, and gave no output."""

    async def before_compaction(self, compaction: Compaction) -> None:
        """Raise KeepwarmError to call off one that the user asked for."""

    async def after_compaction(self, compaction: Compaction, summary: str) -> None:
        pass

    def end_turn(self, ended: TurnEnded) -> None:
        pass

    async def on_stop(self, text: str) -> str | None:
        """A reason to go on, if the turn may not end yet."""
        return None

    def output(self, text: str) -> object:
        """The value that a turn's answer stands for, or None. Raise KeepwarmError if the turn has failed without it."""
        return None

    def for_subagent(self, setup: SubagentSetup) -> Iterable["Extension"]:
        """What takes part in a subagent's session. By default, whatever holds the parent's calls back holds its too."""
        return [_AroundCalls(self)]

    async def close(self) -> None:
        pass


class _AroundCalls(Extension):
    def __init__(self, parents: Extension) -> None:
        self._parents = parents

    async def before_tool(self, call: ToolCall) -> Doubt | None:
        return await self._parents.before_tool(call)

    async def after_tool(self, call: ToolCall, output: Output) -> None:
        await self._parents.after_tool(call, output)

    async def before_question(self, call: ToolCall, reason: str) -> None:
        await self._parents.before_question(call, reason)
