"""Going on with the next model of `fallback`, when the present one stays overloaded or at its limit."""

from msgspec import Struct

from keepwarm.agent.budget import Budget
from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import Emit, Notice, Retrying
from keepwarm.agent.reconfigure import Reconfiguration
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError
from keepwarm.providers.failures import ProviderError
from keepwarm.providers.names import check_spelling
from keepwarm.providers.profile import profile


class _Model(Struct, frozen=True):
    provider: str
    name: str

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"


class Fallback:
    def __init__(self, reconfiguration: Reconfiguration, client: ModelClient, budget: Budget, emit: Emit) -> None:
        self._models = _listed(reconfiguration.settings, budget)
        self._reconfiguration = reconfiguration
        self._client = client
        self._emit = emit
        self._failed: set[_Model] = set()

    def begin_request(self) -> None:
        """Each model gets one chance at each request."""
        self._failed.clear()

    def move_on(self, error: ProviderError) -> bool:
        """Change to the next model that can be used. False if there is none. The session stays with it."""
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
            reason = self._client.session.history.clean(str(error))
            self._emit(Retrying(1, 0, f"{reason} Going on with the fallback {model}."))
            self._reconfiguration.adopt(settings)
            return True
        return False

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
