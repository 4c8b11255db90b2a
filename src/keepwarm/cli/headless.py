"""`keepwarm -p`: one turn. The answer goes to stdout, and all else to stderr."""

import argparse
import asyncio
import os
import stat
import sys
from pathlib import Path

import msgspec

from keepwarm.agent import events
from keepwarm.agent.agent import Agent
from keepwarm.agent.bill import count, dollars, percent
from keepwarm.agent.options import Options
from keepwarm.assembly import open_agent
from keepwarm.display import safe
from keepwarm.errors import ConfigError, ToolError
from keepwarm.posix import has_input, on_signals
from keepwarm.workspace import text

_STATUS = {"done": 0, "failed": 1, "interrupted": 130}
_WAIT_FOR_PIPE = 3  # seconds, before saying so


def run(args: argparse.Namespace) -> int:
    prompt = "\n\n".join(filter(str.strip, (args.prompt, _piped(needed=not args.prompt))))
    if not prompt:
        raise ConfigError('There is no prompt. Give one, as in keepwarm -p "explain this project", or pipe it in.')
    options = Options("headless", yes=args.yes, max_steps=args.max_steps)
    agent = open_agent(Path.cwd(), os.environ, args.flags, options, resume=args.resume, trust=args.trust)
    agent.listen(_print_json if args.json else _print_answer)
    agent.listen(_report)
    return asyncio.run(_turn(agent, prompt))


async def _turn(agent: Agent, prompt: str) -> int:
    turn = asyncio.create_task(agent.turn(prompt))
    on_signals(asyncio.get_running_loop(), turn.cancel)
    try:
        return _STATUS[(await turn).status]
    except asyncio.CancelledError:
        return _STATUS["interrupted"]
    finally:
        await agent.close()


def _piped(needed: bool) -> str:
    if sys.stdin is None or sys.stdin.isatty():
        return ""
    if not needed and not has_input(sys.stdin.fileno(), _WAIT_FOR_PIPE):
        if stat.S_ISSOCK(os.fstat(sys.stdin.fileno()).st_mode):
            return ""  # no shell makes one: a parent program has left it open
        _say("Waiting for piped input. If there is none, add </dev/null.")
    data = sys.stdin.buffer.read(text.MAX_BYTES + 1)
    if len(data) > text.MAX_BYTES:
        raise ConfigError(
            f"The piped input is over {text.MAX_BYTES >> 20} MB. Save it, and name the file in the prompt."
        )
    try:
        return text.parse(data, "The piped input").text
    except ToolError as error:
        raise ConfigError(str(error)) from None


def _print_json(event: events.Event) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")
    sys.stdout.flush()


def _print_answer(event: events.Event) -> None:
    if isinstance(event, events.TurnEnded) and event.text and event.status == "done":
        sys.stdout.buffer.write((safe(event.text) if sys.stdout.isatty() else event.text).encode() + b"\n")
        sys.stdout.flush()


def _report(event: events.Event) -> None:
    match event:
        case events.Notice() | events.BreakDeclared():
            _say(event.message)
        case events.Retrying():
            _say(f"{event.message} Retrying in {event.wait:g} s (retry {event.attempt}).")
        case events.ToolEnded(outcome="refused"):
            remedy = (
                " --yes or a rule in permissions.allow would let it run." if event.refused_by == "unattended" else ""
            )
            _say(f"{event.name}: Refused. {event.for_user}{remedy}")
        case events.TurnEnded():
            if event.status != "done":
                _say(event.error or f"Interrupted. Go on with: keepwarm --resume {event.session}")
            if event.requests:
                usage = event.usage
                tokens = f"{count(usage.prompt)} tokens in, {count(usage.output)} out"
                _say(
                    f"{tokens} · cache hit rate {percent(usage.hit_rate)} · {dollars(event.cost_usd)} · {event.session}"
                )


def _say(message: str) -> None:
    print(f"keepwarm: {safe(message)}", file=sys.stderr)
