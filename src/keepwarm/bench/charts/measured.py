"""The charts of `bench live`."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import median
from typing import TYPE_CHECKING

from keepwarm.bench.charts.canvas import BLUE, GREY, ORANGE, Canvas, bars, frame, line, stack
from keepwarm.bench.live.results import Band, LiveResult, Measurement, Repeat
from keepwarm.prompt.usage import Usage

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def caption(result: LiveResult) -> str:
    run = f"{len(result.repeats)} x {result.turns} questions of the {result.workload}, replay {result.replay}"
    return f"Measured on {result.target}: {run}.\nPredicted from {result.predictor}."


def counted(result: LiveResult) -> list[Repeat]:
    """The repeats in which the provider gave every count."""
    return [repeat for repeat in result.repeats if repeat.usage().hit_rate is not None]


def draw(result: LiveResult, canvas: Canvas) -> None:
    repeats = counted(result)
    _prediction(result, canvas)
    with canvas.chart("tokens", "Cached and fresh tokens in each request of one repeat (measured)") as (axes,):
        usages = [request.usage for request in repeats[0].requests]
        stack(axes, [usage.prompt or 0 for usage in usages], [usage.read or 0 for usage in usages])
    _band(repeats, result.turns, canvas)
    if priced := [repeat for repeat in repeats if repeat.cost is not None]:
        with canvas.chart("cumulative-cost", "Cost so far (measured tokens at list prices)") as (axes,):
            for repeat in priced:
                line(axes, 0, "a repeat", list(accumulate(request.cost_usd or 0 for request in repeat.requests)))
            frame(axes, "request", "US dollars", "${x:.3f}")
            axes.set_ylim(bottom=0)


def compare(results: Sequence[LiveResult], canvas: Canvas) -> None:
    """The charts that set runs side by side."""
    names = _names(results)
    with canvas.chart("session-length", "Hit rate of a session, by its length (measured)") as (axes,):
        for index, (name, result) in enumerate(zip(names, results, strict=True)):
            lengths = range(1, result.turns + 1)
            rates = [median(repeat.usage(n).hit_rate or 0 for repeat in counted(result)) for n in lengths]
            line(axes, index, f"{name}\nends at {rates[-1]:.1%}", rates, marker="o")
        frame(axes, "questions asked", "median hit rate so far", "{x:.0%}")
        axes.set_ylim(0, 1.02)
    if len({result.replay for result in results}) > 1:
        with canvas.chart("replay-policy", "Prompt tokens, by which reasoning is sent back (measured)") as (axes,):
            tokens = [median(repeat.usage().prompt or 0 for repeat in counted(result)) for result in results]
            values = dict(zip(names, tokens, strict=True))
            bars(axes, values, [f"{size:,.0f}" for size in tokens], "median prompt tokens of a session")


def _prediction(result: LiveResult, canvas: Canvas) -> None:
    both = [request for request in result.requests if request.shortfall is not None]
    if not both:
        return
    with canvas.chart("prediction", "Predicted against reported hit rate of each request (measured)") as (axes,):
        axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, label="as predicted")
        _points(axes, [request for request in both if not request.missed], "o", BLUE, "request")
        _points(axes, [request for request in both if request.missed], "X", ORANGE, "miss")
        axes.set(xlabel="predicted hit rate", ylabel="reported hit rate", xlim=(-0.03, 1.03), ylim=(-0.05, 1.05))
        axes.set_title(f"{len(both)} requests, mean absolute error {100 * (result.error or 0):.2f} points")
        axes.xaxis.set_major_formatter("{x:.0%}")
        axes.yaxis.set_major_formatter("{x:.0%}")
        axes.grid()


def _points(axes: "Axes", requests: Sequence[Measurement], marker: str, colour: str, label: str) -> None:
    predicted = [request.predicted_rate or 0 for request in requests]
    reported = [request.usage.hit_rate or 0 for request in requests]
    if requests:
        axes.plot(predicted, reported, marker, color=colour, alpha=0.6, label=label)


def _band(repeats: Sequence[Repeat], turns: int, canvas: Canvas) -> None:
    def rate(repeat: Repeat, question: int) -> float | None:
        return Usage.total(request.usage for request in repeat.requests if request.question == question).hit_rate

    bands = {n: band for n in range(1, turns + 1) if (band := Band.of(rate(repeat, n) for repeat in repeats))}
    with canvas.chart("band", "Hit rate of each question, across repeats (measured)") as (axes,):
        low, high = [band.p10 for band in bands.values()], [band.p90 for band in bands.values()]
        axes.fill_between(list(bands), low, high, color=BLUE, alpha=0.2, linewidth=0, label="P10 to P90")
        axes.plot(list(bands), [band.median for band in bands.values()], "o-", color=BLUE, label="median")
        frame(axes, "question", "hit rate", "{x:.0%}")
        axes.set_ylim(0, 1.02)


def _names(results: Sequence[LiveResult]) -> list[str]:
    """Each run by its number, and by whatever tells it from the others."""
    traits = [_traits(result) for result in results]
    differing = [key for key in traits[0] if len({own[key] for own in traits}) > 1]
    return [", ".join([f"run {number}", *(own[key] for key in differing)]) for number, own in enumerate(traits, 1)]


def _traits(result: LiveResult) -> dict[str, str]:
    return {
        "model": result.model,
        "workload": result.workload,
        "turns": f"{result.turns} turns",
        "replay": f"replay {result.replay}",
        "pin": result.pin or "unpinned",
        "start": "warm" if result.warm else "cold",
    }
