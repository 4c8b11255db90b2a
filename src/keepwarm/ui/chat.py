"""The session that is on the screen, and all that a /command can work with."""

import asyncio
import time
from typing import get_args

from msgspec.structs import replace

from keepwarm.agent import events
from keepwarm.agent.agent import Agent
from keepwarm.agent.views import Message
from keepwarm.launch import Launch
from keepwarm.tools.question import Answer, Kind, Question
from keepwarm.ui import approvals
from keepwarm.ui.draft import Pastes
from keepwarm.ui.meter import Meter
from keepwarm.ui.rows import hanging, plain
from keepwarm.ui.screen import Screen
from keepwarm.ui.transcript import Transcript

_LONG_TURN = 10  # seconds, after which the user has probably looked away


class Chat:
    def __init__(self, screen: Screen, transcript: Transcript, pastes: Pastes, launch: Launch) -> None:
        self.screen = screen
        self.transcript = transcript
        self.pastes = pastes
        options = replace(launch.options, approve=self.approve, answers=frozenset(get_args(Kind)))
        self.launch = replace(launch, options=options)  # its sessions put their questions here
        self.over = asyncio.Event()
        self.doing = "Working"
        self.since = 0.0  # when the present work began, or the user last answered a question
        self.on_event: events.Emit = lambda event: None
        self._agent: Agent | None = None
        self._said_no_sandbox = False

    @property
    def is_open(self) -> bool:
        """False while a first start's questions are being asked."""
        return self._agent is not None

    @property
    def agent(self) -> Agent:
        assert self._agent
        return self._agent

    def attach(self, agent: Agent) -> None:
        self._agent = agent
        if agent.config.root != self.transcript.root:
            self.screen.say(f"This session goes on in {agent.config.root}.", "dim")
        self.transcript.root = agent.config.root
        self.screen.meter = Meter(agent).rows
        agent.listen(self._take)

    def quit(self) -> None:
        self.over.set()

    async def approve(self, question: Question) -> Answer:
        if question.call:  # the others follow what the user has just done
            self._ring()
        answer = await approvals.settle(question, self.screen, self.transcript)
        self.since = time.monotonic()
        return answer

    def message(self, typed: str) -> Message:
        """What was typed, with its pastes and the files that it names."""
        attached = self.agent.attachments(typed)
        for report in attached.reports:
            self.screen.print(*hanging(plain(report, "dim"), self.screen.width, "  "))
        return attached.after(self.pastes.expanded(typed))

    async def turn(self, message: Message) -> None:
        await self.agent.send(message)
        if time.monotonic() - self.since > _LONG_TURN:
            self._ring()

    def mention_sandbox(self) -> None:
        if not self._said_no_sandbox and self.agent.lacks_sandbox:
            self._said_no_sandbox = True
            self.screen.say("There is no sandbox here (it needs Linux and bubblewrap), so commands still ask.", "dim")

    def _take(self, event: events.Event) -> None:
        self.transcript.take(event)
        if isinstance(event, events.ModeChanged):
            self.mention_sandbox()
        self.on_event(event)

    def _ring(self) -> None:
        if self.agent.settings.terminal.bell:
            self.screen.ring()
