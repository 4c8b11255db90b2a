"""`keepwarm`: the agent in a terminal."""

import argparse
import asyncio
import os
from pathlib import Path

from keepwarm.errors import ConfigError


def run(args: argparse.Namespace) -> int:
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        raise ConfigError('There is no terminal to work in. Use -p for one turn: keepwarm -p "explain this project".')
    from keepwarm.agent.options import Options
    from keepwarm.ui.program import Launch, Program

    options = Options("terminal", yes=args.yes, max_steps=args.max_steps)
    launch = Launch(Path.cwd().resolve(), os.environ, args.flags, options, args.resume, args.trust, args.prompt)
    asyncio.run(Program(launch).run())
    return 0
