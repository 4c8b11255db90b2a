"""`keepwarm bench ablate`: its options, and what it prints."""

import argparse
import asyncio
import json
from itertools import groupby
from pathlib import Path

from keepwarm.bench import charts
from keepwarm.bench.ablate.play import WORKLOADS, Trial, ablation
from keepwarm.bench.ablate.variants import VARIANTS
from keepwarm.bench.arguments import add_simulator_arguments, tell, within
from keepwarm.bench.tables import markdown
from keepwarm.bench.workloads import editing, tour
from keepwarm.display import safe
from keepwarm.prompt.entries import Json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--provider", default="deepseek", help="whose dialect, cache and prices to use (default: deepseek)")
    add("--model", default="", help="default: that provider's")
    add_simulator_arguments(parser)
    add("--workload", action="append", choices=WORKLOADS, help="only this one; repeatable")
    add("--variant", action="append", choices=VARIANTS, metavar="NAME", help="only this and as-built; repeatable")
    _add_length(parser, "--turns", "questions in the tour", tour.DEFAULT_TURNS, len(tour.QUESTIONS))
    _add_length(parser, "--changes", "turns in the editing session", editing.DEFAULT_CHANGES, editing.MOST_CHANGES)
    add("--seed", type=int, default=0, help="of the editing session (default: 0)")
    add("--json", action="store_true", help="print the results, with every request, as JSON")
    add("--charts", type=Path, metavar="DIR", help="also draw them there, as SVG")
    parser.epilog = "variants:\n" + "\n".join(f"  {name:<16} {kind.__doc__}" for name, kind in VARIANTS.items())
    parser.formatter_class = argparse.RawDescriptionHelpFormatter


def _add_length(parser: argparse.ArgumentParser, flag: str, what: str, default: int, most: int) -> None:
    about = f"{what}, up to {most} (default: {default})"
    parser.add_argument(flag, type=within(int, 1, most), default=default, metavar="N", help=about)


def run(args: argparse.Namespace) -> int:
    trial = Trial(args.provider, args.model, args.cache, dict(args.assume), args.turns, args.changes, args.seed)
    workloads = [name for name in WORKLOADS if name in (args.workload or WORKLOADS)]
    variants = [name for name in VARIANTS if name in ("as-built", *(args.variant or VARIANTS))]
    result = asyncio.run(ablation(trial, workloads, variants, tell))
    print(json.dumps(result) if args.json else table(result))
    if args.charts:
        charts.ablation(result, args.charts)
    return 0


def table(result: Json) -> str:
    parts = [f"Simulated: a scripted model, the {result['cache']} cache, list prices of {result['model']}."]
    for workload, group in groupby(result["variants"], key=lambda row: row["workload"]):
        rows = list(group)
        heading = [workload, "requests", "prompt", "reusable", "breaks", "cost", "change"]
        parts.append(markdown(heading, [_cells(row, built=rows[0]) for row in rows]))
    return safe("\n\n".join(parts))


def _cells(row: Json, built: Json) -> list[str]:
    compared = row is not built and built["cost_usd"]
    return [
        row["name"],
        str(len(row["requests"])),
        f"{row['prompt_tokens']:,}",
        f"{row['reusable_share']:.1%}",
        str(len(row["breaks"])),
        f"${row['cost_usd']:.4f}",
        f"{row['cost_usd'] / built['cost_usd'] - 1:+z.0%}" if compared else "",
    ]
