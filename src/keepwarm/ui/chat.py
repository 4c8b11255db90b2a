"""What becomes of the user's input: one piece of work runs at a time, and the rest steers it or waits."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from prompt_toolkit.completion import ThreadedCompleter
from rich.text import Text

from keepwarm.agent import asides, events
from keepwarm.agent.agent import Agent
from keepwarm.agent.start import has_sandbox
from keepwarm.display import safe
from keepwarm.errors import KeepwarmError
from keepwarm.extensions.hooks import Hooks
from keepwarm.prompt.entries import Image
from keepwarm.tools.base import Answer, Question
from keepwarm.ui import approvals, commands
from keepwarm.ui.attachments import attached
from keepwarm.ui.commands import cold, shell
from keepwarm.ui.completion import Completions
from keepwarm.ui.draft import Pastes
from keepwarm.ui.keys import Twice
from keepwarm.ui.meter import Meter
from keepwarm.ui.rows import clipped, hanging, one_line, plain
from keepwarm.ui.screen import Screen
from keepwarm.ui.transcript import Transcript, activity

Work = Coroutine[Any, Any, None]
Message = tuple[str, tuple[Image, ...]]
_LONG_TURN = 10  # seconds, after which the user has probably looked away


class Chat:
    agent: Agent

    def __init__(self, screen: Screen, transcript: Transcript, pastes: Pastes, reopen: Callable[[str], Agent]) -> None:
        """`reopen` opens the session with an id, or a new one."""
        self.screen, self.transcript, self.pastes, self.reopen = screen, transcript, pastes, reopen
        self.over = asyncio.Event()
        self.leaving = Twice()
        self.suggestion = ""
        self.doing = "Working"
        self._said_no_sandbox = False
        self._work: asyncio.Task[None] | None = None
        self._suggesting: asyncio.Task[None] | None = None
        self._beside: set[asyncio.Task[None]] = set()
        self._in_order = asyncio.Lock()
        self._since = 0.0
        self._waiting: list[str] = []  # inputs for when the work is done
        self._steering: list[str] = []  # the agent's own list, as it was typed
        screen.live = self._live

    @property
    def busy(self) -> bool:
        return self._work is not None

    def attach(self, agent: Agent) -> None:
        self.agent, self.transcript.root = agent, agent.config.root
        agent.listeners.append(self._take)
        self.screen.meter, self.screen.placeholder = Meter(agent).rows, self._placeholder
        self.screen.draft.completer = ThreadedCompleter(Completions(agent.config.root, lambda: commands.listed(agent)))

    def submit(self, typed: str) -> None:
        self._drop_suggestion()
        try:
            command = commands.named(typed, self.agent)
            if self.agent.busy and not (command or typed.startswith(("!", "/"))):
                self._steer(typed)
            elif self.busy and not (command and command.anytime):
                self._waiting.append(typed)
            elif self.busy:
                self.beside(self._handle(typed, command))
            else:
                self.begin(self._handle(typed, command))
        except KeepwarmError as error:
            self.screen.complain(str(error))
            self.screen.put_back(typed)

    def begin(self, work: Work) -> None:
        self.doing, self._since = "Working", time.monotonic()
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
            self.doing = "Stopping"
            self._work.cancel()

    def quit(self) -> None:
        self.over.set()

    async def close(self) -> None:
        """Stop all work. What was not sent stays in the input history."""
        self.quit()
        self.interrupt()
        for task in self._beside:
            task.cancel()
        await asyncio.gather(*filter(None, [self._work, *self._beside]), return_exceptions=True)
        self.screen.draft.append_to_history()
        await self.agent.close()

    async def approve(self, question: Question) -> Answer:
        self._ring()
        answer = await approvals.settle(question, self.screen, self.transcript)
        self._since = time.monotonic()
        return answer

    async def turn(self, text: str, images: tuple[Image, ...] = ()) -> None:
        ended = await self.agent.turn(text, images)
        if time.monotonic() - self._since > _LONG_TURN:
            self._ring()
        if ended.status != "done" or self.agent.runner.refused:
            self._return_unsent()
        elif self.agent.settings.terminal.suggestions and not self._waiting:
            self._suggesting = self.beside(self._suggest())

    def mention_sandbox(self) -> None:
        wanted = self.agent.place.policy.mode == "accept-edits" and self.agent.settings.permissions.sandbox
        if wanted and not self._said_no_sandbox and not has_sandbox():
            self._said_no_sandbox = True
            self.screen.say("There is no sandbox here (it needs Linux and bubblewrap), so commands still ask.", "dim")

    def _steer(self, typed: str) -> None:
        message = self._message(typed)
        if hooks := next((one for one in self.agent.extensions if isinstance(one, Hooks) and one.vets_prompts), None):
            self.beside(self._steer_if_allowed(hooks, typed, message))
        else:
            self._queue(typed, message)

    async def _steer_if_allowed(self, hooks: Hooks, typed: str, message: Message) -> None:
        allowed, turn = False, self._work
        try:
            async with self._in_order:
                await hooks.vet(message[0])
            allowed = True
        finally:
            if allowed and self.agent.busy and self._work is turn:
                self._queue(typed, message)
            else:
                self.screen.put_back(typed)

    def _queue(self, typed: str, message: Message) -> None:
        self.agent.steering.append(message)
        self._steering.append(typed)

    async def _handle(self, typed: str, command: commands.Command | None) -> None:
        self.transcript.user(typed)
        if command:
            await command.run(self, self.pastes.expanded("".join(typed.split(maxsplit=1)[1:])))
        elif typed.startswith("!"):
            await shell.run(self, self.pastes.expanded(typed[1:].strip()))
        else:
            with self._returned_unless_sent(typed):
                message = self._message(typed)
                if await cold.goes_on_after_expiry(self):
                    await self.turn(*message)

    @contextmanager
    def _returned_unless_sent(self, typed: str) -> Iterator[None]:
        before = self.agent.session.id, self.agent.link.turn_id
        try:
            yield
        finally:
            if not self.agent.link.turn_id or before == (self.agent.session.id, self.agent.link.turn_id):
                self._waiting.insert(0, typed)
                self._return_unsent()

    def _message(self, typed: str) -> Message:
        def report(text: str) -> None:
            self.screen.print(*hanging(plain(text, "dim"), self.screen.width, "  "))

        files, images = attached(typed, self.agent.place, report)
        return self.pastes.expanded(typed) + files, images

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._work = None
        self.transcript.end_stream()
        if not self._succeeded(task) or self.over.is_set():
            self._return_unsent()
        self._waiting[:0] = self._take_steering()
        while self._waiting and not self.busy:
            self.submit(self._waiting.pop(0))
        self.screen.app.invalidate()

    def _succeeded(self, task: asyncio.Task[None]) -> bool:
        if error := None if task.cancelled() else task.exception():
            self.screen.report(error)
        return not (error or task.cancelled())

    def _take_steering(self) -> list[str]:
        typed, self._steering = self._steering, []
        self.agent.steering.clear()
        return typed

    def _return_unsent(self) -> None:
        if unsent := self._take_steering() + self._waiting:
            self._waiting = []
            self.screen.put_back("\n".join(unsent))

    def _take(self, event: events.Event) -> None:
        self.transcript.take(event)
        if isinstance(event, events.Steered) and self._steering:
            self.transcript.user(self._steering.pop(0))
        elif isinstance(event, events.ModeChanged):
            self.mention_sandbox()

    async def _suggest(self) -> None:
        with suppress(KeepwarmError):  # nobody asked for this request, so its failure is no news
            self.suggestion = safe(one_line(await asides.suggest(self.agent.link)))
            self.screen.app.invalidate()

    def _drop_suggestion(self) -> None:
        if self._suggesting:
            self._suggesting.cancel()
        self.suggestion = ""

    def _ring(self) -> None:
        if self.agent.settings.terminal.bell:
            self.screen.ring()

    def _live(self) -> list[Text]:
        rows, width = self.transcript.live(), self.screen.width
        if self.busy:
            rows += [Text(), activity(self.doing, self._since, width)]
        for when, inputs in (("next step", self._steering), ("afterwards", self._waiting)):
            rows += [clipped(plain(f"  ↳ {when}: {one_line(typed)}", "dim"), width) for typed in inputs]
        return rows

    def _placeholder(self) -> str:
        if self.leaving.pending:
            return "Ctrl-C again to quit"
        if self.suggestion:
            return f"{self.suggestion}  (Tab)"
        return "Type to steer" * self.agent.busy if self.busy else "Say what to do, or /help"
