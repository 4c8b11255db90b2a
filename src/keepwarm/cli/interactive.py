"""`keepwarm`: the agent in a terminal."""

import argparse
import asyncio
import os

from keepwarm.errors import ConfigError


def run(args: argparse.Namespace) -> int:
    if args.input == "jsonl":
        raise ConfigError("--input jsonl is for scripts. Add -p --json.")
    if args.output_schema is not None:
        raise ConfigError("--output-schema is for scripts. Add -p.")
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        raise ConfigError('There is no terminal to work in. Use -p for one turn: keepwarm -p "explain this project".')
    from keepwarm.cli import flags
    from keepwarm.ui.program import Program

    program = Program(flags.launch_of(args, "terminal"), args.prompt, pick_session=flags.wants_picker(args))
    asyncio.run(program.run())
    return 0
