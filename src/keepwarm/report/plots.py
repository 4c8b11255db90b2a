"""The page's plots, as inline SVG. They take their colours from the page's style."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from keepwarm.agent.bill import dollars
from keepwarm.doctor.findings import Row

_WIDTH, _HEIGHT = 960, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 944, 22, 200
_MOST_BARS = 440  # past this, a bar stands for several requests
_MOST_POINTS = 1000
LAYERS = ("read", "written", "fresh", "unknown")


def cost_over_time(rows: Sequence[Row]) -> str:
    """The running total, by the clock if every request has a time and else by their order."""
    priced = [row for row in rows if row.cost is not None]
    totals = list(accumulate(row.cost or 0 for row in priced))
    if not totals or not totals[-1]:
        return ""
    timed = all(row.time is not None for row in priced) and priced[0].time != priced[-1].time
    places = [row.time or 0 for row in priced] if timed else list(range(len(priced)))
    first, length, top = places[0], (places[-1] - places[0]) or 1, _ceiling(totals[-1])
    points = [(_x((place - first) / length), _y(total / top)) for place, total in zip(places, totals, strict=True)]
    stride = math.ceil(len(points) / _MOST_POINTS)
    line = f"M{_LEFT} {_BOTTOM}" + "".join(f"H{x}V{y}" for x, y in (*points[::stride], points[-1]))
    dots = [
        f'<circle class="miss" cx="{x}" cy="{y}" r="4"><title>{_missed(row)}</title></circle>'
        for (x, y), row in zip(points, priced, strict=True)
        if row.miss
    ]
    form = "%H:%M:%S" if length < 600 else "%H:%M" if length < 43_200 else "%d %b %H:%M"
    ticks = [(n / 4, time.strftime(form, time.localtime(first + length * n / 4))) for n in range(5)]
    decimals = 0 if top >= 40 else max(2, 2 - math.floor(math.log10(top)))
    body = f'<path class="area" d="{line}V{_BOTTOM}Z"/><path class="line" d="{line}"/>{"".join(dots[:_MOST_POINTS])}'
    return _figure("Running cost", body, top, lambda cost: f"${cost:,.{decimals}f}", ticks if timed else [])


def tokens_by_request(rows: Sequence[Row]) -> str:
    each = math.ceil(len(rows) / _MOST_BARS) or 1
    groups = [rows[start : start + each] for start in range(0, len(rows), each)]
    stacks = [[sum(column) / len(group) for column in zip(*map(layers, group), strict=True)] for group in groups]
    highest = max(map(sum, stacks), default=0)
    if not highest:
        return ""
    top, slots = _ceiling(highest), max(len(groups), 12)
    bars = (_bar(groups[n], stack, _x(n / slots), (_RIGHT - _LEFT) / slots, top) for n, stack in enumerate(stacks))
    ticks = [((n + 0.45) / slots, str(groups[n][0].request)) for n in range(0, len(groups), math.ceil(slots / 12))]
    return _figure("Prompt tokens of each request", "".join(bars), top, _short, ticks)


def layers(row: Row) -> tuple[int, int, int, int]:
    """A prompt's tokens, by LAYERS."""
    prompt, read, written = row.usage.prompt or 0, row.usage.read, row.usage.written or 0
    return (0, 0, 0, prompt) if read is None else (read, written, max(prompt - read - written, 0), 0)


def _bar(group: Sequence[Row], stack: list[float], x: float, width: float, top: float) -> str:
    name = f"Request {group[0].request}" if len(group) == 1 else f"Mean of {len(group)} requests"
    parts = [(layer, size, end) for layer, size, end in zip(LAYERS, stack, accumulate(stack), strict=True) if size]
    title = f"{name}: " + ", ".join(f"{size:,.0f} {layer}" for layer, size, _ in parts)
    shapes = [
        f'<rect class="{layer}" x="{x}" y="{_y(end / top)}" width="{width * 0.9:.1f}" '
        f'height="{size / top * (_BOTTOM - _TOP):.1f}"/>'
        for layer, size, end in parts
    ]
    if missed := next((row for row in group if row.miss), None):
        title += f". {_missed(missed)}"
        shapes.append(f'<circle class="miss" cx="{x + width * 0.45:.1f}" cy="{_y(sum(stack) / top) - 8:.1f}" r="4"/>')
    return f'<g class="bar"><title>{title}</title>{"".join(shapes)}</g>'


def _missed(row: Row) -> str:
    assert row.miss
    return (
        f"Miss ({row.miss.cause}): {row.miss.tokens:,} tokens again, {dollars(row.miss.cost_usd).replace('<', '&lt;')}"
    )


def _figure(name: str, body: str, top: float, label: Callable[[float], str], ticks: list[tuple[float, str]]) -> str:
    axes = "".join(_axes(top, label, ticks))
    svg = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{name}">{axes}{body}</svg>'
    return f'<div class="scroll">{svg}</div>'


def _axes(top: float, label: Callable[[float], str], ticks: list[tuple[float, str]]) -> Iterator[str]:
    for share in (0, 0.25, 0.5, 0.75, 1):
        yield f'<path class="grid" d="M{_LEFT} {_y(share)}H{_RIGHT}"/>'
        yield f'<text x="{_LEFT - 8}" y="{_y(share) + 4}" text-anchor="end">{label(top * share)}</text>'
    for share, text in ticks:
        anchor = "start" if share == 0 else "end" if share == 1 else "middle"
        yield f'<text x="{_x(share)}" y="{_BOTTOM + 20}" text-anchor="{anchor}">{text}</text>'


def _ceiling(value: float) -> float:
    """A round number from `value` up, whose quarters are round too."""
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1.2, 1.6, 2, 2.4, 3.2, 4, 6, 8, 10) if step * unit >= value)


def _short(tokens: float) -> str:
    return f"{tokens / 1e6:g}M" if tokens >= 1e6 else f"{tokens / 1e3:g}k" if tokens >= 1e3 else f"{tokens:g}"


def _x(share: float) -> float:
    return round(_LEFT + share * (_RIGHT - _LEFT), 1)


def _y(share: float) -> float:
    return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)
