"""What a model costs: the profile's price, or else the one that genai-prices lists."""

import asyncio
import time
from functools import cache
from threading import Thread
from typing import Any

from keepwarm.prompt.cost import Price
from keepwarm.prompt.usage import Usage
from keepwarm.providers.profile import Profile

_HEAD_START = 0.05  # seconds for the request to go out before the import competes with it


def price_of(profile: Profile, model: str) -> Price | None:
    if profile.price or not profile.catalogue:
        return profile.price
    return listed(model, profile.catalogue)


def look_up_meanwhile(profile: Profile, model: str) -> None:
    """Load the listed price while a request is in flight, so that its cost is ready when its answer is."""
    if not profile.price and profile.catalogue and not listed.cache_info().currsize:
        asyncio.get_running_loop().call_later(
            _HEAD_START, lambda: Thread(target=price_of, args=(profile, model)).start()
        )


def cost(profile: Profile, model: str, usage: Usage, *, long: bool, at: float) -> float | None:
    price = price_of(profile, model)
    dollars = price.cost(usage, long) if price else None
    hours, when = profile.off_peak, time.gmtime(at)
    if dollars and hours and not (when.tm_wday in hours.peak_days and when.tm_hour in hours.peak_hours):
        return dollars * hours.share
    return dollars


@cache
def listed(model: str, catalogue: str | None = None) -> Price | None:
    """From the data bundled with genai-prices, which is slow to load and so is asked last."""
    import genai_prices

    try:
        rates = genai_prices.calc_price(genai_prices.Usage(input_tokens=1), model, provider_id=catalogue).model_price
    except LookupError:
        return None
    names = "input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok"
    given: list[Any] = [getattr(rates, name, None) for name in names]
    if given[0] is None or given[1] is None:
        return None
    above = next((rate.tiers[0].start for rate in given if getattr(rate, "tiers", None)), 0)
    low, high = ([_rate(rate, upper) for rate in given] for upper in (False, True))
    return Price(low[0], low[1], low[2], low[3], low[4], above, Price(*high) if above else None)


def _rate(rate: Any, upper: bool) -> Any:
    if rate is None:
        return None
    return float(rate.tiers[0].price if upper and getattr(rate, "tiers", None) else getattr(rate, "base", rate))
