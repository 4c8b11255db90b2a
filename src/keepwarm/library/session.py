"""A session, for a program to drive."""

import asyncio
import logging
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Any, Self, get_args

from keepwarm.agent.events import Emit, Event, Notice, TurnEnded
from keepwarm.agent.options import Options
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.launch import Launch, existing_folder
from keepwarm.library.functions import Functions, Tool, called
from keepwarm.library.system import SystemPrompt, with_system_prompt
from keepwarm.permissions.policy import Mode
from keepwarm.prompt.entries import Image
from keepwarm.tools.question import Answer, Question
from keepwarm.workspace.images import fit

Approve = Callable[[Question], bool | Answer | Awaitable[bool | Answer]]


class Session:
    """One conversation with the agent, stored like any other. Close it, or use it in `async with`."""

    def __init__(
        self,
        root: str | os.PathLike[str] = ".",
        *,
        resume: str | bool = False,
        system: str | SystemPrompt | None = None,
        tools: Iterable[Tool | Callable[..., Any]] = (),
        approve: Approve | None = None,
        settings: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        trust: bool = False,
        max_steps: int | None = None,
        output_schema: Mapping[str, Any] | None = None,
        add_dirs: Iterable[str | os.PathLike[str]] = (),
        keep: bool = True,
        worktree: str | bool = False,
        check: str | None = None,
        ladder: Iterable[str] | None = None,
        max_cost: float | None = None,
    ) -> None:
        """Start a session in the project at `root`, or resume one: by its id, or with True the project's latest.

        A string for `system` is the whole system prompt. Without `approve`, whatever would be asked is refused.
        `settings` has the keys of config.toml and wins over it. `env` takes the place of `os.environ`.
        With `keep=False` nothing of the conversation stays on disk. `worktree` is a name, or True for a new one.
        `check`, `ladder` and `max_cost` are as the flags of those names.
        """
        if not os.path.isdir(root):
            raise ConfigError(f"{os.fspath(root)} is not a folder. Give the project's root.")
        if max_steps is not None and max_steps < 1:
            raise ConfigError("max_steps is a whole number from 1, or None for no limit.")
        if isinstance(check, str) and not check.strip():
            raise ConfigError("check is empty, so nothing would be checked. Give a command, or None for no check.")
        if isinstance(add_dirs, str | os.PathLike):
            raise ConfigError("add_dirs takes a list of folders. Put this one in a list.")
        prompt = SystemPrompt(system, "") if isinstance(system, str) else system or SystemPrompt()
        self._functions = Functions(tools)
        options = Options(
            "library",
            max_steps=max_steps,
            approve=partial(_answer, approve) if approve else None,
            extensions=(self._functions,),
            folders=tuple(existing_folder(os.fspath(folder)) for folder in add_dirs),
            keep=keep,
            output_schema=dict(output_schema) if isinstance(output_schema, Mapping) else output_schema,
        )
        named = {"check.command": check, "ladder": _rungs(ladder), "budget.session": max_cost}
        given = {key: value for key, value in named.items() if value is not None}
        launch = Launch(
            root=Path(root),
            env=dict(os.environ if env is None else env),
            flags={**(settings or {}), **given},
            options=with_system_prompt(options, prompt),
            resume=resume,
            trust=trust,
        )
        if worktree:
            launch = launch.in_worktree("" if worktree is True else worktree)
        self._agent = launch.open()
        self._agent.listen(self._heard)
        self._listener: Emit | None = None
        self._unheard: list[Event] = []  # from between turns
        self._one_at_a_time = asyncio.Lock()
        self._turns: set[asyncio.Task[None]] = set()
        self._closed = False

    @property
    def id(self) -> str:
        """What `resume` and `keepwarm --resume` take."""
        return self._agent.session.id

    @property
    def root(self) -> Path:
        """The folder that the session works in."""
        return self._agent.config.root

    @property
    def mode(self) -> Mode:
        """What runs without asking. It can be set at any time."""
        return self._agent.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        if mode not in get_args(Mode):
            raise ConfigError(f"There is no mode {mode!r}. Use one of: {', '.join(get_args(Mode))}.")
        self._agent.set_mode(mode)

    def add_tool(self, tool: Tool | Callable[..., Any]) -> None:
        """Give the model one more tool from its next request on. The cache is kept."""
        self._agent.add_tool(self._functions.add(tool, self._agent.has_tool))

    async def send(self, text: str, images: Iterable[bytes] = ()) -> TurnEnded:
        """Run one turn to its end. Raises KeepwarmError if it fails; the session can go on even then."""
        event = None
        async with aclosing(self.stream(text, images)) as events:
            async for event in events:
                if isinstance(event, Notice):
                    logging.getLogger("keepwarm").warning("%s", event.message)
        if not isinstance(event, TurnEnded) or event.status != "done":
            raise KeepwarmError(getattr(event, "error", None) or "The turn was interrupted, as the session was closed.")
        return event

    async def stream(self, text: str, images: Iterable[bytes] = ()) -> AsyncGenerator[Event, None]:
        """Run one turn and yield its events, TurnEnded last. Leaving the loop early interrupts the turn."""
        if self._closed:
            raise KeepwarmError(f"This session is closed. Go on with Session(resume={self.id!r}).")
        checked = [fit(data, f"Image {number}").image for number, data in enumerate(images, 1)]
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        turn = asyncio.create_task(self._turn(text, checked, queue.put_nowait))
        self._turns.add(turn)
        turn.add_done_callback(self._turns.discard)
        turn.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
            if not turn.cancelled():
                turn.result()
        finally:
            await _ended([turn])

    async def close(self) -> None:
        """Interrupt any turn, end the servers and background commands, and release the session's file."""
        if not self._closed:
            self._closed = True
            await _ended(list(self._turns))
            await self._agent.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _turn(self, text: str, images: list[Image], listener: Emit) -> None:
        async with self._one_at_a_time:
            self._listener = listener
            while self._unheard:
                listener(self._unheard.pop(0))
            try:
                await self._agent.turn(text, images)
            finally:
                self._listener = None

    def _heard(self, event: Event) -> None:
        if self._listener:
            self._listener(event)
        else:
            self._unheard.append(event)


def _rungs(ladder: Iterable[str] | None) -> Iterable[str] | None:
    if isinstance(ladder, str):
        return ladder.split(",")  # as the flag takes it
    return list(ladder) if ladder else ladder


async def _answer(approve: Approve, question: Question) -> Answer:
    given = await called(approve, question)
    return given if isinstance(given, Answer) else Answer(given is True)


async def _ended(turns: list[asyncio.Task[None]]) -> None:
    for turn in turns:
        if not turn.cancelling():
            turn.cancel()
    await asyncio.gather(*turns, return_exceptions=True)
