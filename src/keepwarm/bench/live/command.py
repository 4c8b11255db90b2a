"""`keepwarm bench live`: ask a real model the tour's questions, and compare its cache reads with the prediction."""

import argparse
import asyncio
import os
import tempfile
from pathlib import Path

import msgspec

from keepwarm.agent.bill import count, dollars, percent
from keepwarm.bench.arguments import exit_status, tell, within
from keepwarm.bench.live.experiment import DEFAULT_BUDGET, Experiment
from keepwarm.bench.live.results import LiveResult
from keepwarm.bench.predict import METHODS
from keepwarm.bench.workloads import tour
from keepwarm.config.load import load
from keepwarm.display import safe
from keepwarm.errors import ConfigError
from keepwarm.posix import on_signals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    most = len(tour.QUESTIONS)
    add("--provider", help="as for the agent; your settings apply too")
    add("--model", help="the model's name at that provider")
    add("--effort", help="reasoning effort, in the provider's own levels")
    add("--repeat", type=within(int, 1, 1000), default=3, metavar="N", help="sessions to run (default: 3)")
    add(
        "--turns",
        type=within(int, 1, most),
        default=tour.DEFAULT_TURNS,
        metavar="N",
        help=f"questions in each, such as 6, 12 or {most} (default: {tour.DEFAULT_TURNS})",
    )
    add("--replay", choices=["never", "tool", "always"], help="which replies are sent back with their reasoning")
    pinning = parser.add_mutually_exclusive_group()
    pinning.add_argument("--pin", metavar="UPSTREAM", help="the one upstream that OpenRouter may use")
    pinning.add_argument("--no-pin", dest="pin", action="store_const", const="", help="ignore the pin in your settings")
    add("--warm", action="store_true", help="let each repeat read what the earlier ones cached")
    add("--pause", type=within(float, 0, 86_400), default=0, metavar="SECONDS", help="wait between questions")
    add("--small", action="store_true", help="for a CPU: the first lines of each file, and short answers")
    add(
        "--budget",
        type=within(float, 0.0001, 100_000),
        metavar="USD",
        help=f"stop before a request that could pass this (default: {DEFAULT_BUDGET:g})",
    )
    add("--predictor", choices=METHODS, default="auto", help="how tokens are counted (default: the most exact)")
    add("--dry-run", action="store_true", help="show the likely cost, and send nothing")
    add("--out", type=Path, metavar="FILE", help="a new file for the result, written after each repeat")
    add("--json", action="store_true", help="print the result as JSON")


def run(args: argparse.Namespace) -> int:
    if args.out and args.out.exists():
        raise ConfigError(f"{args.out} exists, and may hold a run that was paid for. Give --out a new name.")
    if args.out and not (args.out.parent.is_dir() and os.access(args.out.parent, os.W_OK)):
        raise ConfigError(f"{args.out.parent} is not a folder that can be written to. Give --out another path.")
    given = {key: getattr(args, key) for key in ("provider", "model", "effort", "pin")}
    given["reasoning.replay"] = args.replay
    flags = {key: value for key, value in given.items() if value is not None}
    with tempfile.TemporaryDirectory(prefix="keepwarm-") as folder:
        experiment = Experiment(load(Path.cwd(), os.environ, flags), args, Path(folder))
        tell(experiment.forecast())
        if args.dry_run:
            return 0
        result = asyncio.run(_until_signalled(experiment))
    print(msgspec.json.encode(result).decode() if args.json else safe(_summary(result)))
    if result.stopped:
        tell(f"keepwarm: {result.stopped} Finished repeats kept: {len(result.repeats)} of {args.repeat}.")
    return exit_status(result.stopped)


async def _until_signalled(experiment: Experiment) -> LiveResult:
    running = asyncio.create_task(experiment.run())
    on_signals(asyncio.get_running_loop(), running.cancel)
    try:
        return await running
    except asyncio.CancelledError:  # before the first repeat began
        raise KeyboardInterrupt from None


def _summary(result: LiveResult) -> str:
    lines = [f"\nMeasured on {result.target}. Predicted from {result.predictor}."]
    for number, repeat in enumerate(result.repeats, 1):
        usage = repeat.usage()
        size = f"{len(repeat.requests)} requests, {count(usage.prompt)} prompt tokens"
        lines.append(f"Repeat {number}: {size}, hit rate {percent(usage.hit_rate)}, {dollars(repeat.cost)}")
    if result.spent_usd is not None:
        lines.append(f"Counted against the budget: {dollars(result.spent_usd)}")
    return "\n".join([*lines, "", *result.verdict])
