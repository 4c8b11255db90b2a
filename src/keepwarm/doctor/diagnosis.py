"""All that was found in some sessions or logs."""

import re
from collections import Counter
from collections.abc import Callable, Hashable
from functools import lru_cache, partial

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.config.settings import Settings
from keepwarm.doctor.advice.advisor import Advisor
from keepwarm.doctor.context import ContextContents
from keepwarm.doctor.findings import Miss, Row
from keepwarm.doctor.spending import Spending
from keepwarm.doctor.tariffs import Tariff

_MOST_LISTED = 100  # skipped lines


class Period(Struct, frozen=True):
    since: float
    until: float  # that moment is left out


class SkippedLine(Struct, frozen=True):
    file: str  # empty for the one file that was given
    number: int
    fault: str


class LeftOut(Struct, frozen=True):
    """A file, or a record in one, that could not be read."""

    name: str
    why: str


class MissGroup(Struct, frozen=True):
    """Misses with one reason, dearest first."""

    misses: list[Miss]

    @classmethod
    def of(cls, misses: list[Miss]) -> "MissGroup":
        return cls(sorted(misses, key=lambda miss: (-(miss.cost_usd or 0), -miss.tokens)))

    @property
    def tokens(self) -> int:
        return sum(miss.tokens for miss in self.misses)

    @property
    def priced(self) -> int:
        return sum(1 for miss in self.misses if miss.cost_usd is not None)

    @property
    def cost(self) -> float | None:
        """Of those that have a price."""
        if self.misses and not self.priced:
            return None
        return sum(miss.cost_usd or 0 for miss in self.misses)

    @property
    def measured(self) -> bool:
        return all(miss.measured for miss in self.misses)


class Diagnosis:
    """Rows go to `on_row` and are not kept, so that a long log takes little memory. `period` picks them by time.

    Of the `settings`, only the user's own prices are used. With `many`, sessions are too many to look into each.
    """

    def __init__(
        self,
        on_row: Callable[[Row], None] | None = None,
        period: Period | None = None,
        settings: Settings | None = None,
        many: bool = False,
    ) -> None:
        self.many = many
        self.tariff = lru_cache(maxsize=256)(partial(Tariff, settings=settings or Settings()))
        self.spending = Spending()
        self.context = ContextContents()
        self.advisor = Advisor()
        self.misses: list[Miss] = []
        self.sessions = 0
        self.chains = 0
        self.failed = 0
        self.skipped = 0
        self.skipped_lines: list[SkippedLine] = []  # the first ones
        self.left_out: list[LeftOut] = []
        self.notes: list[str] = []  # never any logged text
        self.oddities: Counter[str] = Counter()  # by the keys of summary.ODDITIES
        self._on_row = on_row
        self._period = period
        self._in_session = False
        self._counted: set[int] = set()

    def add(self, row: Row) -> None:
        if not self.covers(row.time):
            return
        if not self._in_session:
            self._in_session = True
            self.sessions += 1
        if row.cold:
            self.chains += 1
        if row.miss:
            row.miss = replace(row.miss, request=row.request, time=row.time, agent=row.agent, session=row.session)
            self.misses.append(row.miss)
        self.spending.add(row)
        self.advisor.add(row)
        if self._on_row:
            self._on_row(row)

    def end_session(self) -> None:
        self._in_session = False
        self.advisor.end_session()

    def covers(self, time: float | None) -> bool:
        if self._period is None:
            return True
        return time is not None and self._period.since <= time < self._period.until

    def is_new(self, key: Hashable) -> bool:
        """True the first time that a request is met, in whatever file."""
        digest = hash(key)
        if digest in self._counted:
            return False
        self._counted.add(digest)
        return True

    def skip(self, file: str, number: int, fault: str) -> None:
        self.skipped += 1
        if self.skipped <= _MOST_LISTED:
            self.skipped_lines.append(SkippedLine(file, number, fault))

    def tally(self, oddity: str, times: int = 1) -> None:
        self.oddities[oddity] += times

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def groups(self) -> list[MissGroup]:
        """Dearest first. A fault that moves along the history is one fault."""
        by_reason: dict[tuple[str, ...], list[Miss]] = {}
        for miss in self.misses:
            place = miss.detail if miss.cause == "declared" else re.sub(r"\[\d+]", "", miss.path or "")
            agent = miss.agent if miss.cause == "expiry" else ""  # its remedy depends on the agent
            by_reason.setdefault((miss.cause, miss.culprit, place, agent), []).append(miss)
        groups = map(MissGroup.of, by_reason.values())
        return sorted(groups, key=lambda group: (-(group.cost or 0), -group.tokens))
