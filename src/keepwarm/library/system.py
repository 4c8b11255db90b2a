"""A program's own system prompt."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent.extension import Extension, Host
from keepwarm.agent.options import Options
from keepwarm.prompt.admit import clean
from keepwarm.prompt.entries import Note

_APPENDED = "system addition"


class SystemPrompt(Struct, frozen=True):
    """The system prompt in two parts, so that sessions share the cache of the first. None keeps Keepwarm's own."""

    static: str | None = None
    """The same in every session."""
    session: str | None = None
    """What differs between sessions. Keepwarm's own has the root, the date, AGENTS.md and the map."""
    appended: str = ""
    """Follows both parts, whether they are Keepwarm's or not."""


def with_system_prompt(options: Options, prompt: SystemPrompt) -> Options:
    session_text = None if prompt.session is None else _joined(prompt.session, prompt.appended)
    extensions = (*options.extensions, _Revisions(prompt))
    return replace(options, static=prompt.static, session_text=session_text, extensions=extensions)


class _Revisions(Extension):
    """A resumed session keeps the head that it began with, so a part that has changed since then is a note."""

    def __init__(self, prompt: SystemPrompt) -> None:
        self._prompt = prompt

    def opening(self) -> Iterator[Note]:
        yield Note(self._prompt.appended, _APPENDED, self._prompt.appended)

    async def start(self, host: Host) -> None:
        self._history = host.history

    def facts(self) -> Iterator[Note]:
        prompt, history = self._prompt, self._history
        head = history.head
        if prompt.static:  # The head has the tools' guidance after it.
            yield _replacement("instructions", prompt.static, head.static.startswith(clean(prompt.static) + "\n\n"))
        if prompt.session:
            as_in_head = _joined(prompt.session, head.facts.get(_APPENDED, ""))
            yield _replacement("context", prompt.session, head.session == history.clean(as_in_head))
        if prompt.appended:
            opening = "This is added to the system prompt, in place of any earlier addition"
            yield Note(f"{opening}:\n{prompt.appended}", _APPENDED, prompt.appended)


def _replacement(part: str, text: str, in_head: bool) -> Note:
    value = "" if in_head else text
    return Note(f"This takes the place of the system prompt's {part}:\n{text}", f"system {part}", value)


def _joined(session: str, appended: str) -> str:
    return "\n\n".join(filter(None, (session, appended)))
