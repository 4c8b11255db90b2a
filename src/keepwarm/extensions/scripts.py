"""`exec`: a script calls many tools, and only what it prints enters the context."""

import asyncio
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import msgspec

from keepwarm.agent.extension import Extension
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.errors import ToolError
from keepwarm.prompt.entries import Json
from keepwarm.tools.base import LONGEST_FOR_SCRIPT, Arguments, BaseTool, Context, FreeTool, Output
from keepwarm.tools.spelling.wrapping import Invocation
from keepwarm.workspace.watchdog import watchdog

SECONDS = 30  # of the script's own work, and as many of sleep; the clock stops while a tool runs or the user is asked
MEMORY = 256 << 20
MOST_CALLS = 1_000
_MOST_TOGETHER = 8
_MOST_TEXT = LONGEST_FOR_SCRIPT  # bytes that a script may print, or get from one call


class Scripts(Extension):
    def __init__(self, config: Config, settings: Settings) -> None:
        pass

    def tools(self) -> Iterable[BaseTool[Any]]:
        return [Exec()]


class _Exec(Arguments, frozen=True):
    code: str


class Exec(FreeTool[_Exec]):
    """Free, since a script can reach nothing but tools, and each of those calls is judged."""

    name = "exec"
    reversible = False
    description = "Run Python in which `await call(tool, {arguments})` gives text; you see only what it prints."
    guidance = (
        "Use it to filter, join or loop over results that you need not see whole. call reaches every tool and raises "
        "RuntimeError if it fails; asyncio.gather runs calls together. read gives a file's bare text. The value of a "
        "last expression is shown too. It is a subset of Python, with json, re, math and asyncio, but no files, "
        f"network, packages or yield. Nothing is kept between scripts. Limits: {SECONDS} s, {MEMORY >> 20} MB, "
        f"{MOST_CALLS} calls."
    )
    arguments = _Exec
    listed = True

    async def run(self, args: _Exec, context: Context) -> Output:
        if context.nested:
            raise ToolError("A script cannot run exec. Put that code in the script itself.")
        try:
            monty = await asyncio.to_thread(import_module, "pydantic_monty")
        except ImportError:
            raise ToolError(
                "exec is not installed, so call the tools one by one. The user can add it by running "
                'pip install ".[exec]" in Keepwarm\'s source folder.'
            ) from None
        calls = _Calls(context)
        printed = monty.CollectString(_MOST_TEXT)
        try:
            value = await _run(monty, args.code, calls, printed)
        except monty.MontyError as error:
            traced = isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError)
            done = f"\n[Calls that had begun, and were not undone: {calls.begun}]" if calls.begun else ""
            return Output(f"{printed.output}{error.display() if traced else error}{done}", error=True)
        finally:
            dropped = await calls.close()
        shown = printed.output + ("" if value is None else str(value))
        warning = "\n[A call was never awaited, and may not have run.]" if dropped else ""
        return Output(shown.rstrip("\n") + warning)


async def _run(monty: Any, code: str, calls: "_Calls", printed: object) -> object:
    limits = {
        "max_feed_duration_secs": SECONDS,
        "max_total_sleep_secs": SECONDS,
        "max_memory": MEMORY,
        "max_suspensions": 10 * MOST_CALLS,
    }
    async with monty.AsyncMonty(max_processes=1) as pool, pool.checkout(limits=limits) as session:
        worker = session.worker_pid
        watchdog.watch(worker)
        try:
            return await session.feed_run(code, external_lookup={"call": calls.call}, print_callback=printed)
        finally:
            watchdog.forget(worker)


class _Calls:
    """The calls of one script. As in a reply, reads run together, and anything else alone and in order."""

    def __init__(self, context: Context) -> None:
        self.begun = 0
        self._context = context
        self._order = asyncio.Lock()
        self._room = asyncio.Semaphore(_MOST_TOGETHER)
        self._reads: list[asyncio.Task[Any]] = []
        self._tasks: list[asyncio.Task[Any]] = []
        self._closed = False

    async def call(self, name: object, arguments: object = None, /, **named: object) -> str:
        task = asyncio.current_task()
        if self._closed or task is None or len(self._tasks) >= MOST_CALLS:
            raise RuntimeError(f"A script may make {MOST_CALLS} calls.")
        self._tasks.append(task)
        try:
            return await self._in_turn(task, self._parsed(name, arguments or {}, named))
        except ToolError as error:
            raise RuntimeError(str(error)) from None

    async def close(self) -> bool:
        """End the calls that are still under way, as the interpreter leaves them running. True if there were any."""
        self._closed = True
        running = [task for task in self._tasks if task.cancel()]
        await asyncio.gather(*running, return_exceptions=True)
        return bool(running)

    def _parsed(self, name: object, arguments: object, named: Json) -> Invocation:
        try:
            given = msgspec.json.decode(msgspec.json.encode(arguments), type=Json)
            given |= msgspec.json.decode(msgspec.json.encode(named))
            return Invocation(msgspec.convert(name, str), given)
        except (msgspec.MsgspecError, TypeError, ValueError) as error:
            raise ToolError(f"call takes a tool's name and a dict of JSON values ({error}).") from None

    async def _in_turn(self, task: asyncio.Task[Any], call: Invocation) -> str:
        async with self._order:
            if not await self._context.is_concurrent(call.name, call.arguments):
                if self._reads:
                    await asyncio.wait(self._reads)
                    self._reads.clear()
                return await self._invoke(call)
            self._reads.append(task)
        async with self._room:
            return await self._invoke(call)

    async def _invoke(self, call: Invocation) -> str:
        self.begun += 1
        self._context.progress(f"{call.name}\n")
        output = await self._context.invoke(call.name, call.arguments)
        text = self._whole(output)
        if output.error:
            raise ToolError(text)
        return text

    def _whole(self, output: Output) -> str:
        """A script gets the text that would have been cut for the model, and like the model no key."""
        session = self._context.workspace.session
        text = output.text + output.tail
        if output.spill and output.error:
            text = f"{output.text}\n[{output.omitted:,} bytes left out]\n{output.tail}"
        elif output.spill:
            path = session.spilled(output.spill)
            size = path.stat().st_size if path.exists() else 0
            if size > _MOST_TEXT:
                raise ToolError(f"The output is over {_MOST_TEXT >> 20} MB. Narrow it down in the command.")
            if size < len(output.text) + output.omitted:
                raise ToolError("The command ran, but its output could not be kept. Narrow it down in the command.")
            text = path.read_text("utf-8", "replace")
        return session.history.clean(text)
