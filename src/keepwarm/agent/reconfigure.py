"""Keeping a session in step with its settings. Whatever breaks the prefix is declared, with its price."""

from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile

from msgspec.structs import replace

from keepwarm.agent import start, system
from keepwarm.agent.bill import dollars
from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import BreakDeclared, Emit, ModeChanged, Notice
from keepwarm.agent.views import Quote
from keepwarm.config.load import OF_ONE_PROVIDER, Config, Layer
from keepwarm.config.settings import Settings
from keepwarm.permissions.policy import Mode
from keepwarm.prompt import cost, fold, retract
from keepwarm.prompt.entries import Entry, Note
from keepwarm.prompt.head import Head, Setup, continued, same_model
from keepwarm.prompt.history import Rewrite
from keepwarm.providers import prices
from keepwarm.providers.endpoint import Endpoint, filled
from keepwarm.providers.route import Account, NoProvider
from keepwarm.store.records import Choice
from keepwarm.tools.base import Workspace

_WORTH_DECLARING = 200  # tokens that a first image loses; fewer are within what any step writes anyway


class Reconfiguration:
    """Owns the settings in force, since the user can change some of them."""

    def __init__(
        self,
        config: Config,
        settings: Settings,
        client: ModelClient,
        workspace: Workspace,
        full_head: Callable[[], Head],
        emit: Emit,
    ) -> None:
        """`full_head` gives the shared head with all of the tools, for a session that leaves read-only mode."""
        self.settings = settings
        self._config = config
        self._client = client
        self._history = client.session.history
        self._workspace = workspace
        self._policy = workspace.policy
        self._full_head = full_head
        self._emit = emit
        self._encoder_changed = False
        self._explained_plan = False

    def resume(self) -> None:
        """Take up the last request of an earlier process."""
        self._encoder_changed = not self._client.resume()

    def settle(self) -> None:
        """Make the history agree with the settings. Only possible between steps, so the loop calls it too."""
        session = self._client.session
        endpoint = self._client.endpoint
        setup = continued(self._history.setup, endpoint.setup)
        choice = Choice(setup.provider, setup.model, setup.effort, self._policy.mode)
        if choice != session.choice:
            session.record(choice)
        if endpoint.profile.on_plan and not self._explained_plan:
            self._explained_plan = True
            self._emit(Notice("Requests count against your plan. Dollars are what the API would have cost."))
        if self._encoder_changed:
            self._encoder_changed = False
            self._declare(Rewrite("rebuild"), "This release encodes the conversation differently")
        if not self._keeps_cache(endpoint):
            self._declare(Rewrite("reconfigure", setup=setup), _difference(self._history.setup, setup))
        if self.adds_tools(choice.mode):
            self._declare(Rewrite("reconfigure", head=self._head_with_all_tools()), "The tools that write were added")
        if self._gains_first_image():
            self._declare_first_image()

    def explain_search(self) -> None:
        """Say so if `web.search` is not what this session has."""
        setup = self._history.setup
        wanted = self.settings.web.search
        declared = bool(setup.style.search_tool)
        if wanted == declared:
            return
        if wanted and not self._client.endpoint.profile.search:
            self._emit(Notice(f"{setup.provider} has no web search that Keepwarm can use, so web.search does nothing."))
        else:
            began = "with" if declared else "without"
            self._emit(Notice(f"This session began {began} web search, and stays so. web.search is for a new session."))

    def adds_tools(self, mode: Mode) -> bool:
        """Whether this mode needs tools that the session began without."""
        return mode != "readonly" and system.READ_ONLY_TOOLS in self._history.head.facts

    def set_mode(self, mode: Mode) -> None:
        self._policy.mode = mode
        self._emit(ModeChanged(mode))

    def quote(self, chosen: Layer | None = None) -> Quote | None:
        """The price of `choose`, or with nothing chosen of any cold start. None if the cache would survive."""
        client = self._client
        endpoint = self._endpoint(self._settings_with(chosen)) if chosen else client.endpoint
        client.require_price(endpoint)
        if client.last is None or (chosen and self._keeps_cache(endpoint)):
            return None
        price = prices.price_of(endpoint.profile, endpoint.setup.model)
        tokens = client.in_use
        head = min(round(self._history.head.tokens * client.scale), tokens)
        if price is None:
            return Quote(tokens, None, head, None)
        return Quote(
            tokens, cost.cold_start(price, tokens, client.long), head, cost.cold_start(price, head, client.long)
        )

    def keeps_cache_under(self, settings: Settings) -> bool:
        """Whether `adopt` could take these without a break."""
        return self._keeps_cache(self._endpoint(settings))

    def choose(self, chosen: Layer) -> None:
        """Change `provider`, `model` or `effort`, between steps."""
        self.adopt(self._settings_with(chosen))

    def settings_for(self, provider: str, model: str) -> Settings:
        """For a model that the user did not just pick. Raises ConfigError if it cannot be used."""
        settings = self._settings_with({"provider": provider, "model": model})
        if provider != self._client.endpoint.setup.provider:
            # What is in use now is the present provider's, even where no file or variable says so.
            now, unset = self.settings, Settings()
            carried = [name for name in OF_ONE_PROVIDER if getattr(settings, name) == getattr(now, name)]
            settings = replace(settings, **{name: getattr(unset, name) for name in carried if name != "model"})
        self._client.require_price(self._endpoint(settings))
        return settings

    def adopt(self, settings: Settings) -> None:
        self._client.use(self._endpoint(settings))
        self.settings = settings
        self._history.secrets = start.secrets(self._config, settings)
        self._workspace.env = start.without_keys(self._workspace.env, settings, self._history)
        self.settle()

    def account(self) -> Account:
        """As whom requests are sent."""
        endpoint = self._client.endpoint
        return Account(endpoint.setup.provider, endpoint.setup.model, endpoint.profile, self.settings, self._config.env)

    def reconnect(self) -> bool:
        """Take up the credentials that are stored now. True if requests will carry another key."""
        old = self._client.endpoint
        with suppress(NoProvider):  # the user has logged out, and the session keeps what it had
            self._client.endpoint = self._endpoint(self.settings)
        return self._client.endpoint.headers != old.headers

    def replace_head(self, head: Head) -> None:
        if head == self._history.head:
            self._emit(Notice("The map and the instructions are up to date."))
            return
        stated = [entry.id for entry in self._history.entries if isinstance(entry, Note) and entry.topic in head.facts]
        self._declare(Rewrite("reconfigure", dropped=tuple(stated), head=head), "The session's context was rebuilt")

    def effort_note(self) -> Note | None:
        """The effort in force, where the provider takes a change of it as an appended item."""
        effort = self.settings.effort
        item = self._client.endpoint.profile.effort_item
        if not (item and effort):
            return None
        changed_to = "" if effort == self._history.setup.effort else effort
        return Note(f"Reasoning effort: {effort}", "effort", changed_to, filled(item, {"effort": effort}))

    def _settings_with(self, chosen: Layer) -> Settings:
        setup = self._client.endpoint.setup
        if chosen.get("provider", setup.provider) == setup.provider:
            chosen = {"provider": setup.provider, "model": setup.model, "effort": setup.effort} | chosen
        return self._config.settings(chosen=chosen)

    def _endpoint(self, settings: Settings) -> Endpoint:
        return start.endpoint_for(self._config, settings, self._client.session.header.affinity)

    def _keeps_cache(self, endpoint: Endpoint) -> bool:
        """Whether the history can go on under this endpoint as it is, with at most an appended change of effort."""
        old = self._history.setup
        new = continued(old, endpoint.setup)
        if old == new:
            return True
        if not (same_model(old, new) and endpoint.profile.effort_item and new.effort and self._client.last):
            return False
        at_old_effort = replace(self.settings, provider=new.provider, model=new.model, effort=old.effort)
        return continued(old, self._endpoint(at_old_effort).setup) == old

    def _gains_first_image(self) -> bool:
        last, entries = self._client.last, self._history.entries
        if last is None or not self._client.endpoint.profile.images_reset_cache:
            return False
        unsent = list(takewhile(lambda entry: entry.id > last.known, reversed(entries)))
        if not retract.has_images(unsent) or self._client.cache.cold:
            return False
        had_images = retract.has_images(self._history.at(last.leaf).entries)
        return not had_images and self._client.cached_messages >= _WORTH_DECLARING

    def _declare_first_image(self) -> None:
        """No byte before it changes, yet the provider starts the cache of the messages again."""
        client = self._client
        self._history.rewrite(Rewrite("reconfigure"))
        tokens = client.cached_messages
        price = client.premium(tokens)
        lost = f"about {tokens:,} tokens ({dollars(price)}, predicted)"
        message = f"The first image makes this model write the cached messages again: {lost}."
        self._emit(BreakDeclared("reconfigure", message, price))

    def _head_with_all_tools(self) -> Head:
        old, shared = self._history.head, self._full_head()
        facts = {topic: value for topic, value in old.facts.items() if topic != system.READ_ONLY_TOOLS}
        return Head(shared.static, old.session, shared.tools, facts)

    def _declare(self, rewrite: Rewrite, what: str) -> None:
        dropped = list(rewrite.dropped)
        if rewrite.setup:  # the new setup has the effort that these notes had changed to
            dropped += [entry.id for entry in self._history.entries if isinstance(entry, Note) and entry.native]
        replaced = tuple(self._adapted(rewrite).values())
        self._history.rewrite(replace(rewrite, replaced=replaced, dropped=tuple(dropped)))
        if quote := self.quote():
            price = f"about {quote.tokens:,} tokens ({dollars(quote.cost)}, predicted)"
            self._emit(BreakDeclared(rewrite.cause, f"{what}, so the next request starts cold: {price}.", quote.cost))

    def _adapted(self, rewrite: Rewrite) -> dict[int, Entry]:
        """The entries that the provider would refuse after this rewrite, as they must become."""
        entries = self._history.entries
        profile = self._client.endpoint.profile
        old = self._history.setup
        new = rewrite.setup or old
        changed: dict[int, Entry] = {} if profile.vision else retract.without_images(entries)
        loses_items = any(isinstance(entry, Note) and entry.native for entry in entries)
        prompt_changes = rewrite.setup is None or old.markers != new.markers or loses_items
        if not same_model(old, new):
            changed |= retract.for_another_model(entries, profile.stand_ins)
        elif profile.bound_reasoning and prompt_changes:
            changed |= fold.without_reasoning(entries)
        return changed


def _difference(old: Setup, new: Setup) -> str:
    if (old.provider, old.model) != (new.provider, new.model):
        return f"The model changed from {old.provider}/{old.model} to {new.provider}/{new.model}"
    if old.effort != new.effort:
        return f"The effort changed to {new.effort or 'the default'}"
    if old.fields.get("service_tier") != new.fields.get("service_tier"):
        return f"The service tier changed to {new.fields.get('service_tier', 'the default')}"
    return "The request's settings changed"
