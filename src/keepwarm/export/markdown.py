"""A conversation as Markdown."""

import re
from collections.abc import Iterator

from keepwarm.agent.views import HistoryView
from keepwarm.display import safe
from keepwarm.prompt.entries import Reply, Result, User


def markdown(session_id: str, history: HistoryView) -> str:
    """It is safe to print: control characters are spelled out."""
    return safe("\n\n".join([f"# Session {session_id}", *_sections(history)])) + "\n"


def _sections(history: HistoryView) -> Iterator[str]:
    for change in history.branch:
        if isinstance(change, User) and change.automatic:
            yield f"## Sent automatically\n\n{_fenced(change.text)}"
        elif isinstance(change, User):
            yield f"## You\n\n{change.text}"
        elif isinstance(change, Reply) and change.text:
            yield f"## Keepwarm\n\n{change.text}"
        elif isinstance(change, Result):
            call = history.call_of(change)
            yield _fenced(f"{call.name} {call.arguments}\n\n{change.text}")


def _fenced(text: str) -> str:
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (longest_run + 3)
    return f"{fence}text\n{text}\n{fence}"
