"""`keepwarm acp`: an editor starts this, and talks to it over stdin and stdout."""

import argparse
import asyncio
import os
import signal
import stat
from importlib.util import find_spec

from keepwarm.agent.options import Options
from keepwarm.agent.questions import CALLS_AND_PLANS
from keepwarm.errors import ConfigError

_SETTINGS = "provider", "model", "effort"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for key in _SETTINGS:
        parser.add_argument(f"--{key}", help="as for keepwarm itself")
    parser.add_argument("--trust", action="store_true", help="trust every project that the editor opens")


def run(args: argparse.Namespace) -> int:
    if find_spec("acp") is None:
        raise ConfigError('Editor support is not installed. Run pip install ".[acp]" in Keepwarm\'s source folder.')
    if not (_is_pipe(0) and _is_pipe(1)):
        raise ConfigError(
            "This command is for an editor to start, with pipes for stdin and stdout. See docs/editors.md."
        )
    from keepwarm.acp.server import EditorServer

    flags = {key: getattr(args, key) for key in _SETTINGS if getattr(args, key)}
    options = Options("editor", answers=CALLS_AND_PLANS | {"inquiry"})
    asyncio.run(EditorServer(os.environ, flags, options, args.trust).serve())
    # An editor that has closed the input soon sends this too, and would take a death by it for a crash.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return 0


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
