"""The agent: one session, and the loop that works through a turn."""

import asyncio
from collections.abc import Sequence
from itertools import count

from keepwarm.agent import events, lifetime
from keepwarm.agent.bill import Bill
from keepwarm.agent.calls import Runner
from keepwarm.agent.controls import Controls
from keepwarm.agent.events import Emit, Event, Notice, Status, TurnEnded
from keepwarm.agent.link import Link
from keepwarm.agent.notes import Notes
from keepwarm.agent.options import Command, Extension, Options
from keepwarm.agent.repeats import Repeats
from keepwarm.agent.start import endpoint_for, secrets, workplace
from keepwarm.agent.upkeep import Upkeep
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.dialects.base import Completion
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.compact import shortened
from keepwarm.prompt.entries import Image
from keepwarm.prompt.history import History
from keepwarm.providers.failures import ProviderError
from keepwarm.store.session import Session
from keepwarm.tools.toolbox import Toolbox

_MOST_RECOVERIES = 5  # of one request
_MOST_CONTINUATIONS = 5  # of one reply
_CONTINUE = "Your reply was cut off by the output limit. Go on from exactly where it stopped."


class Agent:
    def __init__(
        self,
        config: Config,
        settings: Settings,
        session: Session,
        toolbox: Toolbox,
        extensions: Sequence[Extension],
        options: Options,
    ) -> None:
        self.config, self.settings, self.session = config, settings, session
        self.toolbox, self.extensions, self.options = toolbox, extensions, options
        self.listeners: list[Emit] = []
        self.steering: list[tuple[str, tuple[Image, ...]]] = []  # typed during a turn, for its next step
        self.busy = False
        session.history.secrets = secrets(config, settings)
        endpoint = endpoint_for(config, settings, session.header.affinity)
        self.link = Link(session, endpoint, options, self.emit, settings.network.stream, settings.network.retries)
        self.upkeep = Upkeep(self.link, settings.context, self.emit)
        self.place = workplace(config, settings, session, options)
        self.controls = Controls(self)
        self.runner = Runner(
            self.place,
            toolbox,
            extensions,
            self.emit,
            options.approve,
            self.controls.set_mode,
            self.controls.save_rules,
        )
        self.notes = Notes(self)
        self._started = False
        self._text = ""

    @property
    def history(self) -> History:
        return self.session.history

    @property
    def commands(self) -> dict[str, Command]:
        return {name: command for extension in self.extensions for name, command in extension.commands().items()}

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    async def start(self) -> None:
        """Take the session up. The first turn does this, unless a front end has already."""
        if not self._started:
            self._started = True
            self.controls.take_up()
            for extension in self.extensions:
                await extension.start(self)

    async def turn(self, text: str, images: Sequence[Image] = ()) -> TurnEnded:
        """Work on one message of the user's. Cancelling the task interrupts it and leaves the session valid."""
        if self.busy:
            raise KeepwarmError("A turn is already running in this session. Wait for it, or steer it.")
        self.busy, self._text, first = True, "", len(self.session.exchanges)
        try:
            await self._begin(text, tuple(images))
            await self._work()
        except asyncio.CancelledError:
            self.notes.tell("The user interrupted your last turn.")
            self._end(first, "interrupted")
            raise
        except (KeepwarmError, OSError) as error:
            return self._end(first, "failed", self.history.clean(str(error)))
        finally:
            self.busy = False
        return self._end(first, "done")

    def choose_lifetime(self) -> None:
        if self.options.source != "subagent":  # whose pauses are not the user's; its parent chooses for it
            kept = self.config.folders.data / "pauses.jsonl"
            lifetime.choose(self.link, self.settings.cache.ttl, kept, self.options.clock())

    async def close(self) -> None:
        try:
            for extension in self.extensions:
                await extension.close()
            await self.place.jobs.close()
            if self.options.transport is None:
                await self.link.transport.close()
        finally:
            self.session.close()

    async def _begin(self, text: str, images: tuple[Image, ...]) -> None:
        setup = self.link.endpoint.setup
        self.emit(events.TurnStarted(self.session.id, setup.provider, setup.model, self.place.policy.mode))
        await self.start()
        self.runner.close_open_calls("Keepwarm stopped")
        for extension in self.extensions:
            await extension.on_prompt(text)
        text = self._expanded(text)
        self.controls.settle()
        self.choose_lifetime()
        self.notes.update()
        self.link.turn_id = self._admit(text, images)

    async def _work(self) -> None:
        repeats, continued = Repeats(), 0
        for step in count(1):
            completion = await self._request()
            reply = self.history.reply(completion.parts, self.link.endpoint.profile.replay)
            self._text = (self._text if continued else "") + (reply.text if reply else "")
            self.emit(events.Replied(reply.text if reply else ""))
            cut_off = completion.stop in ("length", "window") and not (reply and reply.calls)
            continued = continued + 1 if cut_off else 0
            if reply and reply.calls:
                async with lifetime.kept_warm(self.link, self.emit, self.settings.cache.keepalive):
                    results = await self.runner.run(reply.calls, self.upkeep.step_limit)
                if self.runner.refused:
                    return
                self.notes.tell(repeats.check(reply.calls, results))
            elif cut_off:
                if continued > _MOST_CONTINUATIONS:
                    raise KeepwarmError("The reply keeps reaching the output limit. Raise max_output, or ask for less.")
                if completion.stop == "window":
                    await self.upkeep.make_room(None, continued - 1)
                self.notes.tell(_CONTINUE)
            elif not self.steering and await self._may_stop(completion):
                return
            if step == self.options.max_steps:
                raise KeepwarmError(f"Stopped at the limit of {step} steps. Continue the session to go on.")
            self.notes.update()
            while self.steering:
                self._admit(*self.steering[0])
                self.emit(events.Steered(self.history.clean(self.steering.pop(0)[0])))

    async def _request(self) -> Completion:
        self.controls.settle()
        await self.upkeep.tend()
        attempt = 0
        while True:
            self.notes.restate()
            try:
                return await self.link.step()
            except ProviderError as error:
                may_retry = attempt < _MOST_RECOVERIES
                if error.kind == "overflow":
                    if not (may_retry and await self.upkeep.make_room(error.window, attempt)):
                        raise KeepwarmError(f"{error} Nothing more can go: the model needs a larger window.") from None
                elif not (may_retry and error.kind == "refused" and self.upkeep.retract(str(error))):
                    raise
            attempt += 1

    async def _may_stop(self, completion: Completion) -> bool:
        if completion.stop == "refusal" and not self._text:
            raise KeepwarmError("The provider declined to answer. Put the request another way.")
        if completion.stop == "refusal":
            self.emit(Notice("The provider stopped this reply as a refusal."))
        elif not self._text:
            self.emit(Notice("The model's reply was empty."))
        reasons = [reason for extension in self.extensions if (reason := await extension.on_stop(self._text))]
        self.notes.tell("\n".join(reasons))
        return not reasons and not self.steering

    def _expanded(self, text: str) -> str:
        words = text[1:].split(maxsplit=1) if text.startswith("/") else []
        command = self.commands.get(words[0]) if words else None
        return command.run("".join(words[1:])) if command and command.prompts else text

    def _admit(self, text: str, images: tuple[Image, ...]) -> int:
        """Append the user's message. One that would crowd out the conversation is cut here, once."""
        if not text.strip() and not images:
            raise KeepwarmError("The prompt is empty. Say what to do.")
        if images and not self.link.endpoint.profile.vision:
            self.emit(Notice("This model takes only text, so the images were left out."))
            text, images = f"{text}\n[An image was left out: this model takes only text.]", ()
        whole = self.history.clean(text) if text.strip() else "(see the image)"
        kept = shortened(whole, self.upkeep.message_limit, self.history.next_id)
        if kept is not whole:
            sizes = f"{len(kept):,} of its {len(whole):,} characters"
            self.emit(
                Notice(f"Your message was cut to fit the window: {sizes} were sent. The model can recall the rest.")
            )
        return self.history.user(kept, images, spill="" if kept is whole else self.session.spill(whole)).id

    def _end(self, first: int, status: Status, error: str | None = None) -> TurnEnded:
        bill = Bill.of(self.session.exchanges[first:])
        ended = TurnEnded(self.session.id, self._text, bill.cost, bill.usage, status, error, bill.requests)
        self.emit(ended)
        return ended
