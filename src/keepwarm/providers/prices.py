"""What a model costs: the profile's price, or else the one that genai-prices lists."""

import asyncio
import time
from functools import cache
from threading import Thread
from typing import Any

from msgspec import Struct, convert
from msgspec.structs import replace

from keepwarm.dialects.base import Completion
from keepwarm.prompt.cost import Price
from keepwarm.prompt.usage import Usage
from keepwarm.providers.profile import OffPeak, Profile

_HEAD_START = 0.05  # seconds for the request to go out before the import competes with it
_LISTED_NAMES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "read": "cache_read_mtok",
    "write": "cache_write_mtok",
    "write_long": "cache_write_1h_mtok",
}


def price_of(profile: Profile, model: str) -> Price | None:
    """In the profile's service tier."""
    price = profile.price
    if price is None and profile.catalogue:
        price = listed(profile.makers_name(model), profile.catalogue)
    if price and profile.regional_share != 1 and profile.region != "global":
        price = price.scaled(profile.regional_share)
    tier = profile.tiers.get(profile.service_tier)
    return price.scaled(tier.share) if price and tier else price


def look_up_meanwhile(profile: Profile, model: str) -> None:
    """Load the listed price while a request is in flight, so that its cost is ready when its answer is."""
    if not profile.price and profile.catalogue and not listed.cache_info().currsize:
        asyncio.get_running_loop().call_later(
            _HEAD_START, lambda: Thread(target=price_of, args=(profile, model)).start()
        )


def cost(profile: Profile, model: str, usage: Usage, *, long: bool, at: float) -> float | None:
    """What these tokens cost in a request made at the time `at`."""
    price = price_of(profile, model)
    if price is None:
        return None
    if profile.off_peak and not is_peak(profile.off_peak, at):
        price = price.scaled(profile.off_peak.share)
    return price.cost(usage, long)


class Charge(Struct, frozen=True):
    """Dollars for one request. None is unknown."""

    cost: float | None
    uncached: float | None  # what it would have been with no cache


def charge(profile: Profile, model: str, completion: Completion, *, long: bool, at: float) -> Charge:
    """What the provider says that it charged, or else what its prices come to."""
    if completion.tier and completion.tier != profile.service_tier:
        profile = replace(profile, service_tier=completion.tier)  # it was not served in the tier asked for
    usage = completion.usage
    cached = cost(profile, model, usage, long=long, at=at)
    uncached = cost(profile, model, Usage(usage.prompt, 0, 0, usage.output), long=False, at=at)

    if completion.cost is not None:
        if not cached or uncached is None:
            return Charge(completion.cost, None)
        # The listed prices are not what was charged, but they still say what share the cache saved.
        return Charge(completion.cost, completion.cost * uncached / cached)
    fees = _search_fees(profile, completion.searches)
    return Charge(_plus(cached, fees), _plus(uncached, fees))


def _search_fees(profile: Profile, searches: int) -> float | None:
    if not searches:
        return 0
    if profile.search is None or profile.search.fee is None:
        return None
    return searches * profile.search.fee


def _plus(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first + second


def is_peak(hours: OffPeak, at: float) -> bool:
    when = time.gmtime(at)
    return when.tm_wday in hours.peak_days and when.tm_hour in hours.peak_hours


@cache
def listed(model: str, catalogue: str | None = None) -> Price | None:
    """From the data bundled with genai-prices, which is slow to load and so is asked last."""
    import genai_prices

    try:
        rates = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model, provider_id=catalogue).model_price
    except LookupError:
        return None
    given: dict[str, Any] = {ours: getattr(rates, theirs, None) for ours, theirs in _LISTED_NAMES.items()}
    given = {name: rate for name, rate in given.items() if rate is not None}
    if "input" not in given or "output" not in given:
        return None
    # A rate is a number, or a base with a step for long prompts.
    base = {name: float(getattr(rate, "base", rate)) for name, rate in given.items()}
    steps = {name: rate.tiers[0] for name, rate in given.items() if getattr(rate, "tiers", None)}
    if not steps:
        return convert(base, Price)
    upper = base | {name: float(step.price) for name, step in steps.items()}
    above = next(iter(steps.values())).start
    return convert(base | {"above": above, "then": upper}, Price)
