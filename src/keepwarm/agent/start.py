"""Putting together what a session needs, from its settings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from keepwarm.agent import facts, system
from keepwarm.agent.extension import Extension
from keepwarm.agent.options import Options
from keepwarm.config.credentials import Secrets, store_in
from keepwarm.config.folders import project_key
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.permissions.policy import Policy
from keepwarm.prompt.admit import clean
from keepwarm.prompt.head import Head
from keepwarm.prompt.history import History
from keepwarm.prompt.ledger import Ledger
from keepwarm.providers.endpoint import Endpoint, cloud_variables, key_variables, resolve
from keepwarm.store.checkpoints import Checkpoints
from keepwarm.store.records import VERSION, Header
from keepwarm.store.session import StoredSession, new_id
from keepwarm.tools.base import Workspace
from keepwarm.tools.toolbox import Toolbox
from keepwarm.workspace.process import Jobs
from keepwarm.workspace.sandbox import Sandbox


def project_folder(config: Config) -> Path:
    return config.folders.sessions / project_key(config.root)


def endpoint_for(config: Config, settings: Settings, affinity: str) -> Endpoint:
    return resolve(settings, config.env, session=affinity, project=project_key(config.root))


def new_session(
    config: Config, settings: Settings, toolbox: Toolbox, extensions: Sequence[Extension], options: Options
) -> StoredSession:
    name = new_id()
    endpoint = endpoint_for(config, settings, name)
    read_only = settings.mode == "readonly"
    shared = system.shared(toolbox.tools.values(), options.static, read_only, endpoint.profile)
    head = session_head(shared, config, settings, extensions, options, policy_for(config, settings, options))
    root = clean(str(config.root))
    header = Header(VERSION, name, options.clock(), root, affinity=name, head=head, setup=endpoint.setup)
    return StoredSession(project_folder(config) / f"{name}.jsonl", header)


def session_head(
    shared: Head, config: Config, settings: Settings, extensions: Sequence[Extension], options: Options, policy: Policy
) -> Head:
    bind(extensions, policy)
    known = facts.opening(config, settings, policy, options.clock())
    known += [fact for one in extensions for fact in one.opening()]
    return system.with_session(shared, known, options.session_text, secrets(config, settings))


def bind(extensions: Sequence[Extension], policy: Policy) -> None:
    """Hold what the extensions read for the model to the rules."""
    for extension in extensions:
        extension.keep_from(policy.withholds_by_path)


def notices(config: Config, session: StoredSession) -> Iterator[str]:
    """What the user should hear as a session is taken up."""
    if session.torn:
        yield f"The session's last record was incomplete ({session.torn} bytes) and was dropped."
    yield from config.mistyped()


def secrets(config: Config, settings: Settings) -> Secrets:
    """The keys that must never enter a session."""
    keys = [layer.get("api_key", "") for layer in (*config.files, *config.given)]
    keys += [config.env.get(name, "") for name in _secret_variables(config.env, settings)]
    for name, value in settings.headers.items():
        if value.strip() and re.search("auth|key|token", name, re.IGNORECASE):
            keys.append(value.split()[-1])
    return Secrets(keys, store_in(config.folders))


def _secret_variables(env: Mapping[str, str], settings: Settings) -> set[str]:
    return key_variables(settings) | cloud_variables(settings, env)


def workspace(
    config: Config, settings: Settings, session: StoredSession, options: Options, parent: Workspace | None
) -> Workspace:
    """A subagent has its `parent`'s rights, and its changes are undone with the parent's call."""
    history = session.history
    policy = parent.policy if parent else policy_for(config, settings, options)
    sandbox = parent.sandbox if parent else Sandbox(session.id, session.folder / "sandbox")
    policy.use_scratch(sandbox.scratch)
    return Workspace(
        root=config.root,
        cwd=_shell_folder(config, history),
        home=config.folders.home,
        private=config.folders.own,
        env=without_keys(config.command_env, settings, history),
        session=session,
        policy=policy,
        checkpoints=parent.checkpoints if parent else Checkpoints(session.folder / "checkpoints"),
        jobs=Jobs(_end_of_jobs(options, is_subagent=parent is not None)),
        ledger=Ledger(history),
        sandbox=sandbox,
        checkpoint=parent.session.history.leaf if parent else 0,
        entered=facts.entered(config.root, history),
    )


def _end_of_jobs(options: Options, is_subagent: bool) -> str:
    if is_subagent:
        return "when you give your report"
    if options.front_end == "headless":
        return "when this run ends, which may be as soon as you answer"
    return "when the session closes"


def _shell_folder(config: Config, history: History) -> Path:
    """Where the shell was, unless the session has been taken up in another folder."""
    has_moved = history.told("root") not in ("", clean(str(config.root)))
    return config.root if has_moved else Path(history.told("cwd") or config.root)


def without_keys(env: Mapping[str, str], settings: Settings, history: History) -> dict[str, str]:
    """Less the variables that are meant for a key, and any other that holds one."""
    named = _secret_variables(env, settings)
    kept = {}
    for name, value in env.items():
        holds_a_key = history.clean(value) != clean(value)
        if name not in named and not holds_a_key:
            kept[name] = value
    return kept


def policy_for(config: Config, settings: Settings, options: Options) -> Policy:
    folders, rules = config.folders, settings.permissions

    def sandbox() -> bool:
        return rules.sandbox and has_sandbox()

    policy = Policy(
        config.root,
        settings.mode,
        home=folders.home,
        allow=rules.allow,
        deny=rules.deny,
        protected=folders.own,
        sandbox=sandbox,
        yes=options.yes,
    )
    policy.seal(store_in(folders).folder)
    policy.guard(config.layout.granting_places())
    policy.add(*config.further_rules(settings), *options.rules)
    for folder in (*config.claude.folders, *options.folders):
        policy.add_folder(folder)
    return policy


def has_sandbox() -> bool:
    from keepwarm.workspace.sandbox import available

    return available()
