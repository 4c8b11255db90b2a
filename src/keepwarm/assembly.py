"""The one place where an agent is put together. Every front end starts here."""

from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from keepwarm.agent import questions
from keepwarm.agent.agent import Agent, Blueprint, files_for
from keepwarm.agent.extension import Extension
from keepwarm.agent.options import Options
from keepwarm.config.folders import Folders
from keepwarm.config.load import Config, Layer, load
from keepwarm.config.project import folders_up, is_subfolder, sessions_of
from keepwarm.config.settings import Settings
from keepwarm.config.trust import grant
from keepwarm.errors import ConfigError
from keepwarm.extensions.argument_rules import ArgumentRules
from keepwarm.extensions.commands import CustomCommands
from keepwarm.extensions.hooks import Hooks
from keepwarm.extensions.mcp.extension import Mcp
from keepwarm.extensions.output_schema import OutputSchema
from keepwarm.extensions.scripts import Scripts
from keepwarm.extensions.skills import Skills
from keepwarm.extensions.stock_commands import StockCommands
from keepwarm.extensions.subagents import Subagents
from keepwarm.store import catalogue
from keepwarm.store.session import StoredSession
from keepwarm.tools.builtin import built_in
from keepwarm.tools.toolbox import Toolbox
from keepwarm.workspace.found import FoundFile

if TYPE_CHECKING:
    from keepwarm.extensions.mcp.config import Spec

_EXTENSIONS: tuple[Callable[[Config, Settings], Extension], ...] = (
    ArgumentRules,
    Hooks.read,
    Skills,
    CustomCommands,
    Subagents,
    Scripts,
)


def open_agent(
    root: Path,
    env: Mapping[str, str],
    flags: Layer | None = None,
    options: Options | None = None,
    *,
    resume: str | bool = False,
    trust: bool = False,
    servers: "dict[str, Spec] | None" = None,
) -> Agent:
    """`resume` is a session's id, or True for this project's latest. `flags` are settings, by dotted key.

    `servers` are MCP servers beyond those in the user's files.
    """
    root = root.resolve()
    options = options or Options()
    if resume is False:
        return assemble(load(root, env, flags, trust=trust), options, servers=servers)
    folders = Folders.of(env)
    path = next(sessions_of(folders, root), None) if resume is True else catalogue.named(folders.sessions, resume)
    if path is None:
        raise ConfigError("This project has no session to continue. Leave out --continue to start one.")
    session = StoredSession.open(path)
    try:
        own = _where_it_goes_on(Path(session.header.root), root, folders)
        is_same_project = own == root or is_subfolder(own, root, folders.home)
        return assemble(load(own, env, flags, trust=trust and is_same_project), options, session, servers)
    except BaseException:
        session.close()
        raise


def _where_it_goes_on(begun_in: Path, root: Path, folders: Folders) -> Path:
    """A session goes on in its own folder, unless that is gone or is above where the user has started."""
    if not begun_in.is_dir() or begun_in in folders_up(root, folders.home):
        return root
    return begun_in


def found_files(config: Config) -> list[FoundFile]:
    """Each file that would bear on a session, and what would become of it. Nothing is started."""
    return files_for(config, _extensions(config, config.settings()), subfolders=True)


def wants_trust(config: Config) -> list[str]:
    """What this project would set or start if it were trusted, a line each. Empty if it is, or has no need to be."""
    if config.trusted:
        return []
    files = files_for(config, _extensions(config, config.settings()), subfolders=False)
    return [line for file in files for line in file.withheld]


async def ask_for_trust(config: Config, options: Options) -> None:
    """Before a session is opened: if the project wants trust, ask the user, and remember a yes."""
    wanted = wants_trust(config)
    if not wanted:
        return
    answer = await questions.Questions(options.approve, options.answers).ask(questions.about_trust(wanted))
    if answer and answer.allow:
        grant(config.folders, config.layout.repository, trust=True)


def assemble(
    config: Config, options: Options, session: StoredSession | None = None, servers: "dict[str, Spec] | None" = None
) -> Agent:
    return Agent(blueprint(config, options, session, servers))


def blueprint(
    config: Config, options: Options, session: StoredSession | None = None, servers: "dict[str, Spec] | None" = None
) -> Blueprint:
    settings = config.settings(asdict(session.choice) if session and session.choice else None)
    extensions = [
        StockCommands(),
        *_extensions(config, settings, servers),
        OutputSchema(options.output_schema),
        *options.extensions,
    ]
    added = [tool for extension in extensions for tool in extension.tools()]
    toolbox = Toolbox(chain(built_in(), added, options.tools))
    return Blueprint(config, settings, toolbox, extensions, options, session)


def _extensions(config: Config, settings: Settings, servers: "dict[str, Spec] | None" = None) -> list[Extension]:
    return [*(kind(config, settings) for kind in _EXTENSIONS), Mcp(config, settings, servers)]
