"""All that was found in some sessions or logs."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from msgspec import Struct

from keepwarm.config.settings import Settings
from keepwarm.doctor.bill import Bill
from keepwarm.doctor.context import Context
from keepwarm.doctor.findings import Miss, Row
from keepwarm.doctor.tariffs import tariff

_MOST_LISTED = 100  # skipped lines


class Group(Struct, frozen=True):
    """Misses with one reason."""

    misses: list[Miss]

    @property
    def tokens(self) -> int:
        return sum(miss.tokens for miss in self.misses)

    @property
    def cost(self) -> float | None:
        costs = [miss.cost_usd for miss in self.misses if miss.cost_usd is not None]
        return sum(costs) if len(costs) == len(self.misses) else None

    @property
    def measured(self) -> bool:
        return all(miss.measured for miss in self.misses)


class Case:
    """Rows go to `on_row` and are not kept, so that a long log takes little memory. `period` picks them by time.

    Of the `settings`, only the user's own prices are used.
    """

    def __init__(
        self,
        on_row: Callable[[Row], None] = lambda row: None,
        period: tuple[float, float] | None = None,
        settings: Settings | None = None,
    ) -> None:
        self.tariff = lru_cache(maxsize=256)(partial(tariff, settings=settings or Settings()))
        self.bill, self.context = Bill(), Context()
        self.misses: list[Miss] = []
        self.chains = self.failed = self.skipped = 0
        self.skipped_lines: list[tuple[int, str]] = []  # the first ones, each with its fault
        self.notes: list[str] = []
        self._on_row, self._period = on_row, period

    def add(self, row: Row) -> None:
        if not self.covers(row.time):
            return
        self.bill.add(row)
        self.chains += row.cold
        if row.miss:
            self.misses.append(row.miss)
        self._on_row(row)

    def covers(self, time: float | None) -> bool:
        return self._period is None or (time is not None and self._period[0] <= time < self._period[1])

    def skip(self, line: int, fault: str) -> None:
        self.skipped += 1
        if self.skipped <= _MOST_LISTED:
            self.skipped_lines.append((line, fault))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def groups(self) -> list[Group]:
        """Dearest first. A fault that moves along the history is one fault."""
        groups: dict[tuple[str, ...], Group] = {}
        for miss in self.misses:
            place = miss.detail if miss.cause == "declared" else re.sub(r"\[\d+]", "", miss.path or "")
            groups.setdefault((miss.cause, miss.culprit, place), Group([])).misses.append(miss)
        return sorted(groups.values(), key=lambda group: (-(group.cost or 0), -group.tokens))
