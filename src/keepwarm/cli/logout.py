"""`keepwarm logout`: forget a stored key or sign-in."""

import argparse
import asyncio
import os

from keepwarm.agent import login
from keepwarm.config.credentials import store_in
from keepwarm.config.folders import Folders
from keepwarm.display import safe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("provider", nargs="?", default="", help="needed if more than one is stored")


def run(args: argparse.Namespace) -> int:
    store = store_in(Folders.of(os.environ))
    outcome = asyncio.run(login.log_out(store, args.provider))
    print(safe(outcome))
    return 0
