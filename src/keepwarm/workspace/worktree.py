"""Git worktrees: further checkouts of a repository, each on a branch of its own.

The worktree `fix` of `~/code/shop` is `~/code/shop.worktrees/fix`. Inside the repository it would show in searches and
in `git status`, and would get the repository's instructions twice.
"""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from keepwarm.errors import ConfigError

_NAME = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*")
_LONGEST_NAME = 100


class _Checkout(Struct, frozen=True):
    path: Path
    branch: str


class _Git(Struct, frozen=True):
    folder: Path
    env: Mapping[str, str]

    def run(self, *arguments: str) -> str:
        try:
            done = subprocess.run(
                ["git", *arguments], cwd=self.folder, env=self.env, stdin=subprocess.DEVNULL, capture_output=True
            )
        except FileNotFoundError:
            raise ConfigError("A worktree needs git, which is not on PATH. Install it.") from None
        if done.returncode:
            said = " ".join(os.fsdecode(done.stderr).split())
            raise ConfigError(f"No worktree can be made from {self.folder}. Git says: {said}")
        return os.fsdecode(done.stdout).removesuffix("\n")

    def checkouts(self) -> list[_Checkout]:
        """The main one comes first."""
        found = []
        for record in self.run("worktree", "list", "--porcelain").strip().split("\n\n"):
            fields = {line.partition(" ")[0]: line.partition(" ")[2] for line in record.split("\n")}
            found.append(_Checkout(Path(fields["worktree"]), fields.get("branch", "").removeprefix("refs/heads/")))
        return found


def enter(start: Path, name: str, env: Mapping[str, str], *, run_hooks: bool) -> Path:
    """The folder that is to the worktree what `start` is to its checkout. An empty name makes a new worktree."""
    name = name or f"keepwarm-{os.urandom(3).hex()}"
    if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise ConfigError(
            f"{name[:_LONGEST_NAME]!r} cannot name a worktree. Use a short name such as fix-login. "
            "If that was the prompt, put it before --worktree."
        )
    git = _Git(start, env)
    subfolder = git.run("rev-parse", "--show-prefix")
    main, *others = git.checkouts()
    usual = main.path.with_name(f"{main.path.name}.worktrees") / name

    matching = [one.path for one in others if one.path == usual]
    matching += [one.path for one in others if name in (one.path.name, one.branch)]
    top = matching[0] if matching else usual
    if not matching:
        _add(git, name, top, run_hooks)
    if not top.is_dir():
        raise ConfigError(f"The worktree {top} has been deleted. Run `git worktree prune`, then try again.")
    if not (top / subfolder).is_dir():
        raise ConfigError(f"The worktree {top} has no folder {subfolder}. Start at the top of the repository.")
    return (top / subfolder).resolve()


def _add(git: _Git, name: str, path: Path, run_hooks: bool) -> None:
    if not git.run("rev-list", "--max-count=1", "--all"):
        raise ConfigError("A worktree starts from a commit, and this repository has none. Commit first.")
    # A repository may keep its hooks among its own files, and a checkout would run them.
    settings = [] if run_hooks else ["-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false"]
    if git.run("branch", "--list", name):
        git.run(*settings, "worktree", "add", "--quiet", str(path), name)
    else:
        git.run(*settings, "worktree", "add", "--quiet", "-b", name, str(path))
