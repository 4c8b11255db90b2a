"""`keepwarm sessions`."""

import argparse
import json
import os
import sys
import time
from pathlib import Path

from keepwarm.agent.bill import Bill, dollars
from keepwarm.config.folders import Folders, project_key
from keepwarm.display import safe
from keepwarm.store import catalogue
from keepwarm.store.log import StoreError
from keepwarm.store.session import Session


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="of every project, not only this one")
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def run(args: argparse.Namespace) -> int:
    project = "*" if args.all else project_key(Path.cwd().resolve())
    paths = catalogue.newest_first(Folders.of(os.environ).sessions, f"{project}/*.jsonl")
    if not paths:
        print(
            "No sessions yet." if args.all else "No sessions in this project. --all lists the others.", file=sys.stderr
        )
    for path in paths:
        try:
            session = Session.read(path)
        except StoreError as error:
            print(f"keepwarm: {safe(str(error))}", file=sys.stderr)
            continue
        updated, cost, root = path.stat().st_mtime, Bill.of(session.exchanges).cost, session.header.root
        turns = len(session.history.turns)
        if args.json:
            row = {"id": session.id, "project": root, "updated": updated, "model": session.history.setup.model}
            print(json.dumps(row | {"turns": turns, "cost_usd": cost, "title": session.title}))
        else:
            when, where = time.strftime("%Y-%m-%d %H:%M", time.localtime(updated)), f"{root}  " * args.all
            length = "1 turn " if turns == 1 else f"{turns} turns"
            print(safe(f"{session.id}  {when}  {length:>9}  {dollars(cost):>12}  {where}{session.title[:60]}"))
    return 0
