"""Custom commands: Markdown files that `/name arguments` turns into the user's message."""

from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path

from keepwarm.agent.extension import Command, Extension, Host
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError
from keepwarm.extensions import templates
from keepwarm.extensions.definitions import DefinitionFile, Definitions, description_of
from keepwarm.extensions.prompts import PromptFile
from keepwarm.workspace.found import FoundFile
from keepwarm.workspace.frontmatter import Document


class CustomCommands(Extension):
    def __init__(self, config: Config, settings: Settings) -> None:
        self._definitions = Definitions(config, "command", _command, ("allowed-tools",))
        self._host: Host | None = None

    async def start(self, host: Host) -> None:
        self._host = host

    def commands(self) -> dict[str, Command]:
        found = self._definitions.look(self._host.emit if self._host else None)
        by_last_part = {name.rpartition(":")[2]: one for name, one in found.items()}
        by_any_name = by_last_part | found
        return {name: Command(one.description, partial(self._use, one)) for name, one in by_any_name.items()}

    def unlisted_command(self, name: str) -> Command | None:
        """Codex writes /prompts:NAME."""
        if not name.startswith("prompts:"):
            return None
        return self.commands().get(name.removeprefix("prompts:"))

    def keep_from(self, withheld: Callable[[Path], bool]) -> None:
        self._definitions.withheld = withheld

    def files(self) -> Iterable[FoundFile]:
        self._definitions.look(self._host.emit if self._host else None)
        return self._definitions.files({})

    def _use(self, command: PromptFile, arguments: str) -> str | Awaitable[str]:
        if self._host is None:  # nothing can be run before the session has started
            return templates.filled(command.body, arguments)
        self._definitions.mention_ignored(command.name, self._host.emit)
        return command.put_in_force(arguments, self._host)


def _command(source: DefinitionFile, document: Document) -> PromptFile:
    if not document.body:
        raise ConfigError("It has no text. Write the prompt below the front matter.")
    name = "-".join(":".join(source.names).split())
    about = f"{document.line('argumenthint')} {description_of(document)}".strip()
    return PromptFile(name, about[:200], document.body, source.collection, document.rules("allowedtools"))
