"""Success, the cost of a run and of a solved task, calls and latency, each with a 95 % interval."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from random import Random
from statistics import fmean, quantiles

from msgspec import Struct

from keepwarm.bench.tables import markdown
from keepwarm.bench.tasks.attempt import ARMS, Run

_Z = 1.96
_RESAMPLES = 2_000


class Estimate(Struct, frozen=True):
    mean: float
    low: float | None = None  # one run gives no interval
    high: float | None = None


class Summary(Struct, frozen=True):
    tasks: str  # "short" or "long"
    policy: str  # the arm
    runs: int
    folded: int  # runs with a fold
    success: Estimate
    cost_usd: Estimate | None
    solved_cost_usd: Estimate | None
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


def cost_of_a_solved_task(runs: Sequence[Run]) -> Estimate | None:
    """All that the runs cost, failed ones included, over the number that passed. None if that has no value."""
    if any(run.cost_usd is None for run in runs) or not any(run.passed for run in runs):
        return None
    chance = Random(0)
    resampled = sorted(_spent_on_each_pass(chance.choices(runs, k=len(runs))) for _ in range(_RESAMPLES))
    tail = _RESAMPLES // 40
    low, high = resampled[tail], resampled[-tail - 1]
    if len(runs) < 2 or math.isinf(high):  # with so few passes, there might as well have been none
        return Estimate(_spent_on_each_pass(runs))
    return Estimate(_spent_on_each_pass(runs), low, high)


def _spent_on_each_pass(runs: Sequence[Run]) -> float:
    passed = sum(run.passed for run in runs)
    return sum(run.cost_usd or 0 for run in runs) / passed if passed else math.inf


def summaries(runs: Sequence[Run]) -> Iterator[Summary]:
    for kind, arm in product(("short", "long"), ARMS):
        own = [run for run in runs if run.long == (kind == "long") and run.policy == arm]
        if not own:
            continue
        costs = [run.cost_usd for run in own if run.cost_usd is not None]
        yield Summary(
            tasks=kind,
            policy=arm,
            runs=len(own),
            folded=sum(run.folds > 0 for run in own),
            success=share(sum(run.passed for run in own), len(own)),
            cost_usd=mean(costs) if len(costs) == len(own) else None,
            solved_cost_usd=cost_of_a_solved_task(own),
            calls=mean([run.calls for run in own]),
            seconds=mean([run.seconds for run in own]),
        )


def verdict(runs: Sequence[Run]) -> str:
    """An exact sign test on the pairs in which `thrifty` folded. The other pairs cannot tell the policies apart."""
    kept = {(run.task, run.repeat): run.passed for run in runs if run.policy == "keep"}
    folded = [run for run in runs if run.policy == "thrifty" and run.folds and (run.task, run.repeat) in kept]
    if not folded:
        return "No finished pair of runs had a fold, so this says nothing about folding."
    differing = [run for run in folded if run.passed != kept[run.task, run.repeat]]
    won = sum(run.passed for run in differing)
    lost = len(differing) - won
    p = _sign_test(won, lost)
    counts = f"Pairs with a fold: {len(folded)}. Only thrifty passed in {won}, and only keep in {lost} (p = {p:.2f})."
    if p >= 0.05:
        return f"{counts}\nThat shows no difference, and rules out none that is small; --repeat adds pairs."
    return f"{counts}\nFolding {'cost' if lost > won else 'helped'} this model's success."


def _sign_test(won: int, lost: int) -> float:
    """The chance that a fair coin gives a split at least this uneven."""
    pairs = won + lost
    as_uneven = sum(math.comb(pairs, fewer) for fewer in range(min(won, lost) + 1))
    return min(2 * as_uneven / (1 << pairs), 1)


def table(rows: Sequence[Summary]) -> str:
    lines = []
    for row in rows:
        no_cost = "unknown" if row.cost_usd is None else "none solved"
        cells = [
            _cell(row.success, ".0%"),
            _cell(row.cost_usd, ".4f"),
            _cell(row.solved_cost_usd, ".4f", no_cost),
            _cell(row.calls, ".1f"),
            _cell(row.seconds, ".1f"),
        ]
        lines.append([f"{row.tasks} {row.policy}", str(row.runs), str(row.folded), *(cell.value for cell in cells)])
        lines.append(["  95% interval", "", "", *(cell.interval for cell in cells)])
    return markdown(["", "runs", "folded", "success", "$ a run", "$ a solved task", "calls", "seconds"], lines)


class _Cell(Struct, frozen=True):
    value: str
    interval: str = ""


def _cell(estimate: Estimate | None, form: str, missing: str = "unknown") -> _Cell:
    if estimate is None:
        return _Cell(missing)
    interval = "" if estimate.low is None else f"{estimate.low:{form}}-{estimate.high:{form}}"
    return _Cell(f"{estimate.mean:{form}}", interval)
