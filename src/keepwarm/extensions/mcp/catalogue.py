"""What the model is told of the servers: everything once, within a budget, and from then on the differences."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from keepwarm.extensions.mcp import TOPIC
from keepwarm.prompt.entries import Note
from keepwarm.prompt.tokens import estimate
from keepwarm.workspace.text import clip

if TYPE_CHECKING:
    from keepwarm.extensions.mcp.tool import McpTool

SERVERS = f"{TOPIC}servers"
TOOLS = f"{TOPIC}tools "
INSTRUCTIONS = f"{TOPIC}instructions "
_DOWN = "down"
# In tokens. Each is read from the cache at every later step, so a large server is named in part and searched.
_TOOLS_OF_ONE = 800
_TOOLS_OF_ALL = 3_000
_INSTRUCTIONS_OF_ONE = 700


def named(servers: Iterable[str]) -> Note:
    """Said before any server is up, so that the model can already look for their tools."""
    names = ", ".join(sorted(servers))
    text = f"MCP servers: {names}. Get their tools' schemas with find_tools, and run them with call_tool."
    return Note(text if names else "No MCP server is configured any more.", SERVERS, names)


def down(server: str, why: str) -> Note:
    return Note(f"MCP server {server} is not available: {why}.", TOOLS + server, _DOWN)


def gone(topic: str) -> Note:
    kind = TOOLS if topic.startswith(TOOLS) else INSTRUCTIONS
    what = "tools" if kind == TOOLS else "instructions"
    return Note(f"The {what} of MCP server {topic.removeprefix(kind)} no longer apply.", topic, "")


class Catalogue:
    """One listing of one server."""

    def __init__(self, server: str, prefix: str, tools: Iterable["McpTool"], instructions: str, among: int) -> None:
        self.tools = {tool.name: tool for tool in sorted(tools, key=lambda tool: tool.name)}
        self._server = server
        self._prefix = prefix
        self._instructions = instructions
        self._budget = max(min(_TOOLS_OF_ONE, _TOOLS_OF_ALL // among), 100)
        self._digests = {name: tool.digest for name, tool in self.tools.items()}

    @cached_property
    def instructions(self) -> Note:
        topic = INSTRUCTIONS + self._server
        text = self._instructions
        if not text:
            return gone(topic)
        text = clip(text, len(text) * _INSTRUCTIONS_OF_ONE // max(estimate(text), 1))
        return Note(f"MCP server {self._server} says this about the use of its tools:\n{text}", topic, text)

    def since(self, told: str) -> Note:
        """The note for a model that was last told this value."""
        if told in ("", _DOWN, self._whole.value):
            return self._whole
        before: Mapping[str, str] = json.loads(told)
        added = [name for name in self.tools if name not in before]
        removed = [name for name in before if name not in self.tools]
        changed = [name for name, digest in self._digests.items() if before.get(name, digest) != digest]
        parts = [f"The tools of MCP server {self._server} have changed."]
        if added:
            parts.append(f"New:\n{self._described(added, self._budget)}")
        if changed:
            parts.append(f"Look up again before use: {self._named(changed, self._budget // 2)}")
        if removed:
            parts.append(f"Gone: {self._named(removed, self._budget // 2)}")
        return Note("\n".join(parts), self._whole.topic, self._whole.value)

    @cached_property
    def _whole(self) -> Note:
        listing = self._described(list(self.tools), self._budget) or "(none)"
        return Note(f"Tools of MCP server {self._server}:\n{listing}", TOOLS + self._server, json.dumps(self._digests))

    def _described(self, names: list[str], budget: int) -> str:
        lines = "\n".join(f"{name}: {_gist(self.tools[name].description)}".removesuffix(": ") for name in names)
        return lines if estimate(lines) <= budget else self._named(names, budget)

    def _named(self, names: list[str], budget: int) -> str:
        full = ", ".join(names)
        if estimate(full) <= budget:
            return full
        short = [name.removeprefix(self._prefix) for name in names]
        # A sample from all over the list says more about a server than its first names do.
        step = math.ceil(estimate(", ".join(short)) / budget)
        shown = short[::step]
        rest = f", and {len(names) - len(shown):,} more; find_tools searches all of them" if step > 1 else ""
        return f"(each name begins with {self._prefix}) {', '.join(shown)}{rest}"


def _gist(description: str) -> str:
    first = " ".join(re.split(r"(?<=[.!?])\s|\n\s*\n", description, maxsplit=1)[0].split())
    return first if len(first) <= 100 else first[:99] + "…"
