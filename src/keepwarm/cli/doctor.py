"""`keepwarm doctor`."""

import argparse
import math
import os
import sys
import time
from pathlib import Path

from keepwarm.config.load import load
from keepwarm.config.settings import Settings
from keepwarm.doctor import summary
from keepwarm.doctor.case import Case
from keepwarm.doctor.files import examine_file, find

_LARGE = 32 << 20  # bytes, from which progress is shown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", nargs="?", metavar="SESSION|FILE", help="a session's id, a log or a transcript (default: the latest)")
    add("--json", action="store_true", help="print one JSON object")
    add("--check", action="store_true", help="exit 1 if a miss was avoidable")
    add_lifetime(parser)


def add_lifetime(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--lifetime", type=_seconds, metavar="SECONDS", help="how long an idle cache entry lives there")


def run(args: argparse.Namespace) -> int:
    case = Case(settings=settings())
    read(find(args.target, os.environ), case, args.lifetime)
    print(summary.as_json(case) if args.json else summary.as_text(case))
    return int(args.check and any(miss.avoidable for miss in case.misses))


def settings() -> Settings:
    return load(Path.cwd(), os.environ).settings()


def read(path: Path, case: Case, lifetime: float | None) -> None:
    """Examine a file, with progress on stderr if it is large."""
    terminal, shown, started = sys.stderr.isatty(), 0, time.monotonic()

    def progress(done: int, size: int) -> None:
        nonlocal shown
        share = min(100 * done // size, 100)
        if size >= _LARGE and share >= shown + (1 if terminal else 10):
            shown, line = share, f"Read {share}% of {size >> 20:,} MB in {time.monotonic() - started:.0f} s"
            print(line, end="\r" if terminal else "\n", file=sys.stderr, flush=True)

    examine_file(path, case, lifetime, progress)
    if shown and terminal:
        print(file=sys.stderr)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("give a number of seconds above 0")
    return float(text)
