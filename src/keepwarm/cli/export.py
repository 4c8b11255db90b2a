"""`keepwarm export`."""

import argparse
import json
import os
import sys
from pathlib import Path

from keepwarm.config.folders import Folders
from keepwarm.export.atif import trajectory
from keepwarm.export.markdown import markdown
from keepwarm.store import catalogue
from keepwarm.store.session import StoredSession


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("session", metavar="SESSION", help="an id from `keepwarm sessions`, or the path of a session's log")
    add("--format", choices=["atif", "markdown"], default="markdown", help="JSON for Harbor, or a page (the default)")


def run(args: argparse.Namespace) -> int:
    if os.path.isfile(args.session):
        path = Path(args.session)
    else:
        path = catalogue.named(Folders.of(os.environ).sessions, args.session)
    session = StoredSession.read(path)
    if args.format == "atif":
        text = json.dumps(trajectory(session), indent=2) + "\n"
    else:
        text = markdown(session.id, session.history)
    sys.stdout.buffer.write(text.encode())  # a file's encoding should not depend on the locale
    return 0
