"""Finding the definitions of one kind, in the project's folders and the user's, as they come and go."""

import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct

from keepwarm.agent.events import Emit, Notice
from keepwarm.config.load import Config
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.extensions import frontmatter
from keepwarm.extensions.frontmatter import Document
from keepwarm.permissions.paths import SETTINGS, Paths
from keepwarm.workspace.text import clip, printable, reason

_DEEPEST = 3
_MOST_ENTRIES = 2_000  # looked at below one folder
_CLOCK_TICK_NS = 50_000_000
# Fields that change what other agents do, unlike a licence or a colour. Where one does nothing here, the user is told.
_ACTING = (
    *("allowed-tools", "disallowed-tools", "tools", "permission-mode", "hooks", "isolation", "mcp-servers"),
    *("model", "effort", "context", "agent", "background", "skills", "memory", "paths"),
)


class Definition(Struct, frozen=True):
    name: str
    description: str
    body: str


class Source(Struct, frozen=True):
    """A file that may hold a definition."""

    path: str
    names: tuple[str, ...]  # from the kind's folder down to the file, or to a skill's folder
    trusted: bool


D = TypeVar("D", bound=Definition)


class Definitions(Generic[D]):
    """Each look costs one stat a folder and one a file. A file is parsed again only when it has changed."""

    def __init__(
        self,
        config: Config,
        kind: str,
        build: Callable[[Source, Document], D],
        heeded: tuple[str, ...] = (),
        main_file: str = "",
    ) -> None:
        """With a `main_file`, a definition is a folder that holds it; otherwise it is any Markdown file."""
        self._unheeded = [name for name in _ACTING if name not in heeded]
        self._config, self._build, self._main_file = config, build, main_file
        root, home = config.root, config.folders.home
        project = dict.fromkeys((root / ".keepwarm", root / ".agents", root / ".claude"), config.trusted)
        user = dict.fromkeys((config.folders.config, home / ".agents", home / ".claude"), True)
        self._folders = {os.path.join(folder, kind): trusted for folder, trusted in (project | user).items()}
        self._parsed: dict[Source, tuple[object, D | str]] = {}
        self._ignored: dict[Source, list[str]] = {}
        self._found: dict[str, Source] = {}
        self._reported: set[str] = set()

    def look(self, emit: Emit | None = None) -> dict[str, D]:
        """By name, sorted; of two with one name, the earlier folder's. `emit` hears once of each that is left out."""
        found: dict[str, D] = {}
        sources: dict[str, Source] = {}
        for source in self._sources():
            outcome = self._current(source)
            if not isinstance(outcome, str):
                found.setdefault(outcome.name, outcome)
                sources.setdefault(outcome.name, source)
            else:
                self._once(outcome, emit)
        self._found = sources
        return dict(sorted(found.items()))

    def mention_ignored(self, name: str, emit: Emit | None) -> None:
        """For when a definition is used: at the start, a large collection would fill the screen."""
        if (source := self._found.get(name)) and (fields := self._ignored.get(source)):
            self._once(f"{self._shown(source)} has fields that do nothing here: {', '.join(fields)}.", emit)

    def _once(self, message: str, emit: Emit | None) -> None:
        if emit and message not in self._reported:
            self._reported.add(message)
            emit(Notice(message))

    def _sources(self) -> Iterator[Source]:
        for folder, trusted in self._folders.items():
            if os.path.isdir(folder):
                yield from self._below(folder, trusted)

    def _below(self, top: str, trusted: bool) -> Iterator[Source]:
        waiting: list[tuple[str, tuple[str, ...]]] = [(top, ())]
        for path, names in waiting:
            if names and (main := self._main_in(path)):
                yield Source(main, names, trusted)
            elif not self._main_file and names and path.lower().endswith(".md"):
                if names[-1].lower() != "readme.md":
                    yield Source(path, (*names[:-1], names[-1][:-3]), trusted)
            elif not trusted and os.path.islink(path) and self._forbidden(path):
                yield Source(path, names, trusted)  # to be reported, not entered
            elif len(names) < _DEEPEST:
                room = max(_MOST_ENTRIES - len(waiting), 0)
                waiting += [(os.path.join(path, name), (*names, name)) for name in _names_in(path)[:room]]

    def _main_in(self, folder: str) -> str | None:
        names = (self._main_file, self._main_file.lower()) if self._main_file else ()
        return next(filter(os.path.lexists, (os.path.join(folder, name) for name in names)), None)

    def _current(self, source: Source) -> D | str:
        try:
            status = os.stat(source.path)
        except OSError as error:
            return self._left_out(source, f"{reason(error)}. Mend the link, or remove it.")
        stamp = status.st_ctime_ns, status.st_size, status.st_ino
        if source not in self._parsed or self._parsed[source][0] != stamp:
            # A file written within a tick of being read could change again and keep its stamp.
            settled = status.st_ctime_ns < time.time_ns() - _CLOCK_TICK_NS
            self._parsed[source] = stamp if settled else None, self._parse(source)
        return self._parsed[source][1]

    def _parse(self, source: Source) -> D | str:
        try:
            if not source.trusted and (why := self._forbidden(source.path)):
                raise ConfigError(f"It leads to what {why}, and the project is not trusted. --trust lets it in.")
            document = frontmatter.read(Path(source.path))
            definition = self._build(source, document)
            self._ignored[source] = [name for name in self._unheeded if document.line(name.replace("-", ""))]
            if not re.fullmatch(r"\w[\w.:+@-]{0,63}", definition.name):
                raise ConfigError(
                    f"{clip(definition.name, 64)!r} cannot be a name. Use up to 64 letters, digits and hyphens."
                )
            return definition
        except (KeepwarmError, OSError) as error:
            return self._left_out(source, reason(error))

    def _forbidden(self, path: str) -> str:
        """Why a file that came with a project may not lead here: it would be sent to the provider."""
        folders, real = self._config.folders, os.path.realpath(path)
        paths = Paths(self._config.root, folders.home, (folders.config, folders.data))
        why = paths.guard(real)
        return "" if why == SETTINGS and real.startswith(f"{paths.root}/.keepwarm/") and real.endswith(".md") else why

    def _left_out(self, source: Source, why: str) -> str:
        return f"{self._shown(source)} is left out. {why}"

    def _shown(self, source: Source) -> str:
        return printable(source.path.removeprefix(f"{self._config.root}/"))


def name_of(source: Source, document: Document) -> str:
    """The name that a file gives itself, or else that of its place."""
    return "-".join((document.line("name") or source.names[-1]).split())


def description_of(document: Document) -> str:
    """The description that a file gives, or else its first line."""
    if not (described := document.line("description") or document.body.partition("\n")[0].strip("# \t")):
        raise ConfigError("It is empty. Give it a description and a body.")
    return described


def _names_in(folder: str) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith(".") and name != "node_modules")
    except OSError:  # a plain file among the folders
        return []
