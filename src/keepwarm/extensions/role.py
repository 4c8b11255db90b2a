"""What a subagent is for, and what it may do."""

from collections.abc import Iterator

from keepwarm.agent.agent import Agent
from keepwarm.agent.options import Extension
from keepwarm.errors import ToolError
from keepwarm.extensions import mcp
from keepwarm.extensions.hooks import Hooks
from keepwarm.extensions.limits import catches, covers
from keepwarm.extensions.shelf import Definition
from keepwarm.permissions.policy import Access
from keepwarm.prompt.entries import Json, Note
from keepwarm.tools.base import Output

STEPS = 50
_PARENT_ONLY = ("subagent", "propose_plan")


class Role(Definition, frozen=True):
    tools: tuple[str, ...] | None = None
    disallowed: tuple[str, ...] = ()
    read_only: bool = False
    model: str = ""
    steps: int = STEPS
    long: bool = False  # asks for the long cache lifetime


class Bounds(Extension):
    """Whatever holds the parent back, and then the role's own limits."""

    _agent: Agent

    def __init__(self, parent: Agent, role: Role) -> None:
        self._parent, self._role = parent, role
        self._inherited = [one for one in parent.extensions if not isinstance(one, Hooks)]

    async def start(self, agent: Agent) -> None:
        self._agent = agent

    def facts(self) -> Iterator[Note]:
        """What the parent has been told of MCP servers, since their tools are the subagent's too."""
        unheard: dict[str, list[Note]] = {}
        for note in self._parent.history.entries:
            if isinstance(note, Note) and note.topic.startswith(mcp.TOPIC):
                heard = note.value == self._agent.history.told(note.topic)
                unheard[note.topic] = [] if heard else [*unheard.get(note.topic, ()), note]
        for notes in filter(None, unheard.values()):  # a later one may give only what changed
            yield Note("\n".join(note.text for note in notes), notes[-1].topic, notes[-1].value)

    async def before_tool(self, name: str, arguments: Json, access: Access) -> None:
        role, place = self._role, self._parent.place
        if self._parent.runner.refused:
            self._agent.runner.refused = True
            raise ToolError("Not run: the turn has been stopped.")
        if name in _PARENT_ONLY:
            raise ToolError(f"Refused. A subagent cannot use {name}. Do the work yourself, and report.")
        if role.read_only and catches((), arguments, access, place, "readonly"):
            raise ToolError("Refused. This subagent is read-only. Describe the change in your report instead.")
        unlisted = role.tools is not None and not covers(role.tools, arguments, access, place)
        if unlisted or (role.disallowed and catches(role.disallowed, arguments, access, place)):
            raise ToolError(f"Refused. This call is not among those that {role.name} may make. Go on without it.")
        for extension in self._inherited:
            await extension.before_tool(name, arguments, access)

    async def after_tool(self, name: str, arguments: Json, output: Output) -> None:
        for extension in self._inherited:
            await extension.after_tool(name, arguments, output)
