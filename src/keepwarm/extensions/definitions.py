"""Finding the definitions of one kind, in the project's folders and the user's, as they come and go."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from keepwarm.agent.events import Emit, Notice
from keepwarm.config.load import Config
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.permissions.paths import SETTINGS, Paths
from keepwarm.workspace import frontmatter
from keepwarm.workspace.found import FoundFile, short_name
from keepwarm.workspace.frontmatter import Document
from keepwarm.workspace.grants import within
from keepwarm.workspace.layout import visible_names
from keepwarm.workspace.text import clip, printable, reason

Kind = Literal["skill", "command", "subagent"]

_SUBFOLDERS = {"skill": "skills", "command": "commands", "subagent": "agents"}
_CODEX_SUBFOLDERS = {"skill": "skills", "command": "prompts"}
_SKILL_FILES = ("SKILL.md", "skill.md")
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

    @property
    def needs_trust_for(self) -> list[str]:
        """What it would approve or start."""
        return []


class Collection(Struct, frozen=True):
    """A folder of definitions."""

    path: str
    base: Path  # where their relative paths start
    trusted: bool
    is_keepwarms: bool  # and not another agent's
    is_users: bool = False  # and not the project's


class DefinitionFile(Struct, frozen=True):
    """A file that may hold a definition."""

    path: str
    names: tuple[str, ...]  # from the collection down to the file, or to a skill's folder
    collection: Collection


D = TypeVar("D", bound=Definition)


class _Parsed(Struct, Generic[D], frozen=True):
    definition: D | None
    fault: str = ""  # why there is none
    ignored: tuple[str, ...] = ()  # fields
    stamp: object = None


class Definitions(Generic[D]):
    """Each look costs one stat a folder and one a file. A file is parsed again only when it has changed."""

    def __init__(
        self, config: Config, kind: Kind, build: Callable[[DefinitionFile, Document], D], heeded: tuple[str, ...] = ()
    ) -> None:
        """A skill is a folder that holds SKILL.md. The others are any Markdown file."""
        self.withheld: Callable[[Path], bool] = lambda path: False
        self._config = config
        self._kind: Kind = kind
        self._build = build
        self._unheeded = [name for name in _ACTING if name not in heeded]
        self._collections = _collections(config, kind)
        self._parsed: dict[DefinitionFile, _Parsed[D]] = {}
        self._source_of: dict[str, DefinitionFile] = {}
        self._reported: set[str] = set()

    def look(self, emit: Emit | None = None) -> dict[str, D]:
        """By name, sorted; of two with one name, the earlier folder's. `emit` hears once of each that is left out."""
        self._parsed = {source: self._current(source) for source in self._sources()}
        found: dict[str, D] = {}
        self._source_of = {}
        for source, parsed in self._parsed.items():
            if parsed.definition is None:
                self._once(f"{self._shown(source)} is left out. {parsed.fault}", emit)
            elif parsed.definition.name not in found:
                found[parsed.definition.name] = parsed.definition
                self._source_of[parsed.definition.name] = source
        return dict(sorted(found.items()))

    def files(self, tokens: Mapping[str, int]) -> Iterator[FoundFile]:
        """As of the last look. `tokens` is what each takes in the head, by name."""
        for source, parsed in self._parsed.items():
            path, definition = Path(source.path), parsed.definition
            if definition is None:
                yield FoundFile(path, self._kind, False, parsed.fault)
                continue
            winner = self._source_of[definition.name]
            if winner != source:
                yield FoundFile(path, self._kind, False, f"{self._shown(winner)} has the same name, and comes first.")
                continue
            remark = f"These fields do nothing here: {', '.join(parsed.ignored)}." if parsed.ignored else ""
            needs = [] if source.collection.trusted else definition.needs_trust_for
            withheld = tuple(f"{what} of the {self._kind} {definition.name}" for what in needs)
            yield FoundFile(path, self._kind, True, remark, tokens.get(definition.name, 0), withheld)

    def mention_ignored(self, name: str, emit: Emit | None) -> None:
        """For when a definition is used: at the start, a large collection would fill the screen."""
        source = self._source_of.get(name)
        fields = self._parsed[source].ignored if source else ()
        if source and fields:
            self._once(f"{self._shown(source)} has fields that do nothing here: {', '.join(fields)}.", emit)

    def _once(self, message: str, emit: Emit | None) -> None:
        if emit and message not in self._reported:
            self._reported.add(message)
            emit(Notice(message))

    def _sources(self) -> Iterator[DefinitionFile]:
        for collection in self._collections:
            if os.path.isdir(collection.path):
                yield from self._sources_in(collection)

    def _sources_in(self, collection: Collection) -> Iterator[DefinitionFile]:
        waiting = [DefinitionFile(collection.path, (), collection)]
        for entry in waiting:
            path, names = entry.path, entry.names
            skill_file = _skill_file_in(path) if names and self._kind == "skill" else None
            if skill_file:
                yield DefinitionFile(skill_file, names, collection)
            elif names and self._kind != "skill" and path.lower().endswith(".md"):
                if names[-1].lower() != "readme.md":
                    yield DefinitionFile(path, (*names[:-1], names[-1][:-3]), collection)
            elif not collection.trusted and os.path.islink(path) and self._forbidden(path):
                yield entry  # to be reported, not entered
            elif len(names) < _DEEPEST:
                room = max(_MOST_ENTRIES - len(waiting), 0)
                for name in _names_in(path)[:room]:
                    waiting.append(DefinitionFile(f"{path}/{name}", (*names, name), collection))

    def _is_denied(self, source: DefinitionFile) -> bool:
        if not self.withheld(Path(source.path)):
            return False
        # The user wrote their own to be sent, whatever a rule such as read(~/.claude/**) says.
        own_folder = os.path.realpath(os.path.dirname(source.collection.path))
        return not (source.collection.is_users and within(os.path.realpath(source.path), own_folder))

    def _current(self, source: DefinitionFile) -> _Parsed[D]:
        if self._is_denied(source):
            return _Parsed(None, "A permission rule stands against reading it.")
        try:
            status = os.stat(source.path)
        except OSError as error:
            return _Parsed(None, f"{reason(error)}. Mend the link, or remove it.")
        stamp = status.st_ctime_ns, status.st_size, status.st_ino
        known = self._parsed.get(source)
        if known and known.stamp == stamp:
            return known
        # A file written within a tick of being read could change again and keep its stamp.
        is_settled = status.st_ctime_ns < time.time_ns() - _CLOCK_TICK_NS
        try:
            return self._parse(source, stamp if is_settled else None)
        except (KeepwarmError, OSError) as error:
            return _Parsed(None, reason(error), stamp=stamp if is_settled else None)

    def _parse(self, source: DefinitionFile, stamp: object) -> _Parsed[D]:
        why = "" if source.collection.trusted else self._forbidden(source.path)
        if why:
            raise ConfigError(f"It leads to what {why}, and the project is not trusted. --trust lets it in.")
        document = frontmatter.read(Path(source.path))
        definition = self._build(source, document)
        if not re.fullmatch(r"\w[\w.:+@-]{0,63}", definition.name):
            name = clip(definition.name, 64)
            raise ConfigError(f"{name!r} cannot be a name. Use up to 64 letters, digits and hyphens.")
        unheeded = self._unheeded
        if self._kind == "command" and source.collection.is_keepwarms:
            unheeded = ["allowed-tools", *unheeded]  # it approves calls only in other agents' folders
        ignored = tuple(name for name in unheeded if document.line(name.replace("-", "")))
        return _Parsed(definition, ignored=ignored, stamp=stamp)

    def _forbidden(self, path: str) -> str:
        """Why a file that came with a project may not lead here: it would be sent to the provider."""
        folders, layout = self._config.folders, self._config.layout
        real = os.path.realpath(path)
        why = Paths(layout.repository, folders.home, (folders.config, folders.data)).guard(real)
        own_folders = tuple(f"{folder.path}/.keepwarm/" for folder in layout.project)
        is_own_definition = why == SETTINGS and real.startswith(own_folders) and real.endswith(".md")
        return "" if is_own_definition else why

    def _shown(self, source: DefinitionFile) -> str:
        return printable(short_name(Path(source.path), self._config.root, self._config.folders.home))


def _collections(config: Config, kind: Kind) -> list[Collection]:
    """The nearest first: each folder of the project, and then the user's."""
    layout, others = config.layout, config.others
    subfolder = _SUBFOLDERS[kind]
    found = []
    for folder in layout.project:
        theirs = (".agents", ".claude", ".codex") if kind == "skill" else (".agents", ".claude")
        if folder.path / ".keepwarm" != layout.user:
            found.append(Collection(f"{folder.path}/.keepwarm/{subfolder}", folder.path, folder.trusted, True))
        for name in theirs:
            if not layout.is_a_home(folder.path / name):
                found.append(Collection(f"{folder.path}/{name}/{subfolder}", folder.path, folder.trusted, False))
    found.append(Collection(f"{layout.user}/{subfolder}", layout.root, True, True, is_users=True))
    for home in filter(None, (others.shared, others.claude)):
        found.append(Collection(f"{home}/{subfolder}", layout.root, True, False, is_users=True))
    if others.codex and kind in _CODEX_SUBFOLDERS:
        found.append(Collection(f"{others.codex}/{_CODEX_SUBFOLDERS[kind]}", layout.root, True, False, is_users=True))
    return found


def name_of(source: DefinitionFile, document: Document) -> str:
    """The name that a file gives itself, or else that of its place."""
    words = (document.line("name") or source.names[-1]).split()
    return "-".join(words)


def description_of(document: Document) -> str:
    """The description that a file gives, or else its first line."""
    first_line = document.body.partition("\n")[0].strip("# \t")
    described = document.line("description") or first_line
    if not described:
        raise ConfigError("It is empty. Give it a description and a body.")
    return described


def _skill_file_in(folder: str) -> str | None:
    paths = (os.path.join(folder, name) for name in _SKILL_FILES)
    return next(filter(os.path.lexists, paths), None)


def _names_in(folder: str) -> list[str]:
    return [name for name in visible_names(folder) if name != "node_modules"]
