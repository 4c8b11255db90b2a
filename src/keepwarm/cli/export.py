"""`keepwarm export`."""

import argparse
import json
import os
import sys
from pathlib import Path

from keepwarm.config.folders import Folders
from keepwarm.config.project import sessions_of
from keepwarm.errors import ConfigError
from keepwarm.export.atif import trajectory
from keepwarm.export.markdown import markdown
from keepwarm.store import catalogue
from keepwarm.store.session import StoredSession


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("session", nargs="?", metavar="SESSION", help="a session's id or the path of its log (default: the latest)")
    add("--format", choices=["atif", "markdown"], default="markdown", help="JSON for Harbor, or a page (the default)")


def run(args: argparse.Namespace) -> int:
    session = StoredSession.read(_log(args.session))
    if args.format == "atif":
        text = json.dumps(trajectory(session), indent=2) + "\n"
    else:
        text = markdown(session.id, session.history)
    sys.stdout.buffer.write(text.encode())  # a file's encoding should not depend on the locale
    return 0


def _log(name: str | None) -> Path:
    folders = Folders.of(os.environ)
    if name is not None:
        return Path(name) if os.path.isfile(name) else catalogue.named(folders.sessions, name)
    if latest := next(sessions_of(folders, Path.cwd().resolve()), None):
        return latest
    raise ConfigError("This project has no session yet. Name one by its id, or by the path of its log.")
