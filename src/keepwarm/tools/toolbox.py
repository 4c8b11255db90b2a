"""The tools of one session, and the two that reach the deferred ones."""

import re
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec

from keepwarm.errors import ToolError, nearest
from keepwarm.prompt.entries import Call, Json
from keepwarm.tools.base import Arguments, BaseTool, Context, FreeTool, Output
from keepwarm.tools.spelling.wrapping import CALL_TOOL, Invocation, unwrapped

_MOST_FOUND = 5


class Toolbox:
    """Tools may come and go at any time: only the declared ones are in the head, and those are fixed."""

    def __init__(self, tools: Iterable[BaseTool[Any]]) -> None:
        self._given = tools
        # Each is awaited with a missing tool's name, or "" before a search, so that a source still starting can finish.
        self.sources: list[Callable[[str], Awaitable[None]]] = []

    @cached_property
    def tools(self) -> dict[str, BaseTool[Any]]:
        """Taken at first use. A resumed session has its head, and needs no tool before the model calls one."""
        return {tool.name: tool for tool in (*self._given, FindTools(self), CallTool())}

    def as_meant(self, call: Invocation) -> Invocation:
        """A call by the name and arguments that it runs under. Raises ToolError if it could mean two things."""
        from keepwarm.tools.spelling.meaning import as_meant

        return as_meant(call, self.tools)

    async def resolve(self, call: Invocation) -> Invocation:
        """As `as_meant`, once a source that is still starting has brought the tool."""
        meant = self.as_meant(call)
        if meant.name in self.tools:
            return meant
        await self.ready(meant.name)
        return self.as_meant(call)

    def as_shown(self, call: Call) -> Invocation:
        """The name and arguments that a stored call goes by."""
        shown = Invocation(call.name, msgspec.json.decode(call.arguments))
        with suppress(ToolError):
            return self.as_meant(shown)
        with suppress(ToolError):
            return unwrapped(shown)
        return shown

    def behind(self, call: Call) -> BaseTool[Any] | None:
        return self.tools.get(self.as_shown(call).name)

    def get(self, name: str) -> BaseTool[Any]:
        if name not in self.tools:
            from keepwarm.tools.spelling import table

            declared = ", ".join(tool.name for tool in self.tools.values() if tool.declared)
            instead = table.substitute(name)
            if instead is None:
                advice = nearest(name, self.tools)
            else:
                advice = f" {instead.advice}" if instead.tool in self.tools else ""
            raise ToolError(f"There is no tool {name!r}.{advice} Use one of: {declared}.")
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
        shown = found[:_MOST_FOUND]
        others = found[_MOST_FOUND : _MOST_FOUND + 20]
        text = "\n\n".join(map(_described, shown))
        text += f"\n\nAlso matching: {', '.join(tool.name for tool in others)}" if others else ""
        return Output(text, lasting="tools " + " ".join(tool.name for tool in shown))


class _Call(Arguments, frozen=True):
    name: str
    arguments: Json | str = ""


class CallTool(FreeTool[_Call]):
    """Never runs itself: the toolbox unwraps it, so the inner call is judged and shown as what it is."""

    name = CALL_TOOL
    description = "Run a further tool."
    arguments = _Call
    declared = True


def _described(tool: BaseTool[Any]) -> str:
    schema = msgspec.json.encode(tool.spec.parameters).decode()
    return f"{tool.name}: {tool.description} {tool.guidance}".strip() + f"\n{schema}"


def _ranked(tools: list[BaseTool[Any]], query: str, exact: list[BaseTool[Any]]) -> list[BaseTool[Any]]:
    from keepwarm.tools.keywords import best_matches  # its patterns are slow to compile

    others = {tool.name: tool for tool in tools if tool not in exact}
    names = best_matches({name: tool.description for name, tool in others.items()}, query)
    return exact + [others[name] for name in names]
