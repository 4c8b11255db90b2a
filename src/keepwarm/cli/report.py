"""`keepwarm report`."""

import argparse
import math
import os
import re
import time
from datetime import datetime
from functools import partial
from pathlib import Path

from keepwarm.cli.doctor import add_lifetime, read, settings
from keepwarm.config.folders import Folders
from keepwarm.display import safe
from keepwarm.doctor.case import Case
from keepwarm.doctor.files import find
from keepwarm.doctor.findings import Row
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.report.page import page
from keepwarm.report.redact import redact
from keepwarm.store import catalogue

_UNITS = {"h": 3600, "d": 86_400, "w": 604_800}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "target",
        nargs="?",
        metavar="SESSION|FILE",
        help="as for doctor; with only a period, the sessions of all projects",
    )
    add("--since", type=_moment, metavar="WHEN", help="a date such as 2026-12-01, or an age such as 12h, 7d or 4w")
    add("--until", type=_moment, metavar="WHEN", help="the same; that moment is left out")
    add("-o", "--output", type=Path, default=Path("keepwarm-report.html"), metavar="FILE", help="default: %(default)s")
    add("--redact", action="store_true", help="leave out all logged text, and the names of projects and files")
    add_lifetime(parser)


def run(args: argparse.Namespace) -> int:
    rows: list[Row] = []
    bounded = args.since is not None or args.until is not None
    case = Case(rows.append, (args.since or 0, args.until or math.inf) if bounded else None, settings())
    if bounded and args.target is None:
        title = _read_sessions(case, args.since or 0)
    else:
        path = find(args.target, os.environ)
        if args.output.resolve() == path.resolve():
            raise ConfigError(f"The page would replace {path}. Choose another file with --output.")
        read(path, case, args.lifetime)
        title = "Requests" if args.redact else path.name
    if not rows:
        raise KeepwarmError("There is no answered request to report on. Widen the period, or name a session or a log.")
    html = page(title, case, redact(case, rows) if args.redact else rows)
    try:
        with open(args.output, "wb", opener=partial(os.open, mode=0o600)) as file:  # it quotes the user's prompts
            file.write(html.encode())
    except OSError as error:
        raise ConfigError(f"Cannot write {args.output}: {error.strerror}. Choose another file with --output.") from None
    print(safe(f"Wrote {args.output}"))
    return 0


def _read_sessions(case: Case, since: float) -> str:
    for path in reversed(catalogue.newest_first(Folders.of(os.environ).sessions, "*/*.jsonl")):
        try:
            if path.stat().st_mtime >= since:
                read(path, case, None)
        except KeepwarmError:
            case.note(f"Session {path.stem} cannot be read, and is left out. `keepwarm doctor {path.stem}` says why.")
    return "All sessions"


def _moment(text: str) -> float:
    if age := re.fullmatch(r"(\d{1,6})([hdw])", text):
        return time.time() - int(age[1]) * _UNITS[age[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError("give a date such as 2026-12-01, or an age such as 7d") from None
