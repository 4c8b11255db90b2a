"""`keepwarm -p`: turns with nobody to ask. The answer goes to stdout, and all else to stderr."""

import argparse
import asyncio
import re
import sys
from collections.abc import AsyncIterator
from functools import partial

import msgspec

from keepwarm.agent import events
from keepwarm.agent.agent import Agent
from keepwarm.agent.bill import count, dollars, percent
from keepwarm.agent.views import Message
from keepwarm.cli import flags, piped
from keepwarm.display import safe
from keepwarm.errors import ConfigError, nearest
from keepwarm.posix import on_signals

_DONE = 0
_FAILED = 1
_INTERRUPTED = 130
_NO_PROMPT = 'There is no prompt. Give one, as in keepwarm -p "explain this project", or pipe it in.'


def run(args: argparse.Namespace) -> int:
    _check_usage(args)
    by_line = args.input == "jsonl"
    prompt = "" if args.prompt.strip() in ("", "-") else args.prompt  # a dash stands for the piped text
    added = "" if by_line else piped.whole(needed=not prompt, say=_say)
    if not (prompt or added.strip() or by_line):
        raise ConfigError(_NO_PROMPT)

    launch = flags.launch_of(args, "headless")
    agent = launch.open()
    if launch.is_worktree:
        _say(f"Working in the worktree {launch.root}")
    elif agent.config.root != launch.root:
        _say(f"This session goes on in {agent.config.root}.")
    if args.json:
        agent.listen(_print_json)
    else:
        agent.listen(partial(_print_answer, as_value=args.output_schema is not None))
    agent.listen(partial(_report, kept=agent.session.kept))
    return asyncio.run(_until_signal(agent, _messages(agent, prompt, added, by_line)))


def _check_usage(args: argparse.Namespace) -> None:
    if flags.wants_picker(args):
        raise ConfigError("Under -p, --resume needs an id or a name. `keepwarm sessions` lists them.")
    if args.input == "jsonl" and not args.json:
        raise ConfigError("--input jsonl ends each turn in a result event. Add --json.")


async def _until_signal(agent: Agent, messages: AsyncIterator[Message]) -> int:
    work = asyncio.create_task(_turns(agent, messages))
    loop = asyncio.get_running_loop()
    on_signals(loop, work.cancel)
    if not agent.session.kept:
        on_signals(loop, work.cancel, hang_up=True)  # so that its files are removed then too
    try:
        return await work
    except asyncio.CancelledError:
        return _INTERRUPTED
    finally:
        agent.stop_listening(_print_json)  # a result is the last event; what closing has to say goes to stderr
        await agent.close()


async def _turns(agent: Agent, messages: AsyncIterator[Message]) -> int:
    ended = [await agent.send(message) async for message in messages]
    if not ended:
        raise ConfigError(_NO_PROMPT)
    return _DONE if all(turn.status == "done" for turn in ended) else _FAILED


async def _messages(agent: Agent, prompt: str, added: str, by_line: bool) -> AsyncIterator[Message]:
    """Only the argument is the user's own typing, so only it can attach a file or name a command."""
    if prompt:
        yield _typed(agent, prompt, added)
    elif added:
        yield Message("", verbatim=added)
    if by_line:
        async for text in piped.turns(_say):
            yield Message("", verbatim=text)


def _typed(agent: Agent, prompt: str, added: str) -> Message:
    _warn_of_unknown_command(agent, prompt)
    attached = agent.attachments(prompt)
    for report in attached.reports:
        _say(report)
    return attached.after(prompt, piped=f"\n\n{added}" if added.strip() else "")


def _warn_of_unknown_command(agent: Agent, prompt: str) -> None:
    named = re.match(r"/([^\s/]+)(\s|$)", prompt)
    if not named:
        return
    command = agent.command(named[1])
    if command is None or not command.prompts:
        name = named[1][:80]
        known = [other for other, one in agent.commands.items() if one.prompts]
        _say(f"There is no command /{name} under -p, so the prompt is sent as it is.{nearest(name, known)}")


def _print_json(event: events.Event) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(event) + b"\n")
    sys.stdout.flush()


def _print_answer(event: events.Event, as_value: bool) -> None:
    if not isinstance(event, events.TurnEnded) or event.status != "done":
        return
    answer = msgspec.json.encode(event.output).decode() if as_value else event.text
    if answer:
        shown = safe(answer) if sys.stdout.isatty() else answer
        sys.stdout.buffer.write(shown.encode() + b"\n")
        sys.stdout.flush()


def _report(event: events.Event, kept: bool) -> None:
    match event:
        case events.Notice() | events.BreakDeclared():
            _say(event.message)
        case events.Checked():
            _say(f"The check {'passed' if event.passed else 'failed'}, at try {event.attempt} of {event.tries}.")
            if not event.passed and event.attempt == event.tries:
                print(safe("\n".join(event.output.split("\n")[-20:])), file=sys.stderr)
        case events.Retrying():
            _say(events.retry_notice(event))
        case events.ToolEnded(outcome="refused", refused_by="unattended"):
            remedy = "--yes or a rule in permissions.allow would let it run."
            _say(f"{event.name}: Refused. {event.for_user} {remedy}")
        case events.ToolEnded(outcome="refused"):
            _say(f"{event.name}: Refused. {event.for_user}")
        case events.TurnEnded():
            _report_end(event, kept)


def _report_end(ended: events.TurnEnded, kept: bool) -> None:
    if ended.error:
        _say(ended.error)
    elif ended.status == "interrupted":
        _say(f"Interrupted. Go on with: keepwarm --resume {ended.session}" if kept else "Interrupted.")
    if ended.requests:
        usage = ended.usage
        figures = [
            f"{count(usage.prompt)} tokens in, {count(usage.output)} out",
            f"cache hit rate {percent(usage.hit_rate)}",
            dollars(ended.cost_usd, ended.on_plan, ended.charged_usd),
            ended.session if kept else "not kept",
        ]
        _say(" · ".join(figures))


def _say(message: str) -> None:
    print(f"keepwarm: {safe(message)}", file=sys.stderr)
