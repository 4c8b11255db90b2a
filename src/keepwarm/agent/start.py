"""Putting together what a session needs, from its settings."""

import re
from collections.abc import Sequence
from pathlib import Path

from keepwarm.agent import facts, system
from keepwarm.agent.options import Extension, Options
from keepwarm.config.folders import project_key
from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.permissions.policy import Policy
from keepwarm.prompt.admit import clean
from keepwarm.prompt.head import Head
from keepwarm.providers.endpoint import Endpoint, key_variables, resolve
from keepwarm.store.checkpoints import Checkpoints
from keepwarm.store.records import VERSION, Header
from keepwarm.store.session import Session, new_id
from keepwarm.tools.base import Workplace
from keepwarm.tools.toolbox import Toolbox
from keepwarm.workspace.process import Jobs


def project_folder(config: Config) -> Path:
    return config.folders.sessions / project_key(config.root)


def endpoint_for(config: Config, settings: Settings, affinity: str) -> Endpoint:
    return resolve(settings, config.env, session=affinity, project=project_key(config.root))


def new_session(
    config: Config, settings: Settings, toolbox: Toolbox, extensions: Sequence[Extension], options: Options
) -> Session:
    name = new_id()
    setup = endpoint_for(config, settings, name).setup
    shared = system.shared(toolbox.tools.values(), options.static, read_only=settings.mode == "readonly")
    head = session_head(shared, config, settings, extensions, options)
    header = Header(VERSION, name, options.clock(), clean(str(config.root)), name, head, setup)
    return Session(project_folder(config) / f"{name}.jsonl", header)


def session_head(
    shared: Head, config: Config, settings: Settings, extensions: Sequence[Extension], options: Options
) -> Head:
    known = facts.opening(config, settings, _policy(config, settings, options), options.clock())
    known += [fact for one in extensions for fact in one.opening()]
    return system.with_session(shared, known, options.session_text, secrets(config, settings))


def secrets(config: Config, settings: Settings) -> list[str]:
    """The keys that must never enter a session. A placeholder such as "none" is too common a word to take out."""
    sent = [
        value.split()[-1]
        for name, value in settings.headers.items()
        if value.strip() and re.search("auth|key|token", name, re.IGNORECASE)
    ]
    stored = [layer.get("api_key", "") for layer in (*config.files, *config.given)]
    keys = {key.strip() for key in (*stored, *sent, *(config.env.get(name, "") for name in key_variables(settings)))}
    return sorted(
        (key for key in keys if len(key) >= 16 or (len(key) >= 8 and not key.replace("-", "").isalpha())),
        key=len,
        reverse=True,
    )


def workplace(config: Config, settings: Settings, session: Session, options: Options) -> Workplace:
    hidden, history = key_variables(settings), session.history
    return Workplace(
        root=config.root,
        cwd=Path(history.told("cwd") or config.root),
        home=config.folders.home,
        private=config.folders.own,
        env={
            name: text for name, text in config.env.items() if name not in hidden and history.clean(text) == clean(text)
        },
        session=session,
        policy=_policy(config, settings, options),
        checkpoints=Checkpoints(session.folder / "checkpoints"),
        jobs=Jobs(),
    )


def _policy(config: Config, settings: Settings, options: Options) -> Policy:
    folders, rules = config.folders, settings.permissions

    def sandbox() -> bool:
        return rules.sandbox and has_sandbox()

    return Policy(
        config.root, settings.mode, list(rules.allow), rules.deny, folders.own, folders.home, sandbox, options.yes
    )


def has_sandbox() -> bool:
    from keepwarm.workspace.sandbox import available

    return available()
