"""A model's cache rules and prices, found from its name alone where a log gives no more."""

import re
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from msgspec.structs import replace

from keepwarm.prompt.usage import Price, Usage
from keepwarm.providers import prices
from keepwarm.providers.profile import Profile, built_in, profile

_SYSTEM_FIRST = ("deepseek", "gemini")  # their templates put the tools after the system text
_IMPLICIT_TOO = ("qwen",)  # these take markers, but also cache a request that has none
_UNREAD_TAIL = {"gemini": 2050}  # tokens at the end of a prompt that are always computed


class Rates:
    def __init__(self, provider: str, model: str, rules: Profile) -> None:
        self.provider, self.model, self.profile = provider, model, rules
        self.system_first = provider in _SYSTEM_FIRST
        self.least_read = rules.least_cached + _UNREAD_TAIL.get(provider, 0)
        self.takes_markers = rules.markers in ("two", "four")
        self.needs_markers = self.takes_markers and provider not in _IMPLICIT_TOO

    @cached_property
    def price(self) -> Price | None:
        return self.profile.price or (prices.listed(self.model) if self.model else None)

    def cost(self, usage: Usage, long: float, at: float | None) -> float | None:
        """Dollars, with the share `long` of the writes at the long lifetime's price. No time, no discount."""
        priced = replace(self.profile, price=self.price, catalogue="", off_peak=self.profile.off_peak if at else None)
        short, lasting = (prices.cost(priced, self.model, usage, long=kind, at=at or 0) for kind in (False, True))
        return None if short is None or lasting is None else short + (lasting - short) * long

    def premium(self, usage: Usage, tokens: int, long: float, at: float | None) -> float | None:
        """What a request paid for `tokens` of its prompt beyond the price of reading them."""
        usage = replace(usage, output=0)
        paid, due = self.cost(usage, long, at), self.cost(if_read(usage, tokens), long, at)
        return None if paid is None or due is None else round(paid - due, 9)


def if_read(usage: Usage, tokens: int) -> Usage:
    """The counts, had these many more tokens been read. What is written follows straight on what is read."""
    return replace(usage, read=(usage.read or 0) + tokens, written=max((usage.written or 0) - tokens, 0))


@lru_cache(maxsize=256)
def rates(model: str) -> Rates:
    name = model.rpartition("/")[2].lower()  # gateways put the vendor first
    provider = _maker(name)
    return Rates(provider, name, profile(provider, name, {}) if provider else Profile())


def _maker(name: str) -> str:
    """The provider whose default model is of the same family, or else the first with a pattern for the name."""
    tables = {provider: table for provider, table in built_in().items() if not table.get("self_hosted")}
    for provider, table in tables.items():
        if re.match(re.split("[^a-z]", table["model"])[0] + "(?![a-z])", name):
            return provider
    matching = (p for p, table in tables.items() if any(fnmatchcase(name, form) for form in table.get("models", ())))
    return next(matching, "")
