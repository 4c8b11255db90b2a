"""What a model's requests cost: at the user's own price, or else the built-in or the listed one."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.config.settings import Settings
from keepwarm.doctor.rates import rates
from keepwarm.prompt.usage import Usage
from keepwarm.providers import prices
from keepwarm.providers.profile import Profile, profile


class Tariff(Struct, frozen=True):
    model: str
    profile: Profile

    def cost(self, usage: Usage, long: float, at: float | None) -> float | None:
        """Dollars, with the share `long` of the writes at the long lifetime's price. No time, no discount."""
        price = self.profile.price or (prices.listed(self.model) if self.model else None)
        priced = replace(self.profile, price=price, catalogue="", off_peak=self.profile.off_peak if at else None)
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


def tariff(model: str, settings: Settings) -> Tariff:
    known = rates(model)
    return Tariff(known.model, next(_own(model, settings), known.profile))


def _own(model: str, settings: Settings) -> Iterator[Profile]:
    """A log names no provider, so a user's price counts where its provider names the model, or makes it."""
    tables, known = settings.providers, rates(model)
    for provider in sorted(tables, key=lambda name: name != settings.provider):
        name = known.model if provider == known.provider else model.lower()
        theirs = profile(provider, name, tables)
        defaults = tables[provider].get("model", ""), settings.model if provider == settings.provider else ""
        forms = *defaults, *tables[provider].get("models", ())
        serves = provider == known.provider or any(fnmatchcase(name, form.lower()) for form in forms)
        if name and serves and theirs.price not in (None, profile(provider, name, {provider: {}}).price):
            yield theirs
