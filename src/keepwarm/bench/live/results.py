"""What a live run records, and the figures that follow from it. Shares run from 0 to 1; None is unmeasured."""

from collections.abc import Iterable, Sequence
from statistics import fmean, quantiles

from msgspec import Struct

from keepwarm.prompt.usage import Usage

MISS = 0.1  # a request that reads this much less of its prompt than predicted has missed


class Measurement(Struct, frozen=True):
    question: int  # from 1
    source: str
    predicted_prompt: int | None
    predicted_read: int | None
    usage: Usage  # as the provider reported it
    adds_up: bool | None  # whether its hits and misses make its prompt; None if it gave no count to check
    idle: float | None  # seconds since the last reply ended
    cost_usd: float | None

    @property
    def predicted_rate(self) -> float | None:
        return Usage(self.predicted_prompt, self.predicted_read).hit_rate

    @property
    def shortfall(self) -> float | None:
        """The predicted hit rate less the reported one."""
        predicted, reported = self.predicted_rate, self.usage.hit_rate
        return None if predicted is None or reported is None else predicted - reported

    @property
    def missed(self) -> bool:
        return (self.shortfall or 0) > MISS


class Repeat(Struct, frozen=True):
    requests: list[Measurement]
    unanswered: int = 0  # questions on which the model reached a limit

    def usage(self, questions: int | None = None) -> Usage:
        """Of the whole session, or of its first questions."""
        return Usage.total(r.usage for r in self.requests if questions is None or r.question <= questions)

    @property
    def cost(self) -> float | None:
        costs = [request.cost_usd for request in self.requests if request.cost_usd is not None]
        return sum(costs) if len(costs) == len(self.requests) else None


class Band(Struct, frozen=True):
    p10: float
    median: float
    p90: float

    @classmethod
    def of(cls, values: Iterable[float | None]) -> "Band | None":
        known = [value for value in values if value is not None]
        if not known:
            return None
        if len(known) == 1:
            return cls(known[0], known[0], known[0])
        deciles = quantiles(known, n=10, method="inclusive")
        return cls(p10=deciles[0], median=deciles[4], p90=deciles[8])


class LiveResult(Struct, frozen=True, kw_only=True):
    """A run, as `--json` prints it."""

    provider: str
    model: str
    host: str  # base_url may lead anywhere, even to a simulator
    workload: str
    turns: int
    replay: str
    pin: str
    warm: bool
    predictor: str
    repeats: list[Repeat] = []  # the finished ones
    stopped: str | None = None  # why there are fewer than were asked for
    spent_usd: float | None = None  # an unfinished repeat included
    hit_rate: Band | None = None  # over the repeats
    error: float | None = None  # mean absolute error of the predicted hit rate, over the requests
    verdict: list[str] = []

    @property
    def target(self) -> str:
        return f"{self.provider}/{self.model} at {self.host}"

    @property
    def requests(self) -> list[Measurement]:
        return [request for repeat in self.repeats for request in repeat.requests]


def mean_absolute_error(requests: Sequence[Measurement]) -> float | None:
    errors = [abs(request.shortfall) for request in requests if request.shortfall is not None]
    return fmean(errors) if errors else None
