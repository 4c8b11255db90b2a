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
        # It is the same project, but the files that hold its trust and rules may be untracked, and so not be there.
        rules = here.settings().permissions
        flags = self.flags | {
            "permissions.allow": rules.allow,
            "permissions.ask": rules.ask,
            "permissions.deny": rules.deny,
        }
        return replace(self, root=root, flags=flags, trust=here.trusted, is_worktree=True)

    def _check_session_is_here(self, name: str) -> None:
        """A session goes on in its own folder, which must not be the checkout that the user wants left alone."""
        from keepwarm.store import catalogue
        from keepwarm.store.session import Session

        theirs = Session.read(catalogue.named(self.config().folders.sessions, name)).header.root
        if Path(theirs) != self.root:
            raise ConfigError(f"Session {name} works in {theirs}, not in {self.root}. Resume it without a worktree.")


def existing_folder(given: str | Path) -> Path:
    """A further folder to work in, as an absolute path."""
    folder = Path(os.path.expanduser(given))
    if not str(given) or not folder.is_dir():
        raise ConfigError(f"{str(given)!r} cannot be added, as it is not a folder. Check the path, or make the folder.")
    return folder.resolve()
