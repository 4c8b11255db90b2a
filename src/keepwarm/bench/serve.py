"""`keepwarm bench serve`: a simulated provider that any agent can be pointed at."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cache", default="natural", metavar="NAME", help="the simulator (default: the natural one for each dialect)")
    add("--assume", action="append", default=[], metavar="KEY=VALUE", help="change one of its assumptions; repeatable")
    add("--list", action="store_true", help="print the simulators and their assumptions, then exit")
    add("--port", type=int, default=0, help="on 127.0.0.1 (default: any free one)")
    add("--window", type=int, metavar="TOKENS", help="refuse longer prompts")
    add("--bind-signatures", action="store_true", help="refuse reasoning whose prefix has changed")
    add("--script", type=Path, metavar="FILE", help='a JSON list of replies to play (default: always "Done.")')
    add("--log", type=Path, metavar="FILE", help="append each request and its usage, as JSON Lines")


def run(args: argparse.Namespace) -> int:
    """Serve until interrupted, then print the totals."""
    from keepwarm.bench import endpoint  # not needed to build the command line

    if args.list:
        endpoint.print_simulators()
    else:
        endpoint.serve(args)
    return 0
