"""`keepwarm bench`: a command for each way of checking the savings."""

import argparse
from importlib import import_module

# Each module has `add_arguments(parser)` and `run(args) -> int`, and is imported only when it is asked for.
COMMANDS = {
    "sessions": ("keepwarm.bench.sessions.command", "work out the whole bill of seven recorded sessions, offline"),
    "ablate": ("keepwarm.bench.ablate.command", "show what each design decision saves, offline"),
    "live": ("keepwarm.bench.live.command", "check the predicted cache reads against a real provider"),
    "tasks": ("keepwarm.bench.tasks.command", "find out whether folding costs your model any quality"),
    "replay": ("keepwarm.bench.replay.command", "price a stored session under another policy, lifetime or model"),
    "serve": ("keepwarm.bench.serve", "offer a simulated provider to any agent, on loopback"),
    "chart": ("keepwarm.bench.charts", "draw the results of a benchmark as SVG"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    listed = "\n".join(f"  {name:<8} {about}" for name, (_, about) in COMMANDS.items())
    parser.epilog = f"benchmarks (each has its own --help):\n{listed}"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.usage = "keepwarm bench BENCHMARK ..."
    parser.add_argument("benchmark", choices=COMMANDS, metavar="BENCHMARK", help="one of those below")
    parser.add_argument("rest", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def benchmark_parser(name: str) -> argparse.ArgumentParser:
    module, about = COMMANDS[name]
    description = f"{about[0].upper()}{about[1:]}."
    parser = argparse.ArgumentParser(prog=f"keepwarm bench {name}", description=description, allow_abbrev=False)
    import_module(module).add_arguments(parser)
    return parser


def run(args: argparse.Namespace) -> int:
    own = benchmark_parser(args.benchmark).parse_args(args.rest)
    status: int = import_module(COMMANDS[args.benchmark][0]).run(own)
    return status
