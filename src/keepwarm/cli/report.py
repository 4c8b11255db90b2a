"""`keepwarm report`."""

import argparse
import os
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from keepwarm.cli import doctor
from keepwarm.display import safe
from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.findings import Row
from keepwarm.doctor.redact import redact
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.report.content import PageContent
from keepwarm.report.page import page


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", nargs="?", metavar="SESSION|FILE", help="as for doctor; with only a period, all Keepwarm's sessions")
    doctor.add_selection(parser)
    add("-o", "--output", type=Path, default=Path("keepwarm-report.html"), metavar="FILE", help="default: %(default)s")
    doctor.add_redact(parser)
    doctor.add_lifetime(parser)


def run(args: argparse.Namespace) -> int:
    rows: list[Row] = []

    def keep(row: Row) -> None:
        rows.append(replace(row, results=()))  # they hold the calls' whole arguments

    diagnosis = Diagnosis(keep, doctor.period(args), doctor.settings(), many=args.all)
    path = doctor.read(args, diagnosis)
    if path and args.output.resolve() == path.resolve():
        raise ConfigError(f"The page would replace {path}. Choose another file with --output.")
    if not rows:
        left_out = "".join(f" {each.name} {each.why}." for each in diagnosis.left_out[:3])
        raise KeepwarmError(
            f"There is no answered request to report on.{left_out} Widen the period, or name a session or a log."
        )
    if args.redact:
        redact(diagnosis, rows)
    html = page(PageContent.of(_title(args, path), diagnosis, rows, args.redact))
    try:
        with open(args.output, "wb", opener=partial(os.open, mode=0o600)) as file:  # it quotes the user's prompts
            file.write(html.encode())
    except OSError as error:
        raise ConfigError(f"Cannot write {args.output}: {error.strerror}. Choose another file with --output.") from None
    print(safe(f"Wrote {args.output}"))
    return 0


def _title(args: argparse.Namespace, path: Path | None) -> str:
    if path is None:
        return "All agents" if args.all else "All sessions"
    return "Requests" if args.redact else path.name
