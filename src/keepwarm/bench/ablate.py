"""`keepwarm bench ablate`: what each design decision saves, on simulated caches."""

import argparse
import asyncio
import json
import sys
from importlib import import_module
from pathlib import Path

from keepwarm.bench.ablate_run import WORKLOADS, Trial, ablation
from keepwarm.bench.arguments import add_simulator_arguments, within
from keepwarm.bench.variants import VARIANTS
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
    for flag, what, default, most in (
        ("--turns", "questions in the tour", tour.DEFAULT_TURNS, len(tour.QUESTIONS)),
        ("--changes", "turns in the editing session", editing.DEFAULT_CHANGES, editing.MOST_CHANGES),
    ):
        about = f"{what}, up to {most} (default: {default})"
        add(flag, type=within(int, 1, most), default=default, metavar="N", help=about)
    add("--seed", type=int, default=0, help="of the editing session (default: 0)")
    add("--json", action="store_true", help="print the results, with every request, as JSON")
    add("--charts", type=Path, metavar="DIR", help="also draw them there, as SVG")
    parser.epilog = "variants:\n" + "\n".join(f"  {name:<16} {kind.__doc__}" for name, kind in VARIANTS.items())
    parser.formatter_class = argparse.RawDescriptionHelpFormatter


def run(args: argparse.Namespace) -> int:
    trial = Trial(args.provider, args.model, args.cache, dict(args.assume), args.turns, args.changes, args.seed)
    workloads = [name for name in WORKLOADS if name in (args.workload or WORKLOADS)]
    variants = [name for name in VARIANTS if name in ("as-built", *(args.variant or VARIANTS))]
    result = asyncio.run(ablation(trial, workloads, variants, lambda line: print(line, file=sys.stderr)))
    print(json.dumps(result) if args.json else table(result))
    if args.charts:
        import_module("keepwarm.bench.charts").ablation(result, args.charts)  # a higher layer, and an extra
    return 0


def table(result: Json) -> str:
    """Markdown that also reads well in a terminal."""
    lines = [safe(f"Simulated: a scripted model, the {result['cache']} cache, list prices of {result['model']}.")]
    built = 0.0
    for row in result["variants"]:
        cost, change = row["cost_usd"], ""
        if row["name"] == "as-built":
            built = cost
            lines += [
                "",
                f"| {row['workload']:<15} | requests |     prompt | reusable | breaks |    cost | change |",
                "|-----------------|---------:|-----------:|---------:|-------:|--------:|-------:|",
            ]
        elif built:
            change = f"{cost / built - 1:+.0%}"
        lines.append(
            f"| {row['name']:<15} | {len(row['requests']):>8} | {row['prompt_tokens']:>10,} "
            f"| {row['reusable_share']:>8.1%} | {len(row['breaks']):>6} | {f'${cost:.4f}':>7} | {change:>6} |"
        )
    return "\n".join(lines)
