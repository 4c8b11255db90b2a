"""A run's figures, and what they mean in words."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from keepwarm.agent.bill import percent
from keepwarm.bench.live.results import Band, LiveResult, Measurement, mean_absolute_error

GOOD = 3  # percentage points
BAD = 10
AT_ONCE = 5  # idle seconds
EVICTED = 60


def judged(result: LiveResult, hint: str = "") -> LiveResult:
    """`hint` says how this provider is made to report its cache."""
    band = Band.of(repeat.usage().hit_rate for repeat in result.repeats)
    result = replace(result, hit_rate=band, error=mean_absolute_error(result.requests))
    return replace(result, verdict=list(_findings(result, hint)))


def _findings(result: LiveResult, hint: str) -> Iterator[str]:
    requests = result.requests
    if not requests:
        yield "No repeat was finished, so the hit rate is unmeasured."
        return
    if silent := sum(request.usage.hit_rate is None for request in requests):
        counts = f"The endpoint reported no cache counts for {silent} of {len(requests)} requests"
        yield f"{counts}, so the hit rate of their repeats is unmeasured. {hint}".strip()
    if result.hit_rate:
        yield _spread(result.hit_rate, sum(repeat.usage().hit_rate is not None for repeat in result.repeats))
    if result.error is not None:
        yield f"The prediction's mean absolute error is {_graded(result.error)}."
        yield from _misses(requests)
    if wrong := sum(request.adds_up is False for request in requests):
        yield f"Hits and misses do not add up to the prompt in {wrong} of {len(requests)} requests: doubt these counts."
    if unanswered := sum(repeat.unanswered for repeat in result.repeats):
        asked = result.turns * len(result.repeats)
        yield f"The model reached a limit on {unanswered} of {asked} questions. Their requests are counted."


def _spread(band: Band, repeats: int) -> str:
    if repeats == 1:
        return f"The hit rate is {percent(band.median)}. One repeat shows no spread."
    rates = f"{percent(band.median)} (P10 {percent(band.p10)}, P90 {percent(band.p90)})"
    return f"The median hit rate of {repeats} repeats is {rates}. Their spread is {_graded(band.p90 - band.p10)}."


def _graded(share: float) -> str:
    points = round(share * 100, 2)
    grade = "middling"
    if points < GOOD:
        grade = "good"
    elif points > BAD:
        grade = "not good"
    return f"{points:.2f} points, which is {grade}"


def _misses(requests: Sequence[Measurement]) -> Iterator[str]:
    causes = Counter(_cause(request.idle) for request in requests if request.missed)
    for cause, number in causes.items():
        yield f"{number} of {len(requests)} requests missed {cause}."
    if not causes:
        yield "No request missed."


def _cause(idle: float | None) -> str:
    if idle is not None and idle >= EVICTED:
        return f"after {EVICTED} or more idle seconds: likely eviction"
    if idle is not None and idle <= AT_ONCE:
        return (
            f"within {AT_ONCE} idle seconds: not eviction, but another machine, "
            "a cache that is slow to write, or no cache"
        )
    return f"after {AT_ONCE} to {EVICTED} idle seconds: eviction or routing, which --pause can tell apart"
