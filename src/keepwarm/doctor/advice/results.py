"""The rent that tool results paid: a result is read again with every later request of its conversation."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import nlargest

from keepwarm.doctor.advice.advice import Advice, RentPaid
from keepwarm.doctor.advice.agents import RESULT_CAP, settings_of
from keepwarm.doctor.findings import Row
from keepwarm.doctor.tool_use import CHARACTERS_A_TOKEN
from keepwarm.prompt import cost

_LEAST_NAMED = 4_000  # characters in a result; smaller ones are not worth parsing their calls for
_MOST_LISTED = 5


def result_tokens(row: Row, before: Row) -> list[float]:
    """Estimated from their length, and never more than the prompt grew by: an image is long, yet takes few."""
    estimated = sum(result.size for result in row.results) / CHARACTERS_A_TOKEN
    growth = max((row.usage.prompt or 0) - (before.usage.prompt or 0), 0)
    share = min(growth / estimated, 1) if estimated else 0
    return [result.size / CHARACTERS_A_TOKEN * share for result in row.results]


class ResultCosts:
    """For one agent."""

    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._rent: defaultdict[str, float] = defaultdict(float)  # by file or command
        self._calls: Counter[str] = Counter()
        self._saving = 0.0
        self._on_branches: dict[int, float] = {}  # the rent for one token, by the request that they go on from

    def add(self, rows: list[Row]) -> None:
        """`rows` are of one conversation, and each extends the last. Add a branch before what it branches from."""
        ahead = 0.0  # the rent for one token, from here to the end of every branch
        for index in reversed(range(len(rows))):
            row = rows[index]
            ahead += self._on_branches.pop(row.request, 0)
            if index and row.results:
                self._add_results(row, rows[index - 1], ahead)
            if row.price:
                ahead += cost.rent(row.price.at(row.usage.prompt or 0), 1)
        if (stem := rows[0].extends) is not None:
            self._on_branches[stem] = self._on_branches.get(stem, 0) + ahead

    def end_session(self) -> None:
        self._on_branches.clear()

    def _add_results(self, row: Row, before: Row, ahead: float) -> None:
        if all(result.size < _LEAST_NAMED for result in row.results):
            return
        for result, tokens in zip(row.results, result_tokens(row, before), strict=True):
            if result.size < _LEAST_NAMED:
                continue
            name = result.label()
            self._rent[name] += tokens * ahead
            self._calls[name] += 1
            excess = tokens - RESULT_CAP
            if excess > 0 and row.price:
                self._saving += excess * ahead + cost.cold_start(row.price, excess, long=row.long > 0.5)

    def advice(self) -> Iterator[Advice]:
        setting = settings_of(self._agent).results
        dearest = nlargest(_MOST_LISTED, self._rent, key=self._rent.__getitem__)
        if setting:
            yield Advice(
                kind="results",
                agent=self._agent,
                title="Let less of each file and command into the context",
                saving_usd=self._saving,
                at_most=True,
                setting=setting,
                basis=f"Each result cut to {RESULT_CAP:,} tokens, if the model never asks for the rest.",
                rent=tuple(RentPaid(name, self._calls[name], self._rent[name]) for name in dearest if self._rent[name]),
            )
