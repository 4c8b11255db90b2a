"""Comparing what the provider read from its cache with what we predicted, and saying what we know of the gap."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from keepwarm.prompt.usage import Usage
from keepwarm.providers.profile import Profile
from keepwarm.store.records import Exchange

_TELLING = 200  # tokens added, that no count should miss
_ZERO_RUN = 3  # requests in a row that read nothing, before that is taken to be the rule


def miss(predicted: int | None, usage: Usage, expired: bool, profile: Profile) -> str:
    if predicted is None or usage.read is None or predicted < profile.least_cached:
        return ""
    if predicted - usage.read < max(profile.least_cached, predicted / 4):
        return ""
    return "expiry" if expired else "provider"


def explain(exchange: Exchange, earlier: Sequence[Exchange], profile: Profile) -> Iterator[str]:
    """What to tell the user of this request, given the ones before it."""
    usage = exchange.usage
    if earlier and _seems_truncated(exchange, earlier[-1], profile):
        yield (
            f"The prompt grew, yet the server counted {usage.prompt:,} tokens after {earlier[-1].usage.prompt:,}. It "
            "may be dropping old messages: raise its context size, or set context.window to what it really holds."
        )
    if not exchange.miss:
        return
    zeros = len(list(takewhile(_read_nothing, reversed([*earlier, exchange]))))
    if zeros == _ZERO_RUN:
        markers = 'If this model needs cache markers, set cache.markers = "two".' if profile.markers == "none" else ""
        yield f"Cache reads have stayed at 0 for {zeros} requests. {profile.zero_reads_hint or markers}".strip()
    elif zeros < _ZERO_RUN:
        read = f"The cache served {usage.read:,} of a predicted {exchange.predicted:,} tokens"
        if exchange.miss == "expiry":
            yield f"{read}: it had expired after {exchange.idle or 0:,.0f} idle seconds."
        elif exchange.broke:
            yield f"{read}, after a declared break ({exchange.broke.cause})."
        else:
            yield f"{read}. The client changed nothing; the provider did not say why."


def _seems_truncated(exchange: Exchange, previous: Exchange, profile: Profile) -> bool:
    now, before = exchange.usage.prompt, previous.usage.prompt
    if exchange.broke or previous.searches or not now or not before:
        return False
    added = exchange.estimate - previous.estimate
    stalled = profile.self_hosted and added > _TELLING and now - before < added / 8
    return stalled or now < before * 0.9


def _read_nothing(exchange: Exchange) -> bool:
    return exchange.miss == "provider" and not exchange.usage.read
