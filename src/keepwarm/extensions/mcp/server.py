"""One server's life: started in the background, listed, called, and started again if it stops."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Struct

from keepwarm.agent.extension import Host
from keepwarm.config.credentials import store_in
from keepwarm.display import counted
from keepwarm.errors import KeepwarmError, ToolError, innermost, nearest
from keepwarm.extensions.mcp.catalogue import Catalogue
from keepwarm.extensions.mcp.child import Child
from keepwarm.extensions.mcp.config import Spec, plain
from keepwarm.extensions.mcp.prompts import MOST_PROMPTS, ServerPrompt, as_message
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Json
from keepwarm.tools.base import Context
from keepwarm.tools.question import DISMISSED, Answer, Question
from keepwarm.workspace.text import clip

if TYPE_CHECKING:
    from keepwarm.extensions.mcp.connection import Connection
    from keepwarm.extensions.mcp.oauth import ServerAccount


class _TimeLimit(Struct, frozen=True):
    variable: str  # of the environment, in milliseconds
    seconds: float  # where that is not set


_START_LIMIT = _TimeLimit("MCP_TIMEOUT", 30.0)
_CALL_LIMIT = _TimeLimit("MCP_TOOL_TIMEOUT", 300.0)
_HEAD_START = 0.3  # seconds that the first request has to itself: an import holds the interpreter, even in a thread
# An import cannot be interrupted, and an exit waits for the one under way. So the SDK comes in parts.
_SDK = "jsonschema", "pydantic.main", "mcp_types", "mcp_types.methods", "keepwarm.extensions.mcp.connection"
_BETWEEN_LISTINGS = 0.05
_CLOSED = "the connection closed"


class McpServer:
    def __init__(self, name: str, spec: Spec, host: Host, among: int, report: Callable[[str], None]) -> None:
        self.name = name
        self.spec = spec
        self.prefix = f"mcp__{plain(name)}__"
        self.log = host.session.folder / f"mcp-{plain(name)[:50]}.log"
        self.catalogue: Catalogue | None = None  # outlasts the connection, so that a restart changes nothing
        self.prompts: dict[str, ServerPrompt] = {}  # by the name of the command
        self.failure = ""
        self._host = host
        self._among = among  # how many servers share the room for their listings
        self._report = report
        self._connection: Connection | None = None
        self._wanted = asyncio.Event()  # someone waits for its tools
        self._settled = asyncio.Event()  # its tools are known and current, or it has failed
        self._stale = asyncio.Event()  # it has said that its lists have changed
        self._restarting = asyncio.Lock()
        self._reported: set[str] = set()
        self._secrets: list[str] = []
        self._task = asyncio.create_task(self._run())

    @property
    def state(self) -> str:
        if self.failure:
            return f"{'stopped' if self.catalogue else 'failed'}: {self.failure}"
        if not (self._connection and self.catalogue):
            return "starting"
        offered = [counted(len(self.catalogue.tools), "tool")]
        if self.prompts:
            offered.append(counted(len(self.prompts), "prompt"))
        return f"ready, {', '.join(offered)}"

    async def settled(self) -> None:
        """Wait until its tools are known and current, or it has failed."""
        self._wanted.set()
        await self._settled.wait()

    def withdraw(self) -> None:
        """Take its tools out of the session."""
        if self.catalogue:
            self._host.remove_tools(self.catalogue.tools)

    async def close(self) -> None:
        if not (self.failure or self._task.cancelling()):  # Otherwise it is already winding down.
            self._task.cancel()
        await asyncio.wait([self._task])
        self._connection = None
        self._settled.set()

    async def log_in(self) -> str:
        """Gives what to tell the user, or nothing if they gave up."""
        host = self._host
        account = await self._account(self.spec.expanded(host.config.command_env))
        if not host.can_ask("account"):
            raise KeepwarmError(f"There is no way to sign in from here. Run `{account.command}` in a terminal.")

        async def ask(question: Question) -> Answer:
            return await host.ask(question) or DISMISSED

        return await account.log_in(ask, host.config.env)

    async def prompt(self, command: str, typed: str) -> str:
        """The message that one of its prompts comes to, with these arguments."""
        connection = await self._connected()
        if command not in self.prompts:
            raise KeepwarmError(
                f"MCP server {self.name} has no prompt /{command[:200]}.{nearest(command, self.prompts)}"
            )
        prompt = self.prompts[command]
        arguments, rest = prompt.arguments(typed, command)
        try:
            async with asyncio.timeout(self._seconds(_CALL_LIMIT)):
                text = as_message(await connection.prompt(prompt.name, arguments))
        except (KeepwarmError, ConnectionError, TimeoutError) as error:
            why = clean(str(error), self._secrets) or "it did not answer"
            raise KeepwarmError(f"MCP server {self.name} did not give /{command}: {why}") from None
        if not text.strip():
            raise KeepwarmError(f"MCP server {self.name} gave an empty prompt for /{command}.")
        return f"{text}\n\n{rest}" if rest else text

    async def _call(self, tool: str, arguments: Json, context: Context, again: bool = True) -> Json:
        connection, limit = await self._connected(), self._seconds(_CALL_LIMIT)
        clock, running = asyncio.get_running_loop().time, self._task
        unsure = "The call may have had all, part or none of its effect."

        def progressed(text: str) -> None:
            with suppress(RuntimeError):  # The call has ended meanwhile.
                deadline.reschedule(clock() + limit)
                context.progress(text + "\n")

        try:
            async with asyncio.timeout(limit) as deadline:
                result = await connection.call(tool, arguments, progressed)
        except TimeoutError:
            self._report(f"MCP server {self.name} did not answer a call to {tool} within {limit:g} s.")
            raise ToolError(f"MCP server {self.name} did not answer within {limit:g} s. {unsure}") from None
        except ConnectionError:
            await asyncio.wait([running], timeout=2)
            if self._connection is connection:  # Its task has not noticed, and no other call has started it again.
                self._fail(_CLOSED)
                running.cancel()
            why = self.failure or _CLOSED
            raise ToolError(f"MCP server {self.name} stopped: {why}. {unsure} The next call starts it again.") from None
        except KeepwarmError as error:
            if connection.expired and again:  # It was not run, so it is safe to repeat.
                return await self._call(tool, arguments, context, again=False)
            raise ToolError(f"MCP server {self.name} failed the call: {error}") from None
        await self.settled()  # A change that the call made to the tools is told with its result.
        return result

    async def _connected(self) -> "Connection":
        async with self._restarting:
            if self.failure or (self._connection and self._connection.expired):
                await self.close()
                self._settled.clear()
                self.failure, self._task = "", asyncio.create_task(self._run())
        await self.settled()
        if self._connection is None:
            raise ToolError(f"Not run: MCP server {self.name} is not available: {self.failure}.")
        return self._connection

    async def _run(self) -> None:
        host = self._host
        try:
            spec = self.spec.expanded(host.config.command_env)
            self._secrets = spec.secrets
            if spec.url:
                await self._serve(spec, None)
                return
            async with Child.running(spec, host.config.root, host.env, self.log) as child:
                try:
                    async with asyncio.TaskGroup() as group:
                        group.create_task(child.listen(self._noise))
                        group.create_task(child.end_orphans())
                        group.create_task(self._serve(spec, child))
                except Exception as error:
                    self._fail(_reason(error))  # At once: ending the process takes a moment.
        except Exception as error:  # Whatever a server does, the session goes on.
            self._fail(_reason(error))

    async def _serve(self, spec: Spec, child: Child | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_HEAD_START):  # Unlike `wait_for`, this never swallows a cancellation.
                await self._wanted.wait()
        for module in _SDK:
            sdk = await asyncio.to_thread(import_module, module)
        account = None if child else await self._account(spec)
        connection: Connection = sdk.Connection(spec, child, account, self._changed)
        limit = self._seconds(_START_LIMIT)
        try:
            async with asyncio.timeout(limit) as deadline, connection.open():
                while True:
                    self._stale.clear()
                    await self._list(connection)
                    deadline.reschedule(None)
                    await self._list_prompts(connection)
                    self._connection = connection
                    self._settled.set()
                    await self._stale.wait()
                    self._settled.clear()
                    await asyncio.sleep(_BETWEEN_LISTINGS)
                    deadline.reschedule(asyncio.get_running_loop().time() + limit)
        except TimeoutError:
            raise KeepwarmError(
                f"it did not answer within {limit:g} s ({_START_LIMIT.variable} sets that, in ms)"
            ) from None

    async def _account(self, spec: Spec) -> "ServerAccount":
        oauth = await asyncio.to_thread(import_module, "keepwarm.extensions.mcp.oauth")
        account: ServerAccount = oauth.ServerAccount(self.name, spec, store_in(self._host.config.folders))
        return account

    async def _list(self, connection: "Connection") -> None:
        from keepwarm.extensions.mcp.tool import McpTool

        listed, problems = await connection.tools()
        if problems:
            more = f", and {len(problems) - 5:,} more" if len(problems) > 5 else ""
            self._once("tools", f"MCP server {self.name}: tools left out: {'; '.join(problems[:5])}{more}.")
        tools = (McpTool(self.prefix, one, self._call) for one in listed)
        self.withdraw()
        self.catalogue = Catalogue(self.name, self.prefix, tools, connection.instructions, self._among)
        self._host.add_tools(self.catalogue.tools.values())

    async def _list_prompts(self, connection: "Connection") -> None:
        try:
            listed = await connection.prompts()
        except (KeepwarmError, TimeoutError) as error:
            why = clean(str(error), self._secrets) or "it did not answer"
            self._once("prompts", f"MCP server {self.name}: its prompts are left out: {why}")
            return
        self.prompts = {self.prefix + plain(prompt.name): prompt for prompt in listed[:MOST_PROMPTS]}
        if len(listed) > MOST_PROMPTS:
            self._once("prompts", f"MCP server {self.name}: only its first {MOST_PROMPTS} prompts are used.")

    def _changed(self) -> None:
        self._stale.set()
        self._settled.clear()

    def _noise(self, line: str) -> None:
        self._once("noise", f"MCP server {self.name} prints text that is not MCP, which is ignored: {line}")

    def _once(self, kind: str, message: str) -> None:
        if kind not in self._reported:
            self._reported.add(kind)
            self._report(message)

    def _fail(self, why: str) -> None:
        if not self.failure:
            self.failure = clip(clean(why, self._secrets), 400).rstrip(".")
            self._connection = None
            log = f" Its log is {self.log}" if self.log.exists() and self.log.stat().st_size else ""
            self._report(f"MCP server {self.name} {self.state}.{log}")
        self._settled.set()

    def _seconds(self, limit: _TimeLimit) -> float:
        given = self._host.config.command_env.get(limit.variable, "").strip()
        return int(given) / 1000 if given.isdecimal() and int(given) else limit.seconds


def _reason(error: BaseException) -> str:
    error = innermost(error)
    return " ".join(str(error).split()) or type(error).__name__
