"""The cost model: what a request, a break, a renewal and a cache lifetime cost. Nothing else multiplies by a price.

A provider charges for a prompt's tokens at three rates. At $3 for a million fresh tokens, $0.30 to read cached ones
and $3.75 to write them, a context of 100,000 tokens costs:

    rent        $0.03    to read it, at every request and at every renewal
    cold_start  $0.375   to write all of it, when nothing is cached
    premium     $0.345   more than a warm request, which is what a break or an expiry really loses

All results are US dollars.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.prompt.entries import Value
from keepwarm.prompt.usage import Usage

_MILLION = 1e6
_USUAL_LONG_WRITE = 2  # times the input price, at every provider that lists one; assumed where none is listed
_FEWEST_RENEWALS = 3
MOST_RENEWALS = 12
RENEW_AT = 0.8  # of the lifetime
_ODDS = 0.5  # that a wait ends before the next renewal is due
LEAST_PAUSES = 3  # fewer say nothing of a user's habits


class Price(Value, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. Reading or writing the cache is charged in place of `input`."""

    input: float
    output: float
    read: float | None = None
    write: float | None = None
    write_long: float | None = None
    above: int = 0  # a prompt larger than this is charged at `then`
    then: "Price | None" = None

    @property
    def reading(self) -> float:
        return self.input if self.read is None else self.read

    def writing(self, long: bool = False) -> float:
        short = self.write or self.input
        if not long:
            return short
        return self.write_long or max(short, _USUAL_LONG_WRITE * self.input)

    def scaled(self, share: float) -> "Price":
        """Every rate at that share of itself."""
        rates = {name: getattr(self, name) for name in ("input", "output", "read", "write", "write_long")}
        changed = {name: rate * share for name, rate in rates.items() if rate is not None}
        return replace(self, then=self.then.scaled(share) if self.then else None, **changed)

    def at(self, prompt: float) -> "Price":
        """The rates for a prompt of this many tokens."""
        if self.then and prompt > self.above:
            return self.then
        return self

    def cost(self, usage: Usage, long: bool = False) -> float | None:
        """One request. None where a count that the bill depends on is unknown."""
        if usage.prompt is None or usage.output is None:
            return None
        if usage.read is None and self.reading != self.input:
            return None
        rate = self.at(usage.prompt)
        read = usage.read or 0
        written = usage.written or 0
        fresh = max(usage.prompt - read - written, 0)
        prompt = fresh * rate.input + read * rate.reading + written * rate.writing(long)
        return (prompt + usage.output * rate.output) / _MILLION


# What decisions are weighed with when a model has no prices. Never reported as money.
DEFAULT_RATIOS = Price(input=1, output=5, read=0.1, write=1.25, write_long=2)


class Pause(Struct, frozen=True, omit_defaults=True):
    """The time after a turn."""

    seconds: float
    held: int  # tokens in the context meanwhile
    added: int  # tokens written to the cache in the turn before it
    foldable: int = 0  # tokens that the policy in force would have folded, had the cache gone cold
    requests: int = 0  # in the session until then; as many again are expected to follow
    returned: bool = True  # false if it ended with the session


class Warming(Struct, frozen=True):
    """A way to get the cache through a pause."""

    long: bool
    renewals: int


class Lifetimes(Struct, frozen=True):
    short: float  # seconds
    long: float


class Parts(Struct, frozen=True, gc=False):
    """What one request paid for. The parts add up to its cost."""

    again: float  # for tokens that had been sent before, beyond the price of reading them
    intake: float
    rent: float
    output: float

    @property
    def total(self) -> float:
        return self.again + self.intake + self.rent + self.output


def split(price: Price, usage: Usage, again: int = 0, long: float = 0) -> Parts | None:
    """The parts of a request that paid for `again` tokens again. None where its cost is unknown.

    `long` is the share of its writes that asked for the long lifetime.
    """
    if usage.prompt is None or usage.output is None:
        return None
    if usage.read is None and price.reading != price.input:
        return None
    rate = price.at(usage.prompt)
    reading = rate.reading
    writing = rate.writing()
    if long:
        writing += (rate.writing(long=True) - writing) * long
    read = usage.read or 0
    written = usage.written or 0
    fresh = max(usage.prompt - read - written, 0)
    unread = written * writing + fresh * rate.input
    # What is written follows straight on what is read, so the tokens that were sent before come out of it first.
    written_again = min(again, written)
    repaid = written_again * writing + (again - written_again) * rate.input
    return Parts(
        again=(repaid - again * reading) / _MILLION,
        intake=max(unread - repaid, 0) / _MILLION,
        rent=(read + again) * reading / _MILLION,
        output=usage.output * rate.output / _MILLION,
    )


def with_reads(usage: Usage, change: int) -> Usage:
    """The counts, had this many more tokens been read and not written. A negative change is the reverse."""
    written = None if usage.written is None else max(usage.written - change, 0)
    return Usage(prompt=usage.prompt, read=(usage.read or 0) + change, written=written, output=usage.output)


def rent(price: Price, tokens: float) -> float:
    """Reading these tokens from the cache once. That is also the price of a renewal."""
    return tokens * price.reading / _MILLION


def cold_start(price: Price, tokens: float, long: bool = False) -> float:
    """Writing these tokens to the cache."""
    return tokens * price.writing(long) / _MILLION


def premium(price: Price, tokens: float, long: bool = False) -> float:
    """The price of a break or an expiry: these tokens are written again, when they could have been read."""
    return cold_start(price, tokens, long) - rent(price, tokens)


def renewals(price: Price, long: bool) -> int:
    """How many renewals together cost less than the miss that they are expected to prevent. 0 if not even one."""
    miss = premium(price, _MILLION, long)
    renewal = rent(price, _MILLION)
    if miss <= renewal:
        return 0
    if not renewal:
        return MOST_RENEWALS
    affordable = int(_ODDS * miss / renewal)
    return min(max(affordable, _FEWEST_RENEWALS), MOST_RENEWALS)


def cheapest(allowed: Sequence[Warming], past: Sequence[Pause], price: Price, lifetimes: Lifetimes) -> Warming:
    """The one that would have cost the least over these pauses. Of equals, the first."""
    return min(allowed, key=lambda warming: sum(through(pause, warming, price, lifetimes) for pause in past))


def through(pause: Pause, warming: Warming, price: Price, lifetimes: Lifetimes) -> float:
    """What a turn and the pause after it cost, over a cache that is written at the short rate and never expires."""
    lifetime = lifetimes.long if warming.long else lifetimes.short
    interval = lifetime * RENEW_AT
    renewed = min(int(max(pause.seconds, 0) // interval), warming.renewals)
    surcharge = cold_start(price, pause.added, warming.long) - cold_start(price, pause.added)
    spent = surcharge + renewed * rent(price, pause.held)
    if pause.returned and pause.seconds > renewed * interval + lifetime:
        return spent + expiry(pause, price, warming.long)
    return spent


def expiry(pause: Pause, price: Price, long: bool) -> float:
    """What it loses if the cache goes cold. That makes a fold free, so less is written, and less rent is paid after."""
    rewritten = premium(price, pause.held - pause.foldable, long)
    rent_saved = rent(price, pause.foldable) * pause.requests
    return max(rewritten - rent_saved, 0)
