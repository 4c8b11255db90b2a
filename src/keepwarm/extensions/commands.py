"""Custom commands: Markdown files that `/name arguments` turns into the user's message."""

import re
from functools import partial

from keepwarm.agent.events import Emit
from keepwarm.agent.extension import Command, Extension, Host
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError
from keepwarm.extensions.definitions import Definition, Definitions, Source, description_of
from keepwarm.extensions.frontmatter import Document
from keepwarm.prompt.admit import disarm

_PLACEHOLDER = re.compile(r"\$ARGUMENTS\[(\d{1,2})\]|\$ARGUMENTS\b|\$(\d)(?![.,]?\d)")
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")  # unlike a shell's, it can hold an apostrophe
_NOT_RUN = "A command marked !`like this` above has not been run. Run it yourself for its output."


class CustomCommands(Extension):
    def __init__(self, config: Config, settings: Settings) -> None:
        self._definitions = Definitions(config, "commands", _command)
        self._emit: Emit | None = None

    async def start(self, host: Host) -> None:
        self._emit = host.emit

    def commands(self) -> dict[str, Command]:
        found = self._definitions.look(self._emit)
        short = {name.rpartition(":")[2]: one for name, one in found.items()}
        return {name: Command(one.description, partial(self._use, one)) for name, one in (short | found).items()}

    def _use(self, command: Definition, arguments: str) -> str:
        self._definitions.mention_ignored(command.name, self._emit)
        return filled(command.body, arguments)


def filled(body: str, arguments: str) -> str:
    """The body with the arguments in their places, or after it if it has none. Nothing in it is run."""
    arguments = arguments.strip()
    words = ["".join(groups) for groups in _WORD.findall(arguments)]
    places = _PLACEHOLDER.findall(body)
    first = 0 if ("", "0") in places else 1  # files count from either

    def value(place: re.Match[str]) -> str:
        if not (place[1] or place[2]):
            return arguments
        index = int(place[1]) if place[1] else int(place[2]) - first
        return words[index] if index < len(words) else place[0]

    parts = [_PLACEHOLDER.sub(value, body), _NOT_RUN * bool(re.search(r"(?<!\S)!`[^`]", body))]
    if arguments and not places:
        parts.append(f"Arguments: {arguments}")
    return disarm("\n\n".join(filter(None, parts)))


def _command(source: Source, document: Document) -> Definition:
    if not document.body:
        raise ConfigError("It has no text. Write the prompt below the front matter.")
    about = f"{document.line('argumenthint')} {description_of(document)}".strip()
    return Definition("-".join(":".join(source.names).split()), about[:200], document.body)
