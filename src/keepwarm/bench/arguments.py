"""What the benchmarks' commands share: options, and progress on stderr."""

import argparse
import sys
from collections.abc import Callable
from contextlib import suppress

from keepwarm.display import safe

INTERRUPTED = "Interrupted."  # in the `stopped` of a result


def exit_status(stopped: str | None) -> int:
    """Of a run that may have stopped early, for the reason given."""
    if stopped == INTERRUPTED:
        return 130
    return 1 if stopped else 0


def tell(line: str) -> None:
    print(safe(line), file=sys.stderr)


def within(kind: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    """An argparse type for a number in a range."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            if least <= kind(text) <= most:
                return kind(text)
        wanted = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"give {wanted} from {least:g} to {most:g}")

    return parse


def add_simulator_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cache", metavar="NAME", help="the simulator (default: the provider's; `bench serve --list` names them)")
    add("--assume", action="append", default=[], type=_pair, metavar="KEY=VALUE", help="change one of its assumptions")


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("give KEY=VALUE, as in lifetime=600")
    return key, value
