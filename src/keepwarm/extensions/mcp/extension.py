"""MCP servers in a session. Their tools are deferred and their words are notes, so they never touch the head."""

import asyncio
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from keepwarm.agent.events import Notice
from keepwarm.agent.options import Command, Extension
from keepwarm.config.folders import Folders
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.errors import KeepwarmError, ToolError
from keepwarm.extensions.mcp import TOPIC
from keepwarm.permissions.policy import Access
from keepwarm.prompt.entries import Json, Note
from keepwarm.tools.toolbox import FindTools

if TYPE_CHECKING:
    from keepwarm.agent.agent import Agent
    from keepwarm.extensions.mcp.config import Spec
    from keepwarm.extensions.mcp.server import Server


def files(folders: Folders, root: Path) -> tuple[Path, Path]:
    """The user's list of servers, and the project's."""
    return folders.config / "mcp.json", root / ".mcp.json"


class Mcp(Extension):
    """With no server configured, none of the package's other modules is imported."""

    def __init__(self, config: Config, settings: Settings) -> None:
        self.given: dict[str, Spec] = {}  # by a front end, before the start; these win over the files
        self._config = config
        self._user, self._project = files(config.folders, config.root)
        self._agent: Agent | None = None
        self._servers: dict[str, Server] = {}
        self._closing: list[asyncio.Task[None]] = []

    def commands(self) -> dict[str, Command]:
        return {"mcp": Command("show the MCP servers; `reload` takes up changes and retries", self._command, False)}

    def withheld(self) -> list[str]:
        if self._config.trusted or not os.path.isfile(self._project):
            return []
        from keepwarm.extensions.mcp.config import servers

        specs, problems = servers(self._project)
        names = [f"the MCP server {name} ({spec.target})" for name, spec in specs.items() if not spec.disabled]
        return names or ["the MCP servers in .mcp.json"] * bool(problems)

    async def start(self, agent: "Agent") -> None:
        self._agent = agent
        agent.toolbox.sources.append(self._ready)
        self._load(agent)

    def facts(self) -> Iterator[Note]:
        history = self._agent.history if self._agent else None
        topics = [topic for topic in history.topics() if topic.startswith(TOPIC)] if history else []
        if history is None or not (self._servers or topics):
            return
        from keepwarm.extensions.mcp import catalogue

        yield catalogue.named(self._servers)
        # A server that is still starting has no news, so what the model was told before a resume stands.
        for name, server in sorted(self._servers.items()):
            if server.catalogue:
                yield server.catalogue.since(history.told(catalogue.TOOLS + name))
                yield server.catalogue.instructions
            elif server.failure:
                yield catalogue.down(name, server.failure)
        kinds = catalogue.TOOLS, catalogue.INSTRUCTIONS
        current = {kind + name for kind in kinds for name in self._servers}
        yield from (catalogue.gone(topic) for topic in topics if topic.startswith(kinds) and topic not in current)

    async def before_tool(self, name: str, arguments: Json, access: Access) -> None:
        if name != FindTools.name or not (self._agent and self._servers):
            return
        query = str(arguments.get("query"))
        if not set(query.split()) <= self._agent.toolbox.tools.keys():  # Otherwise it names tools that are here.
            from keepwarm.extensions.mcp.search import wait_for_search

            if late := ", ".join(await wait_for_search(list(self._servers.values()), query)):
                self._agent.notes.tell(f"Still starting, and not searched: MCP server {late}. Name it to wait for it.")

    async def close(self) -> None:
        await asyncio.gather(*self._closing, *(server.close() for server in self._servers.values()))

    async def _ready(self, tool: str) -> None:
        """Wait for the server that a missing tool would belong to. How long a search waits depends on its query."""
        awaited = [server for server in self._servers.values() if tool.startswith(server.prefix)]
        await asyncio.gather(*(server.settled() for server in awaited))
        if awaited and not any(server.catalogue for server in awaited):
            raise ToolError(f"Not run: MCP server {awaited[0].name} is not available: {awaited[0].failure}.")

    def _load(self, agent: "Agent") -> None:
        """Start what is new, changed or has failed, and stop what is no longer wanted."""
        specs = self._specs()
        for name, server in list(self._servers.items()):
            if server.failure or specs.get(name) != server.spec:
                server.withdraw()
                self._closing.append(asyncio.create_task(self._servers.pop(name).close()))
        for name in [name for name in specs if name not in self._servers]:
            from keepwarm.extensions.mcp.server import Server

            self._servers[name] = Server(name, specs[name], agent, len(specs), self._report)

    def _specs(self) -> dict[str, "Spec"]:
        specs: dict[str, Spec] = {}
        for path in filter(os.path.isfile, [self._user, self._project] if self._config.trusted else [self._user]):
            from keepwarm.extensions.mcp.config import servers

            found, problems = servers(path)
            specs |= found
            for problem in problems:
                self._report(problem)
        return {name: spec for name, spec in (specs | self.given).items() if not spec.disabled}

    def _command(self, argument: str) -> str:
        if argument.strip() not in ("", "reload"):
            raise KeepwarmError("Use /mcp to see the servers, or /mcp reload to read their files again.")
        if argument.strip() and self._agent:
            self._load(self._agent)
        lines = [f"{name}: {server.state}" for name, server in sorted(self._servers.items())]
        lines += [f"Left out, as this project is not trusted: {line}" for line in self.withheld()]
        return "\n".join(lines) or "No MCP server is running. Add one with `keepwarm mcp add`, then /mcp reload."

    def _report(self, message: str) -> None:
        if self._agent:
            self._agent.emit(Notice(self._agent.history.clean(message)))
