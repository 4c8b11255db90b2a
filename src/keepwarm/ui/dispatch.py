"""What becomes of the user's input: one piece of work runs at a time, and the rest steers it or waits."""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from rich.text import Text

from keepwarm.agent import events
from keepwarm.agent.views import Message
from keepwarm.display import safe
from keepwarm.errors import KeepwarmError
from keepwarm.ui import commands
from keepwarm.ui.chat import Chat
from keepwarm.ui.commands import cold, shell
from keepwarm.ui.rows import clipped, one_line, plain
from keepwarm.ui.transcript import activity

Work = Coroutine[Any, Any, None]


class Dispatcher:
    def __init__(self, chat: Chat) -> None:
        self.suggestion = ""
        self._chat = chat
        self._screen = chat.screen
        self._work: asyncio.Task[None] | None = None
        self._finished_turn: asyncio.Task[None] | None = None  # the last work whose turn ended with an answer
        self._suggesting: asyncio.Task[None] | None = None
        self._beside: set[asyncio.Task[None]] = set()
        self._in_order = asyncio.Lock()
        self._waiting: list[str] = []  # inputs for when the work is done
        self._steering: list[str] = []  # inputs for the turn's next step, as they were typed
        chat.on_event = self._take
        chat.screen.live = self._live
        chat.screen.queued = self._queued

    @property
    def busy(self) -> bool:
        return self._work is not None

    def submit(self, typed: str) -> None:
        self._drop_suggestion()
        if not self._chat.is_open:
            self._waiting.append(typed)
            return
        try:
            self._dispatch(typed)
        except KeepwarmError as error:
            self._screen.complain(str(error))
            self._screen.put_back(typed)

    def put_first(self, typed: str) -> None:
        """Have this handled as soon as the present work is done."""
        self._waiting.insert(0, typed)

    def begin(self, work: Work) -> None:
        self._chat.doing = "Working"
        self._chat.since = time.monotonic()
        self._work = asyncio.create_task(work)
        self._work.add_done_callback(self._finished)

    def beside(self, work: Work) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._beside.add(task)
        task.add_done_callback(self._beside.discard)
        task.add_done_callback(self._succeeded)
        return task

    def interrupt(self) -> None:
        # Only once: a second cancellation would cut short the ending of commands and the closing of calls.
        if self._work and not self._work.cancelling():
            self._chat.doing = "Stopping"
            self._work.cancel()

    async def close(self) -> None:
        """Stop all work. What was not sent stays in the input history."""
        self.interrupt()
        for task in self._beside:
            task.cancel()
        await asyncio.gather(*filter(None, [self._work, *self._beside]), return_exceptions=True)
        self._screen.draft.append_to_history()

    def _dispatch(self, typed: str) -> None:
        agent = self._chat.agent
        command = commands.named(typed, agent)
        is_message = command is None and not typed.startswith(("!", "/"))
        if not self.busy:
            self.begin(self._handle(typed, command))
        elif agent.busy and is_message:
            self.beside(self._steer(typed, self._chat.message(typed)))
        elif command and command.anytime:
            self.beside(self._handle(typed, command))
        else:
            self._waiting.append(typed)

    async def _handle(self, typed: str, command: commands.SlashCommand | None) -> None:
        chat = self._chat
        chat.transcript.user(typed)
        if command:
            rest = "".join(typed.split(maxsplit=1)[1:])
            await command.run(chat, chat.pastes.expanded(rest))
        elif typed.startswith("!"):
            await shell.run(chat, chat.pastes.expanded(typed[1:].strip()))
        else:
            await self._send(typed)

    async def _send(self, typed: str) -> None:
        """Run a turn. A message that never entered the conversation goes back to the input."""
        chat = self._chat
        before = chat.agent.history.turns[-1:]
        try:
            message = chat.message(typed)
            if await cold.goes_on_after_expiry(chat):
                await chat.turn(message)
        finally:
            newest = chat.agent.history.turns[-1:]  # perhaps of a new session, by now
            if not newest or (before and newest[0] is before[0]):
                self.put_first(typed)
                self._return_unsent()

    async def _steer(self, typed: str, message: Message) -> None:
        agent, work = self._chat.agent, self._work
        try:
            async with self._in_order:
                await agent.vet(message.whole)
        except BaseException:
            self._screen.put_back(typed)
            raise
        if agent.busy and self._work is work:
            agent.steer(message)
            self._steering.append(typed)
        elif work is self._finished_turn and not self._chat.over.is_set():
            self.submit(typed)  # the turn has come to its end meanwhile, so this begins the next
        else:
            self._screen.put_back(typed)
        self._screen.app.invalidate()

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._work = None
        self._chat.transcript.end_stream()
        if not self._succeeded(task) or self._chat.over.is_set():
            self._return_unsent()
        self._waiting[:0] = self._steering
        self._steering = []
        while self._waiting and not self.busy:
            self.submit(self._waiting.pop(0))
        self._screen.app.invalidate()

    def _succeeded(self, task: asyncio.Task[None]) -> bool:
        if task.cancelled():
            return False
        if error := task.exception():
            self._screen.report(error)
        return error is None

    def _return_unsent(self) -> None:
        unsent = self._steering + self._waiting
        self._steering = []
        self._waiting = []
        if unsent:
            self._screen.put_back("\n".join(unsent))

    def _take(self, event: events.Event) -> None:
        if isinstance(event, events.Steered) and self._steering:
            self._chat.transcript.user(self._steering.pop(0))
        elif isinstance(event, events.TurnEnded):
            self._turn_ended(event)

    def _turn_ended(self, ended: events.TurnEnded) -> None:
        if ended.status != "done" or ended.stop_reason == "stopped":
            self._return_unsent()  # it was typed in the belief that the turn would succeed
            return
        self._finished_turn = self._work
        if self._chat.agent.settings.terminal.suggestions and not self._waiting:
            self._suggesting = self.beside(self._suggest())

    async def _suggest(self) -> None:
        with suppress(KeepwarmError):  # nobody asked for this request, so its failure is no news
            self.suggestion = safe(one_line(await self._chat.agent.suggest()))
            self._screen.app.invalidate()

    def _drop_suggestion(self) -> None:
        if self._suggesting:
            self._suggesting.cancel()
        self.suggestion = ""

    def _live(self) -> list[Text]:
        rows = self._chat.transcript.live()
        if self.busy:
            rows += [Text(), activity(self._chat.doing, self._chat.since, self._screen.width)]
        return rows

    def _queued(self) -> list[Text]:
        lines = [f"next step: {one_line(typed)}" for typed in self._steering]
        lines += [f"afterwards: {one_line(typed)}" for typed in self._waiting]
        return [clipped(plain(f"  ↳ {line}", "dim"), self._screen.width) for line in lines]
