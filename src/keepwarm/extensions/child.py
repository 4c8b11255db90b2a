"""One subagent: an agent with a session of its own, on its parent's cached prefix and within its parent's rights."""

import asyncio

from msgspec.structs import replace

from keepwarm.agent import events
from keepwarm.agent.agent import Agent
from keepwarm.agent.start import endpoint_for
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError, ToolError
from keepwarm.extensions.hooks import Hooks
from keepwarm.extensions.role import Bounds, Role
from keepwarm.extensions.skills import Skills
from keepwarm.prompt.admit import disarm
from keepwarm.prompt.entries import Result
from keepwarm.store.records import Exchange
from keepwarm.store.session import Session, new_id
from keepwarm.tools.base import Answer, Context, Output, Question
from keepwarm.tools.toolbox import Toolbox
from keepwarm.workspace.text import clip

_FOLDER = "subagents"
_PLACEHOLDER = "[This call's result goes to the main agent.]"
_BRIEFING = (
    "You are now a subagent, with one task from the main agent. It sees only your last message, so end with a short, "
    "complete report. You cannot ask questions, start subagents or propose a plan."
)
_LAST_STEP = "This is your last step. Call no tool: report what you have found and done, and what is left."
_ACTIONS_REPORTED = 20


class Child:
    def __init__(self, parent: Agent, role: Role, label: str, fork: bool, context: Context) -> None:
        self._parent, self._role, self._label, self._context = parent, role, label, context
        self.begun = asyncio.Event()  # its first response has, or never will
        self._replies: list[str] = []
        self._actions: list[str] = []
        # Only the parent's model can read the parent's cache, so a fork keeps it.
        model = role.model if role.model and not fork else parent.settings.model
        cache = replace(parent.settings.cache, ttl="1h" if role.long else "5m")
        settings = replace(parent.settings, model=model, cache=cache)
        self.prefix = model, role.long, fork and parent.history.leaf
        try:
            self._agent = self._assembled(settings, _forked(parent) if fork else _fresh(parent, settings))
        except ConfigError as error:
            raise ToolError(f"The subagent {role.name} cannot start. {error}") from None

    async def work(self, task: str) -> Output:
        agent, role = self._agent, self._role
        await agent.start()
        agent.listeners.append(self._heard)  # only now: the user has heard what a start has to say
        limits = [
            f"You have at most {role.steps} steps.",
            "Any change will be refused." * role.read_only,
            "" if role.tools is None else f"You may use only: {', '.join(role.tools) or 'no tools'}.",
            f"You may not use: {', '.join(role.disallowed)}." * bool(role.disallowed),
        ]
        parts = " ".join(filter(None, [_BRIEFING, *limits])), role.body, f"Your task:\n{task}"
        ended = await agent.turn(disarm("\n\n".join(filter(None, parts))))
        if agent.runner.refused:
            self._parent.runner.refused = True
            return self._unfinished("was stopped")
        if ended.status == "done":
            return Output(ended.text or f"{self._label} ended without a report.")
        if len(self._replies) >= role.steps:
            return self._unfinished(f"reached its limit of {role.steps} steps")
        return self._unfinished(f"failed: {ended.error}".rstrip("."))

    async def close(self) -> None:
        self.begun.set()
        await self._agent.close()

    def _assembled(self, settings: Settings, session: Session) -> Agent:
        parent = self._parent
        own = [one.for_subagent() for one in parent.extensions if isinstance(one, Hooks | Skills)]
        options = replace(
            parent.options,
            source="subagent",
            max_steps=self._role.steps,
            transport=parent.link.transport,
            approve=self._approve if parent.runner.approve else None,
        )
        extensions = [Bounds(parent, self._role), *own]
        agent = Agent(parent.config, settings, session, _toolbox(parent.toolbox, own), extensions, options)
        agent.place.policy, agent.place.checkpoints = parent.place.policy, parent.place.checkpoints
        agent.place.checkpoint = parent.history.leaf
        agent.runner.asking = parent.runner.asking
        agent.runner.set_mode = _keep_mode
        agent.link.long = self._role.long
        agent.link.on_exchange = self._charge
        return agent

    async def _approve(self, question: Question) -> Answer:
        """Front ends know only the parent's call."""
        assert self._parent.runner.approve
        reason = f"For {self._label}: {question.reason}"
        return await self._parent.runner.approve(replace(question, call=self._context.id, reason=reason))

    def _charge(self, exchange: Exchange) -> None:
        self.begun.set()
        exchange = replace(exchange, agent=self._label, turn=self._parent.link.turn_id)
        self._parent.session.record(exchange)
        if not exchange.interrupted:
            self._parent.emit(events.Requested.of(exchange))

    def _heard(self, event: events.Event) -> None:
        match event:
            case events.TextDelta() | events.ReasoningDelta():
                self.begun.set()
            case events.Retrying():
                self.begun.set()
                self._context.progress(f"{self._label}: trying again. {event.message}\n")
            case events.Replied():
                self._replies.append(event.text)
                if len(self._replies) == self._role.steps - 1:
                    self._agent.notes.tell(_LAST_STEP)
            case events.ToolStarted():
                subject = next((value for value in event.arguments.values() if isinstance(value, str)), "")
                self._actions.append(clip(" ".join([event.name, *subject[:1000].split()]), 100))
                self._context.progress(f"{self._label}: {self._actions[-1]}\n")
            case events.FileChanged():
                self._parent.emit(replace(event, id=self._context.id))
            case events.Notice() | events.BreakDeclared():
                self._parent.emit(events.Notice(f"{self._label}: {event.message}"))

    def _unfinished(self, how: str) -> Output:
        said, calls = "\n".join(filter(None, self._replies)), "\n".join(self._actions[-_ACTIONS_REPORTED:])
        parts = f"{self._label} {how}.", said and f"What it said:\n{said}", calls and f"Its last calls:\n{calls}"
        return Output("\n".join(filter(None, parts)), error=True)


def _fresh(parent: Agent, settings: Settings) -> Session:
    """With the parent's head, and its affinity too, which leads to where that head is cached."""
    name, header = new_id(), parent.session.header
    setup = endpoint_for(parent.config, settings, header.affinity).setup
    header = replace(header, id=name, time=parent.options.clock(), head=parent.history.head, setup=setup, ancestors=())
    return Session(parent.session.folder / _FOLDER / f"{name}.jsonl", header)


def _forked(parent: Agent) -> Session:
    session = parent.session.fork(parent.session.folder / _FOLDER)
    for call in session.history.unanswered:
        session.history.result(Result(call.id, _PLACEHOLDER))
    return session


def _toolbox(parent: Toolbox, extensions: list[Hooks | Skills]) -> Toolbox:
    """The parent's tools, those that are still starting too, under the subagent's own."""
    toolbox = Toolbox(tool for extension in extensions for tool in extension.tools())
    own = toolbox.tools

    async def catch_up(name: str) -> None:
        await parent.ready(name)
        toolbox.tools = parent.tools | own

    toolbox.tools = parent.tools | own
    toolbox.sources.append(catch_up)
    return toolbox


def _keep_mode(mode: str) -> None:
    raise ToolError("Refused. A subagent cannot change the mode.")
