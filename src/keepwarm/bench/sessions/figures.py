"""Setting the bill under `thrifty` beside the others."""

from collections.abc import Sequence
from statistics import geometric_mean

from msgspec import Struct

from keepwarm.bench.sessions.play import SessionBill
from keepwarm.bench.tables import markdown

OURS = "thrifty"
SHORT = 40  # a session of up to this many recorded requests is short


class SessionRow(Struct, frozen=True):
    name: str
    turns: int
    recorded_requests: int
    bills: dict[str, SessionBill]  # by policy, or by the peer's name


class Ratios(Struct, frozen=True):
    """`thrifty` over another policy or agent. Below 1 it is the cheaper one."""

    summed: float  # the ratio of the sums, which long sessions lead
    short: float | None  # the same for the short sessions alone, if any was played
    long: float | None
    typical: float  # the geometric mean of the sessions' ratios
    worst: float
    requests: float


class Comparison(Struct, frozen=True):
    """All sessions on one model."""

    provider: str
    model: str
    cache: str
    sessions: list[SessionRow]
    over: dict[str, Ratios]


def ratios(rows: Sequence[SessionRow], other: str) -> Ratios:
    short, long = _by_length(rows)
    each = [_ratio([row], other) for row in rows]
    requests = sum(row.bills[OURS].requests for row in rows) / sum(row.bills[other].requests for row in rows)
    return Ratios(
        summed=_ratio(rows, other),
        short=_ratio(short, other) if short else None,
        long=_ratio(long, other) if long else None,
        typical=round(geometric_mean(each), 4),
        worst=max(each),
        requests=round(requests, 4),
    )


def table(comparison: Comparison) -> str:
    rows, others = comparison.sessions, list(comparison.over)
    heading = [comparison.model, "requests", OURS]
    for other in others:
        heading += [other, f"over {other}"]
    lines = [_costs(row.name, [row], others) for row in rows]
    lines.append(_costs("sum", rows, others))
    short, long = _by_length(rows)
    if short and long:
        lines += [_costs("sum of the short", short, others), _costs("sum of the long", long, others)]

    typical = ["typical", "", ""]
    worst = ["worst", "", ""]
    extra = ["extra requests", "", _extra(rows, OURS)]
    shown = ["output shown", "", _shown(rows, OURS)]
    for other, over in comparison.over.items():
        typical += ["", f"{over.typical:.2f}"]
        worst += ["", f"{over.worst:.2f}"]
        extra += [_extra(rows, other), ""]
        shown += [_shown(rows, other), ""]
    return markdown(heading, [*lines, typical, worst, extra, shown])


def _costs(name: str, rows: Sequence[SessionRow], others: Sequence[str]) -> list[str]:
    cells = [name, f"{sum(row.recorded_requests for row in rows):,}", f"${_cost(rows, OURS):.3f}"]
    for other in others:
        cells += [f"${_cost(rows, other):.3f}", f"{_ratio(rows, other):.2f}"]
    return cells


def _by_length(rows: Sequence[SessionRow]) -> tuple[list[SessionRow], list[SessionRow]]:
    short = [row for row in rows if row.recorded_requests <= SHORT]
    long = [row for row in rows if row.recorded_requests > SHORT]
    return short, long


def _cost(rows: Sequence[SessionRow], arm: str) -> float:
    return sum(row.bills[arm].cost_usd for row in rows)


def _ratio(rows: Sequence[SessionRow], other: str) -> float:
    return round(_cost(rows, OURS) / _cost(rows, other), 4)


def _extra(rows: Sequence[SessionRow], arm: str) -> str:
    return str(sum(row.bills[arm].extra_requests for row in rows))


def _shown(rows: Sequence[SessionRow], arm: str) -> str:
    printed = sum(row.bills[arm].output_lines for row in rows)
    shown = sum(row.bills[arm].output_lines_shown for row in rows)
    return f"{shown / printed:.1%}" if printed else ""
