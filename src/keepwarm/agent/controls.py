"""Keeping a session in step with its settings. Whatever breaks the prefix is declared, with its price."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent import start, system
from keepwarm.agent.bill import dollars
from keepwarm.agent.events import BreakDeclared, ModeChanged, Notice
from keepwarm.config import trust
from keepwarm.config.load import Layer
from keepwarm.config.settings import Settings
from keepwarm.permissions.policy import Mode
from keepwarm.prompt import fold, retract
from keepwarm.prompt.entries import Entry, Note
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.history import Rewrite
from keepwarm.providers import prices
from keepwarm.providers.endpoint import Endpoint
from keepwarm.store.records import Choice

if TYPE_CHECKING:
    from keepwarm.agent.agent import Agent


class Quote(Struct, frozen=True):
    """What going cold would cost, predicted."""

    tokens: int
    cost: float | None


class Controls:
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._rebuilt = False

    def take_up(self) -> None:
        """Bring a session, new or stored, to where a turn can begin."""
        agent = self._agent
        if agent.session.torn:
            agent.emit(
                Notice(f"The session's last record was incomplete ({agent.session.torn} bytes) and was dropped.")
            )
        for message in agent.config.mistyped():
            agent.emit(Notice(message))
        withheld = [line for extension in agent.extensions for line in extension.withheld()]
        if names := "; ".join([*(f"the setting {key}" for key in agent.config.untrusted), *withheld]):
            agent.emit(Notice(f"This project is not trusted, so this is left out: {names}. --trust lets it in."))
        self._rebuilt = not agent.link.resume()
        agent.runner.close_open_calls("Keepwarm stopped")
        self.settle()

    def settle(self) -> None:
        """Make the history agree with the settings. Only possible between steps, so the loop calls it too."""
        agent, history = self._agent, self._agent.history
        setup = agent.link.endpoint.setup
        choice = Choice(setup.provider, setup.model, setup.effort, agent.place.policy.mode)
        if choice != agent.session.choice:
            agent.session.record(choice)
        if self._rebuilt:
            self._rebuilt = False
            self._declare(Rewrite("rebuild"), "This release encodes the conversation differently")
        if not self._in_band(agent.link.endpoint):
            self._declare(Rewrite("reconfigure", setup=setup), _difference(history.setup, setup))
        if system.READ_ONLY_TOOLS in history.head.facts and choice.mode != "readonly":
            shared = system.shared(agent.toolbox.tools.values(), agent.options.static, read_only=False)
            told = {topic: value for topic, value in history.head.facts.items() if topic != system.READ_ONLY_TOOLS}
            head = Head(shared.static, history.head.session, shared.tools, told)
            self._declare(Rewrite("reconfigure", head=head), "The tools that write were added")

    def set_mode(self, mode: Mode) -> None:
        self._agent.place.policy.mode = mode
        self._agent.emit(ModeChanged(mode))

    def save_rules(self, rules: tuple[str, ...]) -> None:
        self._agent.place.policy.allow += rules
        trust.grant(self._agent.config.folders, self._agent.config.root, allow=rules)

    def quote(self, chosen: Layer | None = None) -> Quote | None:
        """The price of `choose`, or with nothing chosen of any cold start. None if the cache would survive."""
        agent = self._agent
        endpoint = self._resolved(chosen)[1] if chosen else agent.link.endpoint
        if agent.link.last is None or (chosen and self._in_band(endpoint)):
            return None
        price, tokens = prices.price_of(endpoint.profile, endpoint.setup.model), agent.link.in_use
        return Quote(tokens, tokens * price.writing(agent.link.long) / 1e6 if price else None)

    def choose(self, chosen: Layer) -> None:
        """Change `provider`, `model` or `effort`, between turns."""
        agent = self._agent
        agent.settings, agent.link.endpoint = self._resolved(chosen)
        agent.history.secrets = start.secrets(agent.config, agent.settings)
        agent.link.learned_window = None
        self.settle()

    def refresh(self) -> None:
        """Build the session's context anew: map, instructions and date."""
        agent = self._agent
        head = start.session_head(agent.history.head, agent.config, agent.settings, agent.extensions, agent.options)
        if head == agent.history.head:
            agent.emit(Notice("The map and the instructions are up to date."))
            return
        stated = (e.id for e in agent.history.entries if isinstance(e, Note) and e.topic in head.facts)
        self._declare(Rewrite("reconfigure", dropped=tuple(stated), head=head), "The session's context was rebuilt")

    def _resolved(self, chosen: Layer) -> tuple[Settings, Endpoint]:
        agent, setup = self._agent, self._agent.link.endpoint.setup
        same = chosen.get("provider", setup.provider) == setup.provider
        layer = ({"provider": setup.provider, "model": setup.model, "effort": setup.effort} if same else {}) | chosen
        settings = agent.config.settings(chosen=layer)
        return settings, start.endpoint_for(agent.config, settings, agent.session.header.affinity)

    def _in_band(self, endpoint: Endpoint) -> bool:
        """Whether the history can go on under this endpoint as it is, with at most an appended change of effort."""
        agent, old, new = self._agent, self._agent.history.setup, endpoint.setup
        if old == new or not (endpoint.profile.effort_item and new.effort and agent.link.last):
            return old == new
        settings = replace(agent.settings, provider=new.provider, model=new.model, effort=old.effort)
        return start.endpoint_for(agent.config, settings, agent.session.header.affinity).setup == old

    def _declare(self, rewrite: Rewrite, what: str) -> None:
        agent, history, profile = self._agent, self._agent.history, self._agent.link.endpoint.profile
        old, new = history.setup, rewrite.setup or history.setup
        changed: dict[int, Entry] = {} if profile.vision else retract.without_images(history.entries)
        if (old.provider, old.model, old.dialect) != (new.provider, new.model, new.dialect):
            changed |= retract.for_another_model(history.entries, profile.foreign_reasoning, profile.foreign_call)
        elif profile.bound_reasoning and (not rewrite.setup or old.markers != new.markers):
            changed |= fold.without_reasoning(history.entries)
        in_band = tuple(e.id for e in history.entries if isinstance(e, Note) and e.native and rewrite.setup)
        history.rewrite(replace(rewrite, replaced=tuple(changed.values()), dropped=rewrite.dropped + in_band))
        if quote := self.quote():
            price = f"about {quote.tokens:,} tokens ({dollars(quote.cost)}, predicted)"
            message = f"{what}, so the next request starts cold: {price}."
            agent.emit(BreakDeclared(rewrite.cause, message, quote.cost))


def _difference(old: Setup, new: Setup) -> str:
    if (old.provider, old.model) != (new.provider, new.model):
        return f"The model changed from {old.provider}/{old.model} to {new.provider}/{new.model}"
    if old.effort != new.effort:
        return f"The effort changed to {new.effort or 'the default'}"
    return "The request's settings changed"
