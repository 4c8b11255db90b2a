"""MCP servers in a session. Their tools are deferred and their words are notes, so they never touch the head."""

import asyncio
from collections.abc import Awaitable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from keepwarm.agent.events import Notice
from keepwarm.agent.extension import Command, Extension, Host, SubagentSetup, ToolCall
from keepwarm.agent.views import HistoryView
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.errors import KeepwarmError, ToolError
from keepwarm.extensions.mcp import TOPIC, places
from keepwarm.prompt.entries import Note
from keepwarm.tools.outcome import Refusal
from keepwarm.tools.toolbox import FindTools
from keepwarm.workspace.found import FoundFile

if TYPE_CHECKING:
    from keepwarm.extensions.mcp.config import Spec
    from keepwarm.extensions.mcp.server import McpServer
    from keepwarm.extensions.mcp.sources import Servers


class Mcp(Extension):
    """With no file of servers, the code that reads and runs them is not imported."""

    def __init__(self, config: Config, settings: Settings, given: "dict[str, Spec] | None" = None) -> None:
        """Servers that a front end has `given` win over those in the files."""
        self._given = given or {}
        self._config = config
        self._listed: Servers | None = None
        self._host: Host | None = None
        self._servers: dict[str, McpServer] = {}
        self._closing: list[asyncio.Task[None]] = []

    def commands(self) -> dict[str, Command]:
        commands = {"mcp": Command("show the MCP servers; also `reload`, and `login NAME`", self._command, False)}
        for server in self._servers.values():
            for name, prompt in server.prompts.items():
                commands[name] = Command(prompt.about, partial(server.prompt, name))
        return commands

    def unlisted_command(self, name: str) -> Command | None:
        """A server's prompt may be named before the server is up, and then waits for it."""
        if name.startswith("mcp__"):
            return Command("a prompt of an MCP server", partial(self._late_prompt, name))
        return None

    def files(self) -> Iterable[FoundFile]:
        listed = self._read()
        return listed.files if listed else ()

    async def start(self, host: Host) -> None:
        self._host = host
        host.add_tool_source(self._ready)
        self._load(host)

    def facts(self) -> Iterator[Note]:
        history = self._host.history if self._host else None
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

    async def before_tool(self, call: ToolCall) -> None:
        self._refuse_if_turned_off(call.name)
        if call.name != FindTools.name or not (self._host and self._servers):
            return
        query = str(call.arguments.get("query"))
        if not all(map(self._host.has_tool, query.split())):  # Otherwise it names tools that are here.
            from keepwarm.extensions.mcp.search import wait_for_search

            late = ", ".join(await wait_for_search(list(self._servers.values()), query))
            if late:
                self._host.tell(f"Still starting, and not searched: MCP server {late}. Name it to wait for it.")

    def for_subagent(self, setup: SubagentSetup) -> Iterable[Extension]:
        assert self._host
        return [*super().for_subagent(setup), _ParentsNotes(self._host.history)]

    async def close(self) -> None:
        await asyncio.gather(*self._closing, *(server.close() for server in self._servers.values()))

    async def _ready(self, tool: str) -> None:
        """Wait for the server that a missing tool would belong to. How long a search waits depends on its query."""
        awaited = [server for server in self._servers.values() if tool.startswith(server.prefix)]
        await asyncio.gather(*(server.settled() for server in awaited))
        if awaited and not any(server.catalogue for server in awaited):
            raise ToolError(f"Not run: MCP server {awaited[0].name} is not available: {awaited[0].failure}.")

    def _load(self, host: Host) -> None:
        """Start what is new, changed or has failed, and stop what is no longer wanted."""
        specs = self._specs()
        for name, server in list(self._servers.items()):
            if server.failure or specs.get(name) != server.spec:
                self._stop(name)
        for name in [name for name in specs if name not in self._servers]:
            from keepwarm.extensions.mcp.server import McpServer

            self._servers[name] = McpServer(name, specs[name], host, len(specs), self._report)

    def _stop(self, name: str) -> None:
        server = self._servers.pop(name)
        server.withdraw()
        self._closing.append(asyncio.create_task(server.close()))

    def _read(self) -> "Servers | None":
        if self._listed is None and places.existing(self._config.layout):
            from keepwarm.extensions.mcp import sources

            self._listed = sources.read(self._config)
        return self._listed

    def _specs(self) -> dict[str, "Spec"]:
        listed = self._read()
        specs = {}
        if listed:
            specs = {name: server.spec for name, server in listed.wanted.items()}
            for problem in listed.problems:
                self._report(problem)
        return {name: spec for name, spec in (specs | self._given).items() if not spec.disabled}

    def _refuse_if_turned_off(self, tool: str) -> None:
        """Codex's list may turn single tools of a server off."""
        wanted = self._listed.wanted if self._listed else {}
        for name, server in self._servers.items():
            is_its_own = name in wanted and name not in self._given and tool.startswith(server.prefix)
            if is_its_own and not wanted[name].offers(tool.removeprefix(server.prefix)):
                reason = f"{tool} is turned off where its server is listed."
                raise Refusal("rule", reason, f"Refused. {reason} Go on without it.")

    async def _late_prompt(self, name: str, typed: str) -> str:
        for server in self._servers.values():
            if name.startswith(server.prefix):
                return await server.prompt(name, typed)
        raise KeepwarmError(f"/{name[:200]} names no MCP server. /mcp lists them.")

    async def _log_in(self, name: str) -> str:
        if name not in self._servers or self._host is None:
            raise KeepwarmError(f"There is no MCP server {name!r} in this session. /mcp lists them.")
        told = await self._servers[name].log_in()
        if told and name in self._servers:
            self._stop(name)  # even a start that is still under way has no token
            self._load(self._host)
        return told or "Not signed in."

    def _command(self, argument: str) -> str | Awaitable[str]:
        action, _, name = argument.strip().partition(" ")
        if action == "login" and name:
            return self._log_in(name.strip())
        if argument.strip() not in ("", "reload"):
            raise KeepwarmError("Use /mcp to see the servers, /mcp reload to read their files, or /mcp login NAME.")
        if argument.strip() and self._host:
            self._listed = None
            self._load(self._host)
        lines = [f"{name}: {server.state}" for name, server in sorted(self._servers.items())]
        withheld = [line for file in self.files() for line in file.withheld]
        lines += [f"Left out, as this project is not trusted: {line}" for line in withheld]
        return "\n".join(lines) or "No MCP server is running. Add one with `keepwarm mcp add`, then /mcp reload."

    def _report(self, message: str) -> None:
        if self._host:
            self._host.emit(Notice(self._host.history.clean(message)))


class _ParentsNotes(Extension):
    """Tells a subagent what its parent has been told of MCP servers, since their tools are the subagent's too."""

    def __init__(self, parents: HistoryView) -> None:
        self._parents = parents

    async def start(self, host: Host) -> None:
        self._own = host.history

    def facts(self) -> Iterator[Note]:
        unheard: dict[str, list[Note]] = {}
        for note in self._parents.entries:
            if not (isinstance(note, Note) and note.topic.startswith(TOPIC)):
                continue
            if note.value == self._own.told(note.topic):
                unheard[note.topic] = []
            else:
                unheard.setdefault(note.topic, []).append(note)
        for notes in filter(None, unheard.values()):  # a later one may give only what changed
            yield Note("\n".join(note.text for note in notes), notes[-1].topic, notes[-1].value)
