"""The agent's face for extensions. `extension.Host` says what each member means."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from keepwarm.agent import start, subagent
from keepwarm.agent.events import Event, Requested
from keepwarm.agent.extension import Subagent, SubagentSetup
from keepwarm.agent.parts import AgentParts, Blueprint
from keepwarm.agent.views import HistoryView, SessionView
from keepwarm.config.load import Config
from keepwarm.config.settings import CheckSettings, Settings
from keepwarm.permissions.policy import Mode, Rule, parse_rule
from keepwarm.prompt.entries import Json
from keepwarm.providers.names import is_anothers
from keepwarm.store.records import Exchange, FrontEnd
from keepwarm.store.session import StoredSession
from keepwarm.tools.base import BaseTool, Output
from keepwarm.tools.question import Answer, Kind, Question


class AgentHost:
    def __init__(self, parts: AgentParts, construct: Callable[[Blueprint], Subagent]) -> None:
        self._parts = parts
        self._construct = construct

    @property
    def config(self) -> Config:
        return self._parts.config

    @property
    def settings(self) -> Settings:
        return self._parts.settings

    @property
    def session(self) -> SessionView:
        return self._parts.session

    @property
    def history(self) -> HistoryView:
        return self._parts.history

    @property
    def mode(self) -> Mode:
        return self._parts.workspace.policy.mode

    def lacks_model(self, name: str) -> bool:
        endpoint = self._parts.client.endpoint
        return is_anothers(endpoint.setup.provider, name, endpoint.url, self.settings.providers)

    @property
    def front_end(self) -> FrontEnd:
        return self._parts.options.front_end

    @property
    def cwd(self) -> Path:
        return self._parts.workspace.cwd

    @property
    def env(self) -> Mapping[str, str]:
        return self._parts.workspace.env

    def emit(self, event: Event) -> None:
        self._parts.emit(event)

    def tell(self, text: str) -> None:
        self._parts.notes.tell(text)

    async def ask(self, question: Question) -> Answer | None:
        return await self._parts.asking.ask(question)

    def can_ask(self, kind: Kind) -> bool:
        return self._parts.asking.can_ask(kind)

    def tell_at_once(self, text: str) -> None:
        parts = self._parts
        if parts.session.stored and not parts.history.unanswered:
            parts.history.note(text)

    def stop_turn(self) -> None:
        self._parts.turn.stop.set()

    def allow(self, rule: str) -> None:
        self._parts.workspace.policy.add(parse_rule(rule))

    def allow_for_turn(self, rules: Iterable[Rule]) -> None:
        policy = self._parts.workspace.policy
        new = [rule for rule in rules if rule not in policy.rules]
        policy.add(*new)
        self._parts.turn.granted += new

    def guard(self, paths: Iterable[Path]) -> None:
        self._parts.workspace.policy.guard(paths)

    async def call(self, name: str, arguments: Json) -> Output:
        return await self._parts.runner.run_aside(name, arguments, self._parts.turn)

    def has_tool(self, name: str) -> bool:
        return name in self._parts.toolbox.tools

    def add_tools(self, tools: Iterable[BaseTool[Any]]) -> None:
        self._parts.toolbox.tools.update({tool.name: tool for tool in tools})

    def remove_tools(self, names: Iterable[str]) -> None:
        for name in names:
            self._parts.toolbox.tools.pop(name, None)

    def add_tool_source(self, ready: Callable[[str], Awaitable[None]]) -> None:
        self._parts.toolbox.sources.append(ready)

    def subagent(self, setup: SubagentSetup) -> Subagent:
        parts = self._parts
        cache = replace(parts.settings.cache, ttl="1h" if setup.long else "5m")
        settings = replace(parts.settings, cache=cache, ladder=[], check=CheckSettings())
        endpoint = parts.client.endpoint
        is_parents = endpoint.setup.model == endpoint.profile.full_name(setup.model)
        if setup.model != parts.settings.model and not is_parents:  # which may not have the parent's level of effort
            settings = replace(settings, model=setup.model, effort="")
        inherited = [theirs for extension in parts.extensions for theirs in extension.for_subagent(setup)]
        extensions = [*setup.extensions, *inherited]
        options = replace(
            parts.options,
            source="subagent",
            max_steps=setup.steps,
            transport=parts.client.transport,
            on_exchange=lambda exchange: self._charge(exchange, setup),
        )
        parent = subagent.Parent(
            parts.workspace, parts.asking.for_subagent(setup.label, setup.call), parts.budget, parts.turn
        )
        toolbox = subagent.toolbox_under(parts.toolbox, extensions)
        parts.notice_new_imports()
        session = self._session_for(setup, settings)
        return self._construct(Blueprint(parts.config, settings, toolbox, extensions, options, session, parent))

    def _session_for(self, setup: SubagentSetup, settings: Settings) -> StoredSession:
        parts = self._parts
        if setup.fork:
            return subagent.forked_session(parts.session)
        endpoint = start.endpoint_for(parts.config, settings, parts.session.header.affinity)
        return subagent.fresh_session(parts.session, endpoint.setup, parts.options.clock())

    def _charge(self, exchange: Exchange, setup: SubagentSetup) -> None:
        """A subagent's requests are part of its parent's bill."""
        parts = self._parts
        setup.on_request()
        exchange = replace(exchange, agent=setup.label, turn=parts.client.turn_id)
        parts.session.record(exchange)
        if parts.options.on_exchange:
            parts.options.on_exchange(exchange)
        if not exchange.interrupted:
            parts.emit(Requested.of(exchange))
