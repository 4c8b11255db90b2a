"""Subagents: who they are, the tool that starts one, and the order in which several start."""

import asyncio
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from keepwarm.agent.extension import Extension, Host
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError, ToolError
from keepwarm.extensions.definitions import DefinitionFile, Definitions, description_of, name_of
from keepwarm.extensions.delegation import Delegation
from keepwarm.extensions.listing import chosen, listed_tokens, listing
from keepwarm.extensions.role import STEPS, Role
from keepwarm.prompt.entries import Note
from keepwarm.tools.base import Arguments, BaseTool, Context, FreeTool, Output
from keepwarm.workspace.found import FoundFile
from keepwarm.workspace.frontmatter import Document

MOST_AT_ONCE = 8
_USAGE = 'When a task fits one of these subagents, hand it over: call_tool(subagent, {"agent": NAME, "task": TEXT}).'
_GENERAL = Role("subagent", "", "")
_EXPLORER = replace(_GENERAL, read_only=True)
# By the names of other agents' own subagents. One that the user has defined comes first.
_USUAL = dict.fromkeys(("", "general-purpose", "general", "default", "worker"), _GENERAL)
_USUAL |= dict.fromkeys(("explore", "explorer", "plan"), _EXPLORER)


class Subagents(Extension):
    _host: Host

    def __init__(self, config: Config, settings: Settings) -> None:
        self._definitions = Definitions(
            config, "subagent", _role, ("tools", "disallowed-tools", "permission-mode", "model")
        )
        self._places = asyncio.Semaphore(MOST_AT_ONCE)
        self._warming: dict[str, asyncio.Event] = {}  # by the prefix that is being written
        self._labels: set[str] = set()

    def tools(self) -> Iterable[BaseTool[Any]]:
        return [SubagentTool(self)]

    def keep_from(self, withheld: Callable[[Path], bool]) -> None:
        self._definitions.withheld = withheld

    def files(self) -> Iterable[FoundFile]:
        return self._definitions.files(listed_tokens("subagent", self._definitions.look()))

    def opening(self) -> Iterable[Note]:
        return listing("subagent", _USAGE, self._definitions.look())

    async def start(self, host: Host) -> None:
        self._host = host

    def facts(self) -> Iterable[Note]:
        return listing("subagent", _USAGE, self._definitions.look(self._host.emit), self._host.history)

    async def delegate(self, args: "_Task", context: Context) -> Output:
        """Run one subagent to its end."""
        if not args.task.strip():
            raise ToolError("Not run: the task is empty. Say what to do and what to report.")
        defined = self._definitions.look()
        role = None if args.agent in defined else _USUAL.get(args.agent.lower())
        if role is None:
            role = chosen("subagent", args.agent, defined)
            self._definitions.mention_ignored(role.name, self._host.emit)
        role = replace(role, read_only=role.read_only or args.read_only)
        delegation = Delegation(self._host, role, self._label(role), args.fork, context)
        try:
            async with self._places:
                await self._let_one_go_first(delegation)
                return await delegation.work(args.task)
        finally:
            await delegation.close()

    async def _let_one_go_first(self, delegation: Delegation) -> None:
        """A provider can read a prefix only once a response to it has begun. Until then each request would write it."""
        self._warming = {prefix: begun for prefix, begun in self._warming.items() if not begun.is_set()}
        first = self._warming.setdefault(delegation.prefix, delegation.begun)
        if first is not delegation.begun:
            await first.wait()

    def _label(self, role: Role) -> str:
        taken = self._labels | {exchange.agent for exchange in self._host.session.exchanges}
        numbered = (f"{role.name}-{number}" for number in count(1))
        label = next(label for label in numbered if label not in taken)
        self._labels.add(label)
        return label


class _Task(Arguments, frozen=True):
    task: str
    agent: str = ""
    fork: bool = False
    read_only: bool = False


class SubagentTool(FreeTool[_Task]):
    """Starting one needs no approval, since each of its calls is judged as the parent's would be."""

    name = "subagent"
    reversible = False
    description = "Delegate a self-contained task and get only its report; fork shares this conversation."
    guidance = (
        "Use it for work whose bulk you will not need, such as a wide search. Without fork it knows only the project "
        "and the task, so say all that matters and what to report. Several in one reply run together: give them "
        "different files to change. agent names a listed subagent; read_only refuses its changes."
    )
    arguments = _Task
    listed = concurrent = True

    def __init__(self, subagents: Subagents) -> None:
        self._subagents = subagents

    async def run(self, args: _Task, context: Context) -> Output:
        return await self._subagents.delegate(args, context)


def _role(source: DefinitionFile, document: Document) -> Role:
    steps = document.line("maxturns") or str(STEPS)
    ttl = document.line("cachettl")
    model = document.line("model")
    if not (steps.isdecimal() and len(steps) < 4 and int(steps)):
        raise ConfigError("Its maxTurns is not a number of steps. Write one from 1 to 999.")
    if ttl not in ("", "5m", "1h"):
        raise ConfigError("Its cacheTtl is not a lifetime. Write 5m or 1h.")
    return Role(
        name_of(source, document),
        description_of(document),
        document.body,
        tools=document.rules("tools"),
        disallowed=document.rules("disallowedtools") or (),
        read_only=document.line("permissionmode") in ("plan", "readonly") or document.flag("readonly", False),
        model=model,
        steps=int(steps),
        long=ttl == "1h",
    )
