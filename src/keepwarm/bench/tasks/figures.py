"""Success, cost, calls and latency, each with a 95 % interval."""

import math
from collections.abc import Iterator, Sequence
from random import Random
from statistics import fmean, quantiles

from msgspec import Struct

from keepwarm.bench.tasks.attempt import Run

POLICIES = ("thrifty", "keep")
_Z = 1.96
_RESAMPLES = 2_000


class Estimate(Struct, frozen=True):
    mean: float
    low: float | None = None  # one run gives no interval
    high: float | None = None


class Summary(Struct, frozen=True):
    tasks: str  # "short" or "long"
    policy: str
    runs: int
    folded: int  # runs with a fold
    success: Estimate
    cost_usd: Estimate | None
    calls: Estimate
    seconds: Estimate


def share(passed: int, runs: int) -> Estimate:
    """Wilson's interval, which stays honest when all runs pass or none does."""
    centre = (passed + _Z**2 / 2) / (runs + _Z**2)
    half = _Z * math.sqrt(passed * (runs - passed) / runs + _Z**2 / 4) / (runs + _Z**2)
    return Estimate(passed / runs, max(centre - half, 0), min(centre + half, 1))


def mean(values: Sequence[float]) -> Estimate:
    """With a seeded bootstrap interval."""
    if len(values) < 2:
        return Estimate(values[0])
    chance = Random(0)
    cuts = quantiles((fmean(chance.choices(values, k=len(values))) for _ in range(_RESAMPLES)), n=40)
    return Estimate(fmean(values), cuts[0], cuts[-1])


def summaries(runs: Sequence[Run]) -> Iterator[Summary]:
    for kind, long in (("short", False), ("long", True)):
        for policy in POLICIES:
            if own := [run for run in runs if (run.long, run.policy) == (long, policy)]:
                costs = [run.cost_usd for run in own if run.cost_usd is not None]
                yield Summary(
                    kind,
                    policy,
                    len(own),
                    sum(run.folds > 0 for run in own),
                    share(sum(run.passed for run in own), len(own)),
                    mean(costs) if len(costs) == len(own) else None,
                    mean([run.calls for run in own]),
                    mean([run.seconds for run in own]),
                )


def verdict(runs: Sequence[Run]) -> str:
    """An exact sign test on the pairs in which `thrifty` folded. The other pairs cannot tell the policies apart."""
    kept = {(run.task, run.repeat): run.passed for run in runs if run.policy == "keep"}
    folded = (run for run in runs if run.policy == "thrifty" and run.folds and (run.task, run.repeat) in kept)
    pairs = [(run.passed, kept[run.task, run.repeat]) for run in folded]
    if not pairs:
        return "No finished pair of runs had a fold, so this says nothing about folding."
    won, lost = pairs.count((True, False)), pairs.count((False, True))
    p = min(2 * sum(math.comb(won + lost, n) for n in range(min(won, lost) + 1)) / 2 ** (won + lost), 1)
    counts = f"Pairs with a fold: {len(pairs)}. Only thrifty passed in {won}, and only keep in {lost} (p = {p:.2f})."
    if p >= 0.05:
        return f"{counts}\nThat shows no difference, and rules out none that is small; --repeat adds pairs."
    return f"{counts}\nFolding {'cost' if lost > won else 'helped'} this model's success."


def table(rows: Sequence[Summary]) -> str:
    def shown(estimate: Estimate | None, form: str) -> tuple[str, str]:
        if estimate is None:
            return "unknown", ""
        spread = "" if estimate.low is None else f"{estimate.low:{form}}-{estimate.high:{form}}"
        return f"{estimate.mean:{form}}", spread

    columns = "{:<14}{:>5}{:>7}{:>10}{:>16}{:>13}{:>14}"
    lines = [columns.format("", "runs", "folded", "success", "$ a run", "calls", "seconds")]
    for row in rows:
        cells = (
            shown(row.success, ".0%"),
            shown(row.cost_usd, ".4f"),
            shown(row.calls, ".1f"),
            shown(row.seconds, ".1f"),
        )
        lines.append(columns.format(f"{row.tasks} {row.policy}", row.runs, row.folded, *(cell[0] for cell in cells)))
        lines.append(columns.format("  95% interval", "", "", *(cell[1] for cell in cells)))
    return "\n".join(lines)
