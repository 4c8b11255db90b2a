"""Putting an agent's parts together. Each part is given just what it needs."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent import facts, ladder, start, system
from keepwarm.agent.approval import Approval
from keepwarm.agent.budget import Budget
from keepwarm.agent.call import Surroundings
from keepwarm.agent.calls import Runner
from keepwarm.agent.check import Check
from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import Emit, Event, Notice
from keepwarm.agent.extension import Extension
from keepwarm.agent.fallback import Fallback
from keepwarm.agent.ladder import Ladder
from keepwarm.agent.lifetime import Attendance, Lifetime
from keepwarm.agent.login import Relogin
from keepwarm.agent.loop import Loop
from keepwarm.agent.messages import Messages
from keepwarm.agent.notes import Notes
from keepwarm.agent.options import Options
from keepwarm.agent.questions import Questions
from keepwarm.agent.reconfigure import Reconfiguration
from keepwarm.agent.recovery import Recovery
from keepwarm.agent.replies import Replies
from keepwarm.agent.subagent import Parent, require_usable_model
from keepwarm.agent.turn import Turn
from keepwarm.agent.waiting import JobWait
from keepwarm.agent.window import ContextWindow
from keepwarm.config import trust
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.permissions.policy import Mode
from keepwarm.prompt.entries import Note
from keepwarm.prompt.head import Head
from keepwarm.providers.endpoint import default_provider
from keepwarm.store.session import StoredSession
from keepwarm.tools.outcome import Refusal
from keepwarm.tools.toolbox import Toolbox


class Blueprint(Struct, frozen=True):
    """All that an agent is made from."""

    config: Config
    settings: Settings
    toolbox: Toolbox
    extensions: Sequence[Extension]
    options: Options
    session: StoredSession | None = None  # None begins a new one
    parent: Parent | None = None  # for a subagent


class AgentParts:
    """Only the agent's faces hold this: `Agent`, `AgentHost` and `Playback`."""

    def __init__(self, plan: Blueprint) -> None:
        config = plan.config
        settings = plan.settings
        options = plan.options
        parent = plan.parent
        self.config = config
        self.options = options
        self.toolbox = plan.toolbox
        self.extensions = plan.extensions
        self.listeners: list[Emit] = []
        self.turn = Turn()  # the present one, or else the last
        self._parent = parent
        self._warned: set[str] = set()

        rungs = ladder.rungs_of(settings)
        # Found once, so that a later login cannot move a rung or a subagent to another provider.
        own_settings = settings = replace(settings, provider=settings.provider or default_provider(config.env))
        if rungs:
            settings = rungs[0].applied(settings)
        self.session = plan.session or start.new_session(config, settings, plan.toolbox, plan.extensions, options)
        if self.session.kept and not options.keep:
            self.session = self.session.unkept(config.folders.data / "unkept")
        self.history = self.session.history
        self.history.secrets = start.secrets(config, settings)
        self.workspace = start.workspace(config, settings, self.session, options, parent.workspace if parent else None)
        start.bind(plan.extensions, self.workspace.policy)
        self.instructions = facts.instructions_for(config, self.workspace.policy)
        self.asking = parent.asking if parent else Questions(options.approve, options.answers)

        endpoint = start.endpoint_for(config, settings, self.session.header.affinity)
        self.budget = parent.budget if parent else Budget(settings.budget.session, self.session, options.front_end)
        self.client = ModelClient(self.session, endpoint, settings.network, self.budget, options, self.emit)
        for rung in rungs:
            on_rung = start.endpoint_for(config, rung.applied(own_settings), self.session.header.affinity)
            self.client.require_price(on_rung)
            rung.require_known(on_rung, settings)
        self.client.require_price(endpoint)
        if parent is None:
            require_usable_model(settings, endpoint, self.budget)
        self.window = ContextWindow(self.client, settings.context, self.emit, plan.extensions)
        self.notes = Notes(self.history, self._facts, self._news)
        self.messages = Messages(self.client, self.window, self.emit)
        self.reconfiguration = Reconfiguration(
            config, settings, self.client, self.workspace, self._full_head, self.emit
        )
        pauses_file = None if parent else config.folders.data / "pauses.jsonl"
        stays_open = parent is None and options.front_end in ("terminal", "editor")
        attendance = Attendance(pauses_file, stays_open, options.clock)
        self.lifetime = Lifetime(self.client, self.window, settings.cache, attendance, self.emit)
        self.check = Check(settings.check, self.workspace, self.emit)
        self.ladder = Ladder(rungs, own_settings.model, self.reconfiguration, self.session, self.budget, self.emit)
        self.runner = Runner(self._surroundings(), self.window)
        fallback = Fallback(self.reconfiguration, self.client, self.budget, self.emit)
        relogin = Relogin(self.reconfiguration.account, self.reconfiguration.reconnect, self.asking, self.emit)
        is_unattended = parent is not None or options.front_end == "headless"
        self.loop = Loop(
            reconfiguration=self.reconfiguration,
            recovery=Recovery(self.client, self.window, fallback, relogin, self.notes, self.emit),
            replies=Replies(self.client, self.window, self.emit, may_raise_limit=settings.max_output is None),
            runner=self.runner,
            lifetime=self.lifetime,
            check=self.check,
            ladder=self.ladder,
            job_wait=JobWait(self.workspace.jobs, self.lifetime, self.emit) if is_unattended else None,
            notes=self.notes,
            messages=self.messages,
            extensions=self.extensions,
            emit=self.emit,
            max_steps=options.max_steps,
        )

    @property
    def settings(self) -> Settings:
        return self.reconfiguration.settings

    def emit(self, event: Event) -> None:
        for listener in self.listeners:
            listener(event)

    def new_turn(self) -> Turn:
        self.turn = Turn(first_exchange=len(self.session.exchanges))
        if self._parent:
            self.turn.stop = self._parent.turn.stop
            self.turn.refused = self._parent.turn.refused
        return self.turn

    def _surroundings(self) -> Surroundings:
        return Surroundings(
            workspace=self.workspace,
            toolbox=self.toolbox,
            extensions=self.extensions,
            approval=Approval(
                self.workspace.policy, self.asking, self.options.yes, self._save_rules, self.reconfiguration.set_mode
            ),
            asking=self.asking,
            set_mode=_keep_mode if self._parent else self.reconfiguration.set_mode,
            emit=self.emit,
        )

    def _save_rules(self, rules: tuple[str, ...]) -> None:
        self.workspace.policy.allow += rules
        trust.grant(self.config.folders, self.config.root, allow=rules)

    def _warn_once(self, message: str) -> None:
        if message not in self._warned and self._parent is None:  # a subagent's parent has said it
            self._warned.add(message)
            self.emit(Notice(message))

    def _news(self) -> list[str]:
        swept = self.workspace.sandbox.news()
        for sentence in swept:
            self.emit(Notice(sentence))
        return self.workspace.jobs.ended() + swept

    async def end_commands(self) -> None:
        await self.workspace.jobs.close()
        if self._parent is None:  # a subagent shares its parent's sandbox
            await self.workspace.sandbox.close()
            self._news()
        if self.client.turn_id:
            self.notice_new_imports()

    def notice_new_imports(self) -> None:
        """An import that the last calls added must be on record before another session could take it for the user's."""
        facts.gather(self.instructions, self.workspace)

    def _full_head(self) -> Head:
        profile = self.client.endpoint.profile
        return system.shared(self.toolbox.tools.values(), self.options.static, read_only=False, profile=profile)

    def _facts(self) -> Iterator[Note]:
        gathered = facts.gather(self.instructions, self.workspace)
        for warning in gathered.warnings:
            self._warn_once(warning)
        yield from facts.present(self.settings, self.workspace, gathered, self.options.clock())
        for extension in self.extensions:
            yield from extension.facts()
        if effort := self.reconfiguration.effort_note():
            yield effort


def _keep_mode(mode: Mode) -> None:
    reason = "A subagent cannot change the mode."
    raise Refusal("rule", reason, f"Refused. {reason}")
