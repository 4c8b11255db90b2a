"""`keepwarm sessions`."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from keepwarm.agent.bill import Bill, dollars
from keepwarm.config.folders import Folders
from keepwarm.config.project import sessions_of
from keepwarm.display import safe
from keepwarm.store import catalogue
from keepwarm.store.log import StoreError
from keepwarm.store.session import StoredSession


class _Summary(Struct, frozen=True, kw_only=True):
    """One session, with the fields that --json prints."""

    id: str
    project: str
    updated: float
    model: str
    turns: int
    cost_usd: float | None
    title: str  # its first message
    name: str  # from /rename
    on_plan: bool  # the cost is what the API would have charged
    charged_usd: float | None  # the part of the cost that no plan paid

    @classmethod
    def of(cls, session: StoredSession) -> "_Summary":
        bill = Bill.of(session.exchanges)
        return cls(
            id=session.id,
            project=session.header.root,
            updated=session.path.stat().st_mtime,
            model=session.history.setup.model,
            turns=len(session.history.turns),
            cost_usd=bill.cost,
            title=session.title,
            name=session.name,
            on_plan=bill.on_plan,
            charged_usd=bill.charged,
        )

    def line(self, with_project: bool) -> str:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(self.updated))
        length = "1 turn " if self.turns == 1 else f"{self.turns} turns"
        columns = [self.id, when, length.rjust(9), dollars(self.cost_usd, self.on_plan, self.charged_usd).rjust(12)]
        if with_project:
            columns.append(self.project)
        return "  ".join([*columns, self.name or self.title[:60]])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="of every project, not only this one")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def run(args: argparse.Namespace) -> int:
    folders = Folders.of(os.environ)
    root = Path.cwd().resolve()
    if args.all:
        paths = catalogue.newest_first(folders.sessions, "*/*.jsonl")
    else:
        paths = list(sessions_of(folders, root))
    if not paths:
        print(
            "No sessions yet." if args.all else "No sessions in this project. --all lists the others.", file=sys.stderr
        )
    for path in paths:
        try:
            session = StoredSession.read(path)
        except StoreError as error:
            print(f"keepwarm: {safe(str(error))}", file=sys.stderr)
            continue
        summary = _Summary.of(session)
        with_project = args.all or root in Path(summary.project).parents
        print(json.dumps(asdict(summary)) if args.json else safe(summary.line(with_project)))
    return 0
