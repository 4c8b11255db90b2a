"""The one place where an agent is put together. Every front end starts here."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from keepwarm.agent import questions
from keepwarm.agent.agent import Agent, Blueprint
from keepwarm.agent.extension import Extension
from keepwarm.agent.options import Options
from keepwarm.config.folders import Folders, project_key
from keepwarm.config.load import Config, Layer, load
from keepwarm.config.settings import Settings
from keepwarm.config.trust import grant
from keepwarm.extensions.commands import CustomCommands
from keepwarm.extensions.hooks import Hooks
from keepwarm.extensions.mcp.extension import Mcp
from keepwarm.extensions.output_schema import OutputSchema
from keepwarm.extensions.scripts import Scripts
from keepwarm.extensions.skills import Skills
from keepwarm.extensions.subagents import Subagents
from keepwarm.store import catalogue
from keepwarm.store.session import Session
from keepwarm.tools.builtin import built_in
from keepwarm.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from keepwarm.extensions.mcp.config import Spec

_EXTENSIONS: tuple[Callable[[Config, Settings], Extension], ...] = (Hooks, Skills, CustomCommands, Subagents, Scripts)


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
    root, options = root.resolve(), options or Options()
    if resume is False:
        return assemble(load(root, env, flags, trust=trust), options, servers=servers)
    sessions = Folders.of(env).sessions
    path = catalogue.latest(sessions / project_key(root)) if resume is True else catalogue.named(sessions, resume)
    session = Session.open(path)
    try:
        # A session goes on in its own project, unless that has been moved. Trust was given for this folder alone.
        own = Path(session.header.root) if Path(session.header.root).is_dir() else root
        return assemble(load(own, env, flags, trust=trust and own == root), options, session, servers)
    except BaseException:
        session.close()
        raise


def wants_trust(config: Config) -> list[str]:
    """What this project would set or start if it were trusted, a line each. Empty if it is, or has no need to be."""
    if config.trusted:
        return []
    withheld = [line for extension in _extensions(config, config.settings()) for line in extension.withheld()]
    return [f"the setting {key}" for key in config.untrusted] + withheld


async def ask_for_trust(config: Config, options: Options) -> None:
    """Before a session is opened: if the project wants trust, ask the user, and remember a yes."""
    wanted = wants_trust(config)
    if not wanted:
        return
    answer = await questions.Questions(options.approve, options.answers).ask(questions.about_trust(wanted))
    if answer and answer.allow:
        grant(config.folders, config.root, trust=True)


def assemble(
    config: Config, options: Options, session: Session | None = None, servers: "dict[str, Spec] | None" = None
) -> Agent:
    return Agent(blueprint(config, options, session, servers))


def blueprint(
    config: Config, options: Options, session: Session | None = None, servers: "dict[str, Spec] | None" = None
) -> Blueprint:
    settings = config.settings(asdict(session.choice) if session and session.choice else None)
    extensions = [*_extensions(config, settings, servers), OutputSchema(options.output_schema), *options.extensions]
    added = [tool for extension in extensions for tool in extension.tools()]
    toolbox = Toolbox([*built_in(), *added, *options.tools])
    return Blueprint(config, settings, toolbox, extensions, options, session)


def _extensions(config: Config, settings: Settings, servers: "dict[str, Spec] | None" = None) -> list[Extension]:
    return [*(kind(config, settings) for kind in _EXTENSIONS), Mcp(config, settings, servers)]
