"""What a run was asked to be, by the command line or by a program."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent.agent import Agent
from keepwarm.agent.options import Options
from keepwarm.assembly import open_agent
from keepwarm.config.load import Config, Layer, load
from keepwarm.errors import ConfigError
from keepwarm.permissions.policy import Rule
from keepwarm.store import catalogue
from keepwarm.store.session import StoredSession


class Launch(Struct, frozen=True, kw_only=True):
    root: Path
    env: Mapping[str, str]
    flags: Layer
    options: Options
    resume: str | bool = False  # a session's id or name, or True for the project's latest
    trust: bool = False
    is_worktree: bool = False

    def config(self) -> Config:
        return load(self.root, self.env, self.flags, trust=self.trust)

    def open(self) -> Agent:
        if self.is_worktree and isinstance(self.resume, str):
            self._check_session_is_here(self.resume)
        return open_agent(self.root, self.env, self.flags, self.options, resume=self.resume, trust=self.trust)

    def in_worktree(self, name: str) -> "Launch":
        """The same run in a git worktree, which is made if need be. An empty name asks for a new one."""
        from keepwarm.workspace import worktree

        if self.resume and not name:
            raise ConfigError("A new worktree has no session to go on with. Name the worktree that the session is in.")
        here = load(self.root.resolve(), self.env, self.flags, trust=self.trust)
        root = worktree.enter(self.root, name, self.env, run_hooks=here.trusted)
        # It is the same project, so it has the same trust and rules, even those that were never committed.
        settings = here.settings()
        flags = self.flags | {
            "permissions.allow": settings.permissions.allow,
            "permissions.deny": settings.permissions.deny,
        }
        rules = tuple(_moved(rule, here, root) for rule in here.further_rules(settings) if rule.restricts)
        options = replace(self.options, rules=self.options.rules + rules)
        return replace(self, root=root, flags=flags, options=options, trust=here.trusted, is_worktree=True)

    def _check_session_is_here(self, name: str) -> None:
        """A session goes on in its own folder, which must not be the checkout that the user wants left alone."""
        config = self.config()
        theirs = StoredSession.read(catalogue.named(config.folders.sessions, name)).header.root
        if not Path(theirs).is_relative_to(config.layout.repository):
            raise ConfigError(f"Session {name} works in {theirs}, not in {self.root}. Resume it without a worktree.")


def _moved(rule: Rule, old: Config, root: Path) -> Rule:
    """A rule that is tied to a folder of the checkout, tied to the same folder of the worktree."""

    def moved(folder: str) -> str:
        if not folder or not Path(folder).is_relative_to(old.layout.repository):
            return folder
        return os.path.normpath(root / os.path.relpath(folder, old.root))

    return replace(rule, base=moved(rule.base), slash_base=moved(rule.slash_base))


def existing_folder(given: str | Path) -> Path:
    """A further folder to work in, as an absolute path."""
    folder = Path(os.path.expanduser(given))
    if not str(given) or not folder.is_dir():
        raise ConfigError(f"{str(given)!r} cannot be added, as it is not a folder. Check the path, or make the folder.")
    return folder.resolve()
