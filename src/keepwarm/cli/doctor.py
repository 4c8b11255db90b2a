"""`keepwarm doctor`, and the reading of sessions that `keepwarm report` shares with it."""

import argparse
import gc
import math
import os
import re
import sys
import time
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from keepwarm.config.folders import Folders
from keepwarm.config.load import load
from keepwarm.config.settings import Settings
from keepwarm.doctor import everything, summary
from keepwarm.doctor.diagnosis import Diagnosis, Period
from keepwarm.doctor.files import FileExaminer, find
from keepwarm.doctor.redact import redact
from keepwarm.errors import ConfigError

_LARGE = 32 << 20  # bytes, from which progress is shown where stderr is no terminal
_OBJECTS_A_COLLECTION = 100_000  # reading makes millions, and the search for cycles took a tenth of its time
_BAR = 30  # characters
_UNITS = {"h": 3600, "d": 86_400, "w": 604_800}
NOTHING_FOUND = (
    "No session of Keepwarm, Claude Code, Codex, pi, Gemini CLI or OpenCode was found in the usual folders. "
    "Widen the period, or name a file."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", nargs="?", metavar="SESSION|FILE", help="a session's id, a log or a transcript (default: the latest)")
    add_selection(parser)
    add("--json", action="store_true", help="print one JSON object")
    add("--check", action="store_true", help="exit 1 if a miss was avoidable")
    add_redact(parser)
    add_lifetime(parser)


def add_redact(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--redact", action="store_true", help="leave out all logged text, and the names of projects and files"
    )


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--all", action="store_true", help="every agent's sessions, from their usual folders")
    add("--since", type=_moment, metavar="WHEN", help="a date such as 2026-12-01, or an age such as 12h, 7d or 4w")
    add("--until", type=_moment, metavar="WHEN", help="the same; that moment is left out")


def add_lifetime(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--lifetime", type=_seconds, metavar="SECONDS", help="how long an idle cache entry lives there")


def run(args: argparse.Namespace) -> int:
    diagnosis = Diagnosis(period=period(args), settings=settings(), many=args.all)
    read(args, diagnosis)
    if args.redact:
        redact(diagnosis)
    if args.json:
        print(summary.as_json(diagnosis))
    elif args.all and not diagnosis.sessions:
        print("\n".join([NOTHING_FOUND, *summary.files_with_gaps(diagnosis)]))
    else:
        print(summary.as_text(diagnosis))
    return 1 if args.check and any(miss.avoidable for miss in diagnosis.misses) else 0


def settings() -> Settings:
    return load(Path.cwd(), os.environ).settings()


def period(args: argparse.Namespace) -> Period | None:
    if args.since is None and args.until is None:
        return None
    if args.since is not None and args.until is not None and args.since >= args.until:
        raise ConfigError("--since is not before --until, so the period is empty. An age counts back from now.")
    return Period(args.since or 0, math.inf if args.until is None else args.until)


def read(args: argparse.Namespace, diagnosis: Diagnosis) -> Path | None:
    """Examine what the arguments select, with progress on stderr. Returns the file, if that is just one."""
    if args.all and args.target is not None:
        raise ConfigError(f"--all reads every session, so it takes no name. Leave out --all or {args.target}.")
    if args.all:
        _read_many(everything.every_agents_sessions(os.environ), args, diagnosis)
        return None
    if args.target is None and period(args):
        _read_many(everything.own_sessions(os.environ), args, diagnosis)
        return None
    path = find(args.target, os.environ)
    with _ProgressBar(path.stat().st_size if path.is_file() else 0) as bar:
        FileExaminer(diagnosis, args.lifetime, bar.advance).examine(path)
    return path


def _read_many(paths: Iterable[Path], args: argparse.Namespace, diagnosis: Diagnosis) -> None:
    files = everything.changed_since(paths, args.since or 0)
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    with _ProgressBar(sum(file.size for file in files), always=True) as bar:
        examiner = FileExaminer(diagnosis, args.lifetime, bar.advance)
        everything.examine_each(files, examiner, diagnosis, Folders.of(os.environ).sessions)


class _ProgressBar:
    """A bar on a terminal, and elsewhere a line for each tenth. Unless `always`, only a large file gets either."""

    def __init__(self, size: int, always: bool = False) -> None:
        self._size = size
        self._is_terminal = sys.stderr.isatty()
        self._is_shown = size >= _LARGE or (always and self._is_terminal and size > 0)
        self._done = 0
        self._percent = 0  # as last shown
        self._started = time.monotonic()

    def __enter__(self) -> "_ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        if self._percent and self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def advance(self, count: int) -> None:
        self._done += count
        if not self._is_shown:
            return
        step = 1 if self._is_terminal else 10
        percent = min(100 * self._done // self._size, 100) // step * step
        if percent == self._percent:
            return
        self._percent = percent
        line = f"Read {percent}% of {math.ceil(self._size / 2**20):,} MB in {time.monotonic() - self._started:.0f} s"
        if self._is_terminal:
            bar = "#" * (percent * _BAR // 100)
            print(f"\r[{bar:<{_BAR}}] {line}", end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr, flush=True)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("give a number of seconds above 0")
    return float(text)


def _moment(text: str) -> float:
    if age := re.fullmatch(r"(\d{1,6})([hdw])", text):
        return time.time() - int(age[1]) * _UNITS[age[2]]
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError("give a date such as 2026-12-01, or an age such as 7d") from None
