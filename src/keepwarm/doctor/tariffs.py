"""What a model's requests cost: at the user's own price, or else the built-in or the listed one."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from keepwarm.config.settings import Settings
from keepwarm.doctor.cache_rules import cache_rules
from keepwarm.prompt.cost import Price
from keepwarm.providers import prices
from keepwarm.providers.profile import Profile, profile


class Tariff:
    def __init__(self, model: str, settings: Settings) -> None:
        self.rules = cache_rules(model)
        self._profile = next(_users_own(model, settings), self.rules.profile)
        self._price = self._profile.price
        if self._price is None and self.rules.model:
            self._price = prices.listed(self.rules.model)
        self._off_peak_price = self._price
        if self._price and self._profile.off_peak:
            self._off_peak_price = self._price.scaled(self._profile.off_peak.share)

    def price(self, time: float | None) -> Price | None:
        """The price at that time. A request with no time gets no off-peak discount."""
        hours = self._profile.off_peak
        if hours and time and not prices.is_peak(hours, time):
            return self._off_peak_price
        return self._price


def _users_own(model: str, settings: Settings) -> Iterator[Profile]:
    """A log names no provider, so a user's price counts where its provider names the model, or makes it."""
    known = cache_rules(model)
    chosen_first = sorted(settings.providers, key=lambda name: name != settings.provider)
    for provider in chosen_first:
        is_maker = provider == known.provider
        name = known.model if is_maker else model.lower()
        theirs = profile(provider, name, settings.providers)
        if not name or not (is_maker or _names(provider, name, settings)):
            continue
        built_in = profile(provider, name, {provider: {}})
        if theirs.price not in (None, built_in.price):
            yield theirs


def _names(provider: str, model: str, settings: Settings) -> bool:
    table = settings.providers[provider]
    patterns = [table.get("model", ""), *table.get("models", ())]
    if provider == settings.provider:
        patterns.append(settings.model)
    return any(fnmatchcase(model, pattern.lower()) for pattern in patterns)
