"""The one place where an agent is put together. Every front end starts here."""

from collections.abc import Callable, Mapping
from pathlib import Path

from keepwarm.agent import start
from keepwarm.agent.agent import Agent
from keepwarm.agent.options import Extension, Options
from keepwarm.config.folders import Folders, project_key
from keepwarm.config.load import Config, Layer, load
from keepwarm.config.settings import Settings
from keepwarm.extensions.commands import CustomCommands
from keepwarm.extensions.hooks import Hooks
from keepwarm.extensions.mcp.extension import Mcp
from keepwarm.extensions.scripts import Scripts
from keepwarm.extensions.skills import Skills
from keepwarm.extensions.subagents import Subagents
from keepwarm.store import catalogue
from keepwarm.store.session import Session
from keepwarm.tools.builtin import built_in
from keepwarm.tools.toolbox import Toolbox

_EXTENSIONS: tuple[Callable[[Config, Settings], Extension], ...] = (
    Hooks,
    Skills,
    CustomCommands,
    Subagents,
    Scripts,
    Mcp,
)


def open_agent(
    root: Path,
    env: Mapping[str, str],
    flags: Layer | None = None,
    options: Options | None = None,
    *,
    resume: str | bool = False,
    trust: bool = False,
) -> Agent:
    """`resume` is a session's id, or True for this project's latest. `flags` are settings, by dotted key."""
    root, options = root.resolve(), options or Options()
    if resume is False:
        return assemble(load(root, env, flags, trust=trust), options)
    sessions = Folders.of(env).sessions
    session = Session.open(
        catalogue.latest(sessions / project_key(root)) if resume is True else catalogue.named(sessions, resume)
    )
    try:
        # A session goes on in its own project, unless that has been moved. Trust was given for this folder alone.
        own = Path(session.header.root) if Path(session.header.root).is_dir() else root
        return assemble(load(own, env, flags, trust=trust and own == root), options, session)
    except BaseException:
        session.close()
        raise


def wants_trust(config: Config) -> list[str]:
    """What this project would set or start if it were trusted, a line each. Empty if it is, or has no need to be."""
    if config.trusted:
        return []
    settings = config.settings()
    withheld = [line for kind in _EXTENSIONS for line in kind(config, settings).withheld()]
    return [f"the setting {key}" for key in config.untrusted] + withheld


def assemble(config: Config, options: Options, session: Session | None = None) -> Agent:
    choice = session.choice if session else None
    resumed = (
        {"provider": choice.provider, "model": choice.model, "effort": choice.effort, "mode": choice.mode}
        if choice
        else {}
    )
    settings = config.settings(resumed)
    extensions = [*(kind(config, settings) for kind in _EXTENSIONS), *options.extensions]
    toolbox = Toolbox([*built_in(), *(tool for extension in extensions for tool in extension.tools()), *options.tools])
    session = session or start.new_session(config, settings, toolbox, extensions, options)
    return Agent(config, settings, session, toolbox, extensions, options)
