"""Going on with the next model of `fallback`, when the present one stays overloaded or at its limit."""

from msgspec import Struct

from keepwarm.agent.budget import Budget
from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import Emit, Notice, Retrying
from keepwarm.agent.notes import Notes
from keepwarm.agent.reconfigure import Reconfiguration
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError
from keepwarm.prompt.entries import Note
from keepwarm.providers.failures import ProviderError
from keepwarm.providers.names import check_spelling
from keepwarm.providers.profile import profile


class _Model(Struct, frozen=True):
    provider: str
    name: str

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"


class _Start(Struct, frozen=True):
    """The session as it was before a request's first move."""

    model: _Model
    settings: Settings
    leaf: int


class Fallback:
    def __init__(self, reconfiguration: Reconfiguration, client: ModelClient, budget: Budget, emit: Emit) -> None:
        self._models = _listed(reconfiguration.settings, budget)
        self._reconfiguration = reconfiguration
        self._client = client
        self._emit = emit
        self._failed: set[_Model] = set()
        self._start: _Start | None = None

    def begin_request(self) -> None:
        """Each model gets one chance at each request."""
        self._failed.clear()
        self._start = None

    def move_on(self, error: ProviderError) -> bool:
        """Change to the next model that can be used. False if there is none, or the error is no reason to."""
        has_moved = self._start is not None
        # A fallback may fail in any way, as nothing has tried it before. But after a filter the message may be gone.
        is_out_of_order = has_moved and error.suspect != "content"
        if not (error.unavailable or is_out_of_order):
            return False
        history = self._client.session.history
        setup = self._client.endpoint.setup
        present = _Model(setup.provider, setup.model)
        self._failed.add(present)
        for model in self._after(present):
            if model in self._failed:
                continue
            try:
                settings = self._reconfiguration.settings_for(model.provider, model.name)
            except ConfigError as problem:
                self._emit(Notice(f"The fallback {model} cannot be used. {problem}"))
                self._failed.add(model)
                continue
            self._start = self._start or _Start(present, self._reconfiguration.settings, history.leaf)
            reason = history.clean(str(error))
            self._emit(Retrying(1, 0, f"{reason} Going on with the fallback {model}."))
            self._reconfiguration.adopt(settings)
            return True
        return False

    def go_back(self, notes: Notes) -> None:
        """Undo the moves of a request that failed: the first model's reasoning and cache are still good."""
        start = self._start
        if start is None:
            return
        history = self._client.session.history
        for change in history.branch:
            if isinstance(change, Note) and change.id > start.leaf and not change.topic:
                notes.tell(change.text)  # news is said only once, and no model has read this
        history.rewind(start.leaf, "retract")
        self._reconfiguration.adopt(start.settings)
        self._emit(Notice(f"No fallback answered, so the session stays with {start.model}, as it was."))

    def _after(self, present: _Model) -> list[_Model]:
        """Those before it come last: the session may have begun with it, and they may have recovered."""
        place = self._models.index(present) if present in self._models else 0
        return self._models[place:] + self._models[:place]


def _listed(settings: Settings, budget: Budget) -> list[_Model]:
    models: list[_Model] = []
    for entry in settings.fallback:
        provider, _, name = entry.strip().partition(":")  # the model's own name may have a colon too
        if not (provider and name):
            raise ConfigError(f"The fallback {entry!r} is not PROVIDER:MODEL, as in anthropic:claude-sonnet-5-6.")
        try:
            check_spelling(provider, name, settings.providers)
            name = profile(provider, "", settings.providers).full_name(name)
            budget.require_price(provider, name, profile(provider, name, settings.providers))
        except ConfigError as error:
            raise ConfigError(f"The fallback {entry!r} cannot be used. {error}") from None
        if _Model(provider, name) not in models:
            models.append(_Model(provider, name))
    return models
