"""The charts of `bench ablate`."""

from collections.abc import Iterator
from itertools import accumulate
from statistics import median
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from keepwarm.agent.bill import dollars
from keepwarm.bench.charts.canvas import Canvas, bars, frame, line, stack
from keepwarm.display import safe

if TYPE_CHECKING:
    from matplotlib.axes import Axes

OURS, REPLAY = "as-built", "replay-"


class RequestFigures(Struct, frozen=True):
    prompt: int
    read: int
    cost_usd: float


class VariantFigures(Struct, frozen=True):
    name: str
    workload: str
    prompt_tokens: int
    reusable_share: float
    cost_usd: float
    requests: list[RequestFigures]


class Ablation(Struct, frozen=True):
    variants: Annotated[list[VariantFigures], Meta(min_length=1)]
    model: str = "the model"
    cache: str = "provider's"

    @property
    def caption(self) -> str:
        return f"Simulated: a scripted model, the {self.cache} cache, list prices of {self.model}."


def draw(result: Ablation, canvas: Canvas) -> None:
    replays = [row for row in result.variants if row.name.startswith(REPLAY)]
    designs = [row for row in result.variants if row not in replays]
    _shares_and_costs(result.variants, canvas)
    _replay_policies(replays, canvas)
    _cumulative_cost(designs, canvas)
    _tokens(result.variants, canvas)


def _shares_and_costs(variants: list[VariantFigures], canvas: Canvas) -> None:
    for axes, rows in _panels(canvas, "reusable-share", "Reusable share of the prompt, by variant", variants):
        shares = {row.name: row.reusable_share for row in rows}
        bars(axes, shares, [f"{share:.1%}" for share in shares.values()], "share of all prompt tokens", OURS)
    for axes, rows in _panels(canvas, "cost", "Cost of a session, by variant", variants):
        costs = {row.name: row.cost_usd for row in rows}
        bars(axes, costs, [_against_ours(name, costs) for name in costs], f"US dollars, and change from {OURS}", OURS)


def _replay_policies(replays: list[VariantFigures], canvas: Canvas) -> None:
    for axes, rows in _panels(canvas, "replay-policy", "Prompt tokens, by which reasoning is sent back", replays):
        tokens = {row.name.removeprefix(REPLAY): row.prompt_tokens for row in rows}
        labels = [f"{row.prompt_tokens:,}\n{dollars(row.cost_usd)}" for row in rows]
        bars(axes, tokens, labels, "prompt tokens and cost of a session")


def _cumulative_cost(designs: list[VariantFigures], canvas: Canvas) -> None:
    order = list(dict.fromkeys(row.name for row in designs))
    for axes, rows in _panels(canvas, "cumulative-cost", "Cost so far, by variant", designs):
        for row in rows:
            line(axes, order.index(row.name), row.name, list(accumulate(r.cost_usd for r in row.requests)))
        # One ruinous variant would flatten all the others.
        totals = [row.cost_usd for row in rows]
        top = max(cost for cost in totals if cost <= 3 * median(totals))
        unit = "US dollars (dearer lines leave the top)" if top < max(totals) else "US dollars"
        frame(axes, "request", unit, "${x:.2f}")
        axes.set_ylim(0, top * 1.1 or None)


def _tokens(variants: list[VariantFigures], canvas: Canvas) -> None:
    for name in (OURS, "small-window"):
        title = f"Cached and fresh tokens in each request, {name}"
        named = [variant for variant in variants if variant.name == name]
        for axes, rows in _panels(canvas, f"tokens-{name}", title, named):
            requests = rows[0].requests
            stack(axes, [request.prompt for request in requests], [request.read for request in requests])


def _panels(
    canvas: Canvas, name: str, title: str, variants: list[VariantFigures]
) -> Iterator[tuple["Axes", list[VariantFigures]]]:
    """A panel for each workload, and no chart if there is nothing to show."""
    if workloads := list(dict.fromkeys(row.workload for row in variants)):
        with canvas.chart(name, f"{title} (simulated)", len(workloads)) as panels:
            for axes, workload in zip(panels, workloads, strict=True):
                axes.set_title(safe(workload))
                yield axes, [row for row in variants if row.workload == workload]


def _against_ours(name: str, costs: dict[str, float]) -> str:
    if name == OURS or not costs.get(OURS):
        return dollars(costs[name])
    return f"{dollars(costs[name])} ({costs[name] / costs[OURS] - 1:+z.0%})"
