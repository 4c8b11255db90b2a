"""A program's own system prompt."""

from collections.abc import Iterator

from msgspec import Struct

from keepwarm.agent.extension import Extension, Host
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Note


class SystemPrompt(Struct, frozen=True):
    """The system prompt in two parts, so that sessions share the cache of the first. None keeps Keepwarm's own."""

    static: str | None = None
    """The same in every session."""
    session: str | None = None
    """What differs between sessions. Keepwarm's own has the root, the date, AGENTS.md and the map."""


class Revisions(Extension):
    """A resumed session keeps the head that it began with, so a part that has changed since then is a note."""

    def __init__(self, prompt: SystemPrompt) -> None:
        self._prompt = prompt

    async def start(self, host: Host) -> None:
        self._history = host.history

    def facts(self) -> Iterator[Note]:
        history, static, session = self._history, self._prompt.static, self._prompt.session
        if static:  # The head has the tools' guidance after it.
            yield _note("instructions", static, history.head.static.startswith(clean(static) + "\n\n"))
        if session:
            yield _note("context", session, history.head.session == history.clean(session))


def _note(part: str, text: str, in_head: bool) -> Note:
    return Note(
        f"This takes the place of the system prompt's {part}:\n{text}", f"system {part}", "" if in_head else text
    )
