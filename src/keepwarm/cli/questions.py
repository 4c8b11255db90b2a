"""Asking at the command line, outside a session."""

import asyncio
import sys
from contextlib import suppress
from threading import Thread

from keepwarm.display import safe
from keepwarm.errors import ConfigError
from keepwarm.tools.question import DISMISSED, Answer, Question

_LONGEST_LINE = 1 << 16  # bytes


async def ask(question: Question) -> Answer:
    """It is all said on stderr. Without a terminal, the answer is a line of stdin."""
    for text in (question.reason, question.link, question.title):
        if text:
            say(text)
    if question.field:
        typed = await _line(hidden=question.field.hidden)
        if typed is None and not sys.stdin.isatty() and question.field.may_go_unanswered:
            await asyncio.Future()
        return DISMISSED if typed is None else Answer(True, feedback=typed)

    for number, option in enumerate(question.options, 1):
        say(f"{number:>3}. {option.label} {option.detail}")
    while typed := await _line(hidden=False):
        for number, option in enumerate(question.options, 1):
            if typed.lower() in (str(number), *option.words):
                return option.answer
        say("Give one of those names, or its number.")
    return DISMISSED


def say(text: str) -> None:
    print(safe(text), file=sys.stderr, flush=True)


def piped_text() -> str:
    """All of stdin, as an editor or a shell may have saved it."""
    from keepwarm.workspace.encoding import decode

    data = sys.stdin.buffer.read(_LONGEST_LINE + 1)
    if len(data) > _LONGEST_LINE:
        raise ConfigError("The piped input is too long to be a key. Pipe in the key alone.")
    return decode(data)


async def _line(*, hidden: bool) -> str | None:
    """None at the end of the input."""
    if not sys.stdin.isatty():
        return await _piped_line()
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    session: PromptSession[str] = PromptSession(output=create_output(sys.stderr))
    try:
        return (await session.prompt_async("❯ ", is_password=hidden)).strip()
    except (EOFError, KeyboardInterrupt):
        return None


async def _piped_line() -> str | None:
    """Read by a thread that the exit does not wait for, as a pipe may stay open and silent."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as unbuffered:
            line = unbuffered.readline(_LONGEST_LINE)
        with suppress(RuntimeError):  # the answer has come another way, and the loop has ended
            loop.call_soon_threadsafe(lines.put_nowait, line)

    Thread(target=read, daemon=True).start()
    line = await lines.get()
    return line.decode(errors="replace").strip() if line else None
