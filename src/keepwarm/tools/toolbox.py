"""The tools of one session, and the two that reach the deferred ones."""

import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import msgspec

from keepwarm.errors import ToolError, nearest
from keepwarm.prompt.entries import Call, Json
from keepwarm.tools.base import Arguments, BaseTool, Context, FreeTool, Output
from keepwarm.tools.keywords import best_matches

_MOST_FOUND = 5


class Toolbox:
    """Tools may come and go at any time: only the declared ones are in the head, and those are fixed."""

    def __init__(self, tools: Iterable[BaseTool[Any]]) -> None:
        self.tools = {tool.name: tool for tool in (*tools, FindTools(self), CallTool())}
        # Each is awaited with a missing tool's name, or "" before a search, so that a source still starting can finish.
        self.sources: list[Callable[[str], Awaitable[None]]] = []

    def unwrap(self, name: str, arguments: Json) -> tuple[str, Json]:
        """The call that a `call_tool` stands for."""
        if name != CallTool.name:
            return name, arguments
        inner = CallTool().parse(arguments)
        if inner.name in self.tools and self.tools[inner.name].declared:
            raise ToolError(f"Not run: call {inner.name} directly, not through call_tool.")
        try:
            given = inner.arguments
            return inner.name, msgspec.json.decode(given or "{}", type=Json) if isinstance(given, str) else given
        except msgspec.MsgspecError as error:
            raise ToolError(f"Not run: `arguments` must be a JSON object ({error}).") from None

    def as_shown(self, call: Call) -> tuple[str, Json]:
        """The name and arguments that a stored call goes by."""
        arguments = msgspec.json.decode(call.arguments)
        try:
            return self.unwrap(call.name, arguments)
        except ToolError:
            return call.name, arguments

    def behind(self, call: Call) -> BaseTool[Any] | None:
        return self.tools.get(self.as_shown(call)[0])

    async def get(self, name: str) -> BaseTool[Any]:
        if name not in self.tools:
            await self.ready(name)
        if name not in self.tools:
            declared = ", ".join(tool.name for tool in self.tools.values() if tool.declared)
            raise ToolError(f"There is no tool {name!r}.{nearest(name, self.tools)} Use one of: {declared}.")
        return self.tools[name]

    async def ready(self, name: str = "") -> None:
        for source in self.sources:
            await source(name)


class _Find(Arguments, frozen=True):
    query: str


class FindTools(FreeTool[_Find]):
    name = "find_tools"
    description = "Get the schemas of further tools, by name or keywords."
    arguments = _Find
    declared = concurrent = True

    def __init__(self, toolbox: Toolbox) -> None:
        self._toolbox = toolbox

    async def run(self, args: _Find, context: Context) -> Output | str:
        await self._toolbox.ready()
        deferred = sorted((t for t in self._toolbox.tools.values() if not t.declared), key=lambda tool: tool.name)
        names = re.split(r"[\s,]+", args.query)
        exact = [tool for tool in deferred if tool.name in names]
        found = exact if len(exact) == len(names) else _ranked(deferred, args.query, exact)
        if not found:
            return f"No tool matches. There are {len(deferred)}, such as {', '.join(t.name for t in deferred[:20])}."
        shown, others = found[:_MOST_FOUND], found[_MOST_FOUND : _MOST_FOUND + 20]
        text = "\n\n".join(map(_described, shown))
        text += f"\n\nAlso matching: {', '.join(tool.name for tool in others)}" if others else ""
        return Output(text, lasting="tools " + " ".join(tool.name for tool in shown))


class _Call(Arguments, frozen=True):
    name: str
    arguments: Json | str = ""


class CallTool(FreeTool[_Call]):
    """Never runs itself: the toolbox unwraps it, so the inner call is judged and shown as what it is."""

    name = "call_tool"
    description = "Run a further tool."
    arguments = _Call
    declared = True


def _described(tool: BaseTool[Any]) -> str:
    schema = msgspec.json.encode(tool.spec.parameters).decode()
    return f"{tool.name}: {tool.description} {tool.guidance}".strip() + f"\n{schema}"


def _ranked(tools: list[BaseTool[Any]], query: str, exact: list[BaseTool[Any]]) -> list[BaseTool[Any]]:
    others = {tool.name: tool for tool in tools if tool not in exact}
    names = best_matches({name: tool.description for name, tool in others.items()}, query)
    return exact + [others[name] for name in names]
