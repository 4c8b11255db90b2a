"""The whole bill, added up as the requests come, and by agent, project, model and week."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import date, timedelta
from functools import lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from keepwarm.doctor.findings import Row
from keepwarm.prompt.usage import Usage

PARTS = {
    "breaks": "paid for again, not for a pause",
    "expiry": "paid for again after a pause",
    "intake": "new to the cache",
    "rent": "read from the cache",
    "output": "written by the model",
}
_QUARTER_HOUR = 900  # every time zone's week begins on one


class ByPart(Struct, gc=False):
    """An amount for each of PARTS."""

    breaks: float = 0
    expiry: float = 0
    intake: float = 0
    rent: float = 0
    output: float = 0


class Subtotal(Struct, gc=False):
    """Sums over some requests. Not all have counts and a price: `counted` and `priced` say how many do."""

    requests: int = 0
    turns: int = 0
    counted: int = 0
    priced: int = 0
    dollars: float = 0
    prompt: int = 0
    read: int = 0
    written: int = 0
    output: int = 0
    with_read: int = 0  # the counted requests that gave that count
    with_written: int = 0
    with_output: int = 0
    with_parts: int = 0
    tokens: ByPart = field(default_factory=ByPart)
    costs: ByPart = field(default_factory=ByPart)

    @property
    def cost(self) -> float | None:
        """Of the requests that have a price."""
        return self.dollars if self.priced else None

    @property
    def usage(self) -> Usage:
        if not self.counted:
            return Usage()
        return Usage(
            prompt=self.prompt,
            read=self.read if self.with_read == self.counted else None,
            written=self.written if self.with_written else None,  # a provider that reports no writes bills none
            output=self.output if self.with_output == self.counted else None,
        )

    def tokens_of(self, part: str) -> int | None:
        return int(getattr(self.tokens, part)) if self.with_read else None

    def cost_of(self, part: str) -> float | None:
        return float(getattr(self.costs, part)) if self.with_parts else None

    def add(self, row: Row) -> None:
        self.requests += 1
        if row.opens_turn:
            self.turns += 1
        if row.cost is not None:
            self.priced += 1
            self.dollars += row.cost
        usage = row.usage
        if usage.prompt is None:
            return
        self.counted += 1
        self.prompt += usage.prompt
        if usage.written is not None:
            self.with_written += 1
            self.written += usage.written
        if usage.output is not None:
            self.with_output += 1
            self.output += usage.output
        if usage.read is not None:
            self.with_read += 1
            self.read += usage.read
            self._add_parts(row, usage.prompt - usage.read)

    def _add_parts(self, row: Row, unread: int) -> None:
        tokens = self.tokens
        costs = self.costs
        if row.miss:
            unread -= row.miss.tokens
            premium = row.parts.again if row.parts else 0
            if row.miss.cause == "expiry":
                tokens.expiry += row.miss.tokens
                costs.expiry += premium
            else:
                tokens.breaks += row.miss.tokens
                costs.breaks += premium
        tokens.intake += max(unread, 0)
        tokens.rent += row.usage.read or 0
        tokens.output += row.usage.output or 0
        if row.parts:
            self.with_parts += 1
            costs.intake += row.parts.intake
            costs.rent += row.parts.rent
            costs.output += row.parts.output


class _Headings(Struct, frozen=True, gc=False):
    agent: str
    project: str
    model: str
    week: str
    source: str
    front_end: str


class Spending:
    def __init__(self) -> None:
        self._subtotals: defaultdict[_Headings, Subtotal] = defaultdict(Subtotal)

    def add(self, row: Row) -> None:
        week = "" if row.time is None else _monday(row.time // _QUARTER_HOUR)
        self._subtotals[_Headings(row.agent, row.project, row.model, week, row.source, row.front_end)].add(row)

    def rename(self, heading: str, new_name: Callable[[str], str]) -> None:
        renamed: defaultdict[_Headings, Subtotal] = defaultdict(Subtotal)
        for headings, subtotal in self._subtotals.items():
            name = new_name(getattr(headings, heading))
            _add_fields(renamed[replace(headings, **{heading: name})], subtotal)
        self._subtotals = renamed

    def total(self) -> Subtotal:
        return _summed(self._subtotals.values())

    def by(self, heading: str) -> dict[str, Subtotal]:
        """The bill under each value of a heading, such as "model": dearest first, and weeks in their order."""
        groups: defaultdict[str, list[Subtotal]] = defaultdict(list)
        for headings, subtotal in self._subtotals.items():
            groups[getattr(headings, heading)].append(subtotal)
        sums = {name: _summed(groups[name]) for name in sorted(groups)}
        if heading == "week":
            return sums
        return dict(sorted(sums.items(), key=lambda item: (-item[1].dollars, -item[1].requests)))


@lru_cache(maxsize=1024)
def _monday(quarter_hour: float) -> str:
    day = date.fromtimestamp(quarter_hour * _QUARTER_HOUR)
    return (day - timedelta(days=day.weekday())).isoformat()


def _summed(subtotals: Iterable[Subtotal]) -> Subtotal:
    total = Subtotal()
    for subtotal in subtotals:
        _add_fields(total, subtotal)
    return total


def _add_fields(total: Struct, more: Struct) -> None:
    for name in total.__struct_fields__:
        value = getattr(more, name)
        if isinstance(value, Struct):
            _add_fields(getattr(total, name), value)
        else:
            setattr(total, name, getattr(total, name) + value)
