"""Going on with the next model of `fallback`, when the present one stays overloaded or at its limit."""

from msgspec import Struct

from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import Emit, Notice, Retrying
from keepwarm.agent.reconfigure import Reconfiguration
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError
from keepwarm.providers.failures import ProviderError
from keepwarm.providers.profile import profile


class _Model(Struct, frozen=True):
    provider: str
    name: str

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"


class Fallback:
    def __init__(self, reconfiguration: Reconfiguration, client: ModelClient, emit: Emit) -> None:
        self._models = _listed(reconfiguration.settings)
        self._reconfiguration = reconfiguration
        self._client = client
        self._emit = emit

    def move_on(self, error: ProviderError) -> bool:
        """Change to the next model that can be used. False if there is none. The session stays with it."""
        for model in self._remaining():
            try:
                settings = self._reconfiguration.settings_for(model.provider, model.name)
            except ConfigError as problem:
                self._emit(Notice(f"The fallback {model} cannot be used. {problem}"))
                continue
            reason = self._client.session.history.clean(str(error))
            self._emit(Retrying(1, 0, f"{reason} Going on with the fallback {model}."))
            self._reconfiguration.adopt(settings)
            return True
        return False

    def _remaining(self) -> list[_Model]:
        setup = self._client.endpoint.setup
        present = _Model(setup.provider, setup.model)
        if present in self._models:
            return self._models[self._models.index(present) + 1 :]
        return self._models


def _listed(settings: Settings) -> list[_Model]:
    models: list[_Model] = []
    for entry in settings.fallback:
        provider, _, name = entry.strip().partition(":")  # the model's own name may have a colon too
        if not (provider and name):
            raise ConfigError(f"The fallback {entry!r} is not PROVIDER:MODEL, as in anthropic:claude-sonnet-5-6.")
        try:
            name = profile(provider, name, settings.providers).full_name(name)
        except ConfigError as error:
            raise ConfigError(f"The fallback {entry!r} cannot be used. {error}") from None
        if _Model(provider, name) not in models:
            models.append(_Model(provider, name))
    return models
