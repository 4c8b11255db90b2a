"""The page's charts, as inline SVG. They take their colours from the page's style.

Places across a chart are percentages, so it fits any screen while its text keeps its size. Where the requests are
too many for a bar each, a bar stands for the largest of several: a mean would hide the very ones that matter.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from msgspec import Struct

from keepwarm.doctor.findings import Row
from keepwarm.doctor.wording import money
from keepwarm.report.markup import text

MOST_BARS = 160
_FEWEST_SLOTS = 12  # so that a few bars are not absurdly wide
_MOST_POINTS = 1000
_MOST_DOTS = 40
_HEIGHT = 240
_TOP = 48
_BOTTOM = 212
_PIN_LEVEL = 15
_WIDE = 1000  # units across a drawing that is stretched to the chart's width
_AT_THE_ENDS = {0.0: "start", 1.0: "end"}  # how a label there is aligned
LAYERS = {
    "read": "read from the cache",
    "written": "written to the cache",
    "fresh": "paid in full, and not written",
    "unknown": "not reported",
}


class _Tick(Struct, frozen=True):
    share: float  # of the width
    label: str


def largest_of_each(rows: Sequence[Row], size: Callable[[Row], float]) -> list[int]:
    """The index of the request that each bar stands for."""
    each = _per_bar(rows)
    spans = (range(start, min(start + each, len(rows))) for start in range(0, len(rows), each))
    return [max(span, key=lambda index: size(rows[index])) for span in spans]


def cost_of(row: Row) -> float:
    return row.cost or 0


def cost_by_request(rows: Sequence[Row], dearest: Sequence[int], anchor: Callable[[int], str]) -> str:
    """`dearest` are the indexes of the requests that get a numbered pin, and `anchor` names a request's row."""
    highest = max(map(cost_of, rows))
    if not highest:
        return ""
    top = _ceiling(highest)
    shown = largest_of_each(rows, cost_of)
    slots = max(len(shown), _FEWEST_SLOTS)
    bars = "".join(_cost_bar(rows[index], anchor(index), slot, slots, top) for slot, index in enumerate(shown))
    pins = []
    in_order = sorted(dearest)
    for rank, index in enumerate(dearest, 1):
        bar = (index // _per_bar(rows) + 0.45) / slots
        pin = (in_order.index(index) + 0.5) / len(dearest)  # spread evenly, so that a finger can tell them apart
        pins.append(_pin(rows[index], rank, anchor(index), pin, bar, top))
    body = _stretched(bars) + "".join(pins)
    return _chart("Cost of each request", body, top, _dollar_label(top), _bar_ticks(rows, shown, slots))


def _cost_bar(row: Row, anchor: str, slot: int, slots: int, top: float) -> str:
    left = _WIDE * slot / slots
    width = _WIDE * 0.9 / slots
    again = (row.miss.cost_usd or 0) if row.miss else 0

    def block(kind: str, low: float, high: float) -> str:
        return f'<path class="{kind}" d="M{left:.1f} {_y(low / top)}V{_y(high / top)}h{width:.1f}V{_y(low / top)}Z"/>'

    shapes = block("reach", 0, top) + block("paid", 0, cost_of(row) - again)
    if again:
        shapes += block("again", cost_of(row) - again, cost_of(row))
    return f'<a href="#{anchor}" tabindex="-1"><title>{_about(row)}</title>{shapes}</a>'


def _pin(row: Row, rank: int, anchor: str, pin: float, bar: float, top: float) -> str:
    path = f"M{_WIDE * pin:.1f} {_PIN_LEVEL + 12}L{_WIDE * bar:.1f} {_TOP - 4}V{_y(cost_of(row) / top)}"
    leader = _stretched(f'<path class="leader" d="{path}"/>')
    return (
        f'{leader}<a class="pin" href="#{anchor}" aria-label="{_about(row)}"><title>{_about(row)}</title>'
        f'<circle cx="{pin:.2%}" cy="{_PIN_LEVEL}" r="13"/><text x="{pin:.2%}" y="{_PIN_LEVEL + 4}">{rank}</text></a>'
    )


def cost_over_time(rows: Sequence[Row]) -> str:
    """The running total, by the clock if every request has a time and else by their order."""
    priced = [row for row in rows if row.cost is not None]
    totals = list(accumulate(map(cost_of, priced)))
    if not totals or not totals[-1]:
        return ""
    is_timed = all(row.time is not None for row in priced) and priced[0].time != priced[-1].time
    places = [row.time or 0 for row in priced] if is_timed else list(range(len(priced)))
    length = (places[-1] - places[0]) or 1
    shares = [(place - places[0]) / length for place in places]
    top = _ceiling(totals[-1])

    stride = math.ceil(len(priced) / _MOST_POINTS)
    drawn = [*range(0, len(priced), stride), len(priced) - 1]
    line = f"M0 {_BOTTOM}" + "".join(f"H{_WIDE * shares[index]:.1f}V{_y(totals[index] / top)}" for index in drawn)
    body = _stretched(f'<path class="area" d="{line}V{_BOTTOM}Z"/><path class="line" d="{line}"/>')
    for index in _dearest_misses(priced):
        body += _dot(priced[index], shares[index], _y(totals[index] / top))
    ticks = _time_ticks(places[0], places[-1]) if is_timed else []
    return _chart("Running cost", body, top, _dollar_label(top), ticks)


def _dearest_misses(rows: Sequence[Row]) -> list[int]:
    prices = {index: row.miss.cost_usd or 0 for index, row in enumerate(rows) if row.miss}
    return sorted(prices, key=prices.__getitem__, reverse=True)[:_MOST_DOTS]


def tokens_by_request(rows: Sequence[Row]) -> str:
    highest = max(row.usage.prompt or 0 for row in rows)
    if not highest:
        return ""
    top = _ceiling(highest)
    shown = largest_of_each(rows, lambda row: row.cost or row.usage.prompt or 0)
    slots = max(len(shown), _FEWEST_SLOTS)
    bars = "".join(_token_bar(rows[index], slot, slots, top) for slot, index in enumerate(shown))
    return _chart("Prompt tokens of each request", bars, top, _token_label, _bar_ticks(rows, shown, slots))


def layers(row: Row) -> dict[str, int]:
    """A prompt's tokens, by the keys of LAYERS."""
    prompt = row.usage.prompt or 0
    if row.usage.read is None:
        return {"unknown": prompt}
    written = row.usage.written or 0
    return {"read": row.usage.read, "written": written, "fresh": max(prompt - row.usage.read - written, 0)}


def _token_bar(row: Row, slot: int, slots: int, top: float) -> str:
    sizes = {layer: size for layer, size in layers(row).items() if size}
    shapes = ""
    stacked = 0
    for layer, size in sizes.items():
        stacked += size
        height = size / top * (_BOTTOM - _TOP)
        shapes += (
            f'<rect class="{layer}" x="{slot / slots:.2%}" y="{_y(stacked / top)}" '
            f'width="{0.9 / slots:.2%}" height="{height:.1f}"/>'
        )
    if row.miss:
        shapes += _dot(row, (slot + 0.45) / slots, _y(stacked / top) - 7)
    title = ", ".join(f"{size:,} {LAYERS[layer]}" for layer, size in sizes.items())
    return f'<g class="bar"><title>Request {row.request}: {title}</title>{shapes}</g>'


def _dot(row: Row, share: float, y: float) -> str:
    return f'<circle class="miss" cx="{share:.2%}" cy="{y:.1f}" r="3"><title>{_about(row)}</title></circle>'


def _about(row: Row) -> str:
    words = f"Request {row.request}: {money(row.cost)}"
    if row.miss:
        words += f", of which {money(row.miss.cost_usd)} was paid again (cause: {row.miss.cause})"
    return text(words)


def _per_bar(rows: Sequence[Row]) -> int:
    return math.ceil(len(rows) / MOST_BARS)


def _bar_ticks(rows: Sequence[Row], shown: list[int], slots: int) -> list[_Tick]:
    """Requests have no common numbers across sessions, so there the labels are dates."""
    is_one_session = len({row.session for row in rows}) == 1
    ticks = []
    for slot in range(0, len(shown), math.ceil(slots / 4)):
        first = rows[slot * _per_bar(rows)]
        label = str(first.request)
        if not is_one_session and first.time is not None:
            label = time.strftime("%d %b", time.localtime(first.time))
        ticks.append(_Tick((slot + 0.45) / slots, label))
    return ticks


def _time_ticks(first: float, last: float) -> list[_Tick]:
    form = "%d %b %H:%M"
    if last - first < 600:
        form = "%H:%M:%S"
    elif last - first < 43_200:
        form = "%H:%M"
    return [_Tick(share, time.strftime(form, time.localtime(first + (last - first) * share))) for share in (0, 0.5, 1)]


def _stretched(shapes: str) -> str:
    return f'<svg viewBox="0 0 {_WIDE} {_HEIGHT}" preserveAspectRatio="none">{shapes}</svg>'


def _chart(name: str, body: str, top: float, label: Callable[[float], str], ticks: list[_Tick]) -> str:
    axes = "".join(_axes(top, label, ticks))
    svg = f'<svg width="100%" height="{_HEIGHT}" role="group" aria-label="{name}">{axes}{body}</svg>'
    return f'<div class="chart">{svg}</div>'


def _axes(top: float, label: Callable[[float], str], ticks: list[_Tick]) -> Iterator[str]:
    for share in (0, 0.25, 0.5, 0.75, 1):
        yield f'<line class="grid" x1="0" x2="100%" y1="{_y(share)}" y2="{_y(share)}"/>'
        yield f'<text x="-6" y="{_y(share) + 4}" text-anchor="end">{label(top * share)}</text>'
    for tick in ticks:
        anchor = _AT_THE_ENDS.get(tick.share, "middle")
        yield f'<text x="{tick.share:.2%}" y="{_BOTTOM + 20}" text-anchor="{anchor}">{tick.label}</text>'


def _ceiling(value: float) -> float:
    """A round number from `value` up, whose quarters are round too."""
    unit = 10.0 ** math.floor(math.log10(value))
    return next((step * unit for step in (1.2, 1.6, 2, 2.4, 3.2, 4, 6, 8) if step * unit >= value), 10 * unit)


def _dollar_label(top: float) -> Callable[[float], str]:
    decimals = 0 if top >= 40 else max(2, 1 - math.floor(math.log10(top)))
    return lambda cost: f"${cost:,.{decimals}f}"


def _token_label(tokens: float) -> str:
    if tokens >= 1e6:
        return f"{tokens / 1e6:g}M"
    if tokens >= 1e3:
        return f"{tokens / 1e3:g}k"
    return f"{tokens:g}"


def _y(share: float) -> float:
    return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)
