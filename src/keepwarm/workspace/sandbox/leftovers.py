"""The files that a sandboxed command must not leave behind: those that make an agent or git run or allow something.

What exists before the command is mounted read-only. What does not exist cannot be, short of putting a stand-in into
the project. So a `Baseline` records what there was, and a sweep moves anything new out of the project. It deletes
nothing, because it cannot tell who made a file.
"""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from keepwarm import posix
from keepwarm.private import make_folder
from keepwarm.workspace import grants
from keepwarm.workspace.sandbox.walker import FolderContents, FolderWalker

_NAMES = frozenset({".git", *grants.AGENT_FOLDERS, *grants.AGENT_FILES})
_LARGEST_CONFIG = 1 << 16
# What `git init` and `git clone` write, and a committer's name. None of it names a program.
_PLAIN_GIT_SETTING = re.compile(
    r"""\[(?:core|user|extensions|(?:remote|branch)\ "[^"\\]*")\]
    | (?: repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf
        | name|email|objectformat|refstorage|url|fetch|tagopt|remote|merge ) \s*=[^\\]*""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass
class Baseline:
    """What could grant or start something in the working folders when a command began."""

    folders: list[str]
    aside: str  # where a sweep puts things
    places: list[str]  # all that grants something under another name, present or not, here or elsewhere
    inodes: dict[str, int]  # what is to be mounted read-only
    links: dict[str, str]  # a link cannot be mounted, so its target is remembered
    absent: list[str]

    @classmethod
    def take(
        cls, folders: list[str], home: str, walker: FolderWalker, aside: str, granting: Sequence[str]
    ) -> "Baseline":
        places = [place for folder in folders for place in grants.places(folder, home)]
        places += granting
        named = []
        for listing in _listings(folders, walker):
            found = list(_named_in(listing))
            named += found
            if found:
                places += grants.agent_places(listing.path)
            if os.path.join(listing.path, ".git") in found:
                places += grants.git_places(listing.path, home)
            if "HEAD" in listing.files and {"objects", "refs"} <= listing.folders:  # a bare repository
                places += [os.path.join(listing.path, name) for name in ("config", "hooks")]
        links = {path: os.readlink(path) for path in named if os.path.islink(path)}
        inside = {path for path in map(os.path.realpath, named + places) if grants.within_any(path, folders)}
        inside -= set(folders)
        present = [path for path in inside if os.path.exists(path)]
        inodes = {path: _inode(path) for path in present if not grants.within_any(os.path.dirname(path), present)}
        absent = [path for path in inside if not grants.within_any(path, present)]
        return cls(folders, aside, sorted(set(places)), inodes, links, sorted(absent))

    def would_sweep(self, path: str) -> bool:
        """Whether a file at this real path would count as new and granting."""
        if grants.within_any(path, self.inodes):
            return False
        inside = [path.removeprefix(folder) for folder in self.folders if grants.within_any(path, [folder])]
        has_such_a_name = any(not _NAMES.isdisjoint(relative.split("/")) for relative in inside)
        return has_such_a_name or grants.within_any(path, self.absent)

    def exposed(self) -> list[str]:
        """What has been replaced or removed from outside the sandbox, which lifts a mount."""
        return [path for path, inode in self.inodes.items() if _inode(path) != inode]

    def sweep(self, walker: FolderWalker) -> dict[str, str]:
        """Set aside what is new. Returns a sentence for each path."""
        said = {}
        for path, target in self.links.items():
            if not os.path.islink(path) or os.readlink(path) != target:
                moved = self._set_aside(path) if os.path.lexists(path) else ""
                with suppress(OSError):
                    os.symlink(target, path)
                said[path] = f"The link {path} changed while a sandboxed command ran, and was put back. {moved}".strip()
        for path in self._new(walker):
            if os.path.lexists(path):
                said[path] = self._set_aside(path)
        return said

    def _new(self, walker: FolderWalker) -> list[str]:
        new = list(self.absent)
        for listing in _listings(self.folders, walker):
            for path in _named_in(listing):
                if path not in self.links and not grants.within_any(path, self.inodes):
                    new += self._granting_parts(path)
        return new

    def _granting_parts(self, path: str) -> list[str]:
        name = os.path.basename(path).lower()
        if os.path.islink(path) or name in grants.AGENT_FILES:
            return [path]
        if name != ".git":
            return grants.agent_parts(path)
        if os.path.isdir(path):
            return list(_active_parts_of_repository(path))
        # A file that points at the real folder, as in a worktree or a submodule.
        pointed_at = os.path.join(os.path.dirname(path), _start_of(path).removeprefix("gitdir: ").rstrip("\n"))
        return [] if grants.within_any(os.path.realpath(pointed_at), self.inodes) else [path]

    def _set_aside(self, path: str) -> str:
        unique = os.urandom(4).hex()
        # It loses its name first, in one step: copying it to another disk may fail half way.
        place = f"{path}.set-aside-{unique}"
        try:
            _rename(path, place)
        except OSError as error:
            return f"{path} can grant or start something, and could not be moved away ({error.strerror}). Check it."
        with suppress(OSError):
            make_folder(Path(self.aside, unique))
            place = shutil.move(place, os.path.join(self.aside, unique, os.path.basename(path)))
            if os.path.basename(os.path.dirname(path)) in grants.AGENT_FOLDERS:
                os.rmdir(os.path.dirname(path))
        return (
            f"{path} appeared while a sandboxed command ran. Such a file can grant permissions or start programs, "
            f"so it needs approval, and was moved to {place}."
        )


def _listings(folders: list[str], walker: FolderWalker) -> Iterator[FolderContents]:
    for folder in folders:
        yield from walker.walk(folder, lambda path: os.path.basename(path) not in _NAMES)


def _named_in(listing: FolderContents) -> Iterator[str]:
    names = (_NAMES & listing.files) | (_NAMES & listing.folders)
    if not listing.files and not listing.folders:  # it may be a folder that can be entered but not listed
        names = frozenset(name for name in _NAMES if os.path.lexists(os.path.join(listing.path, name)))
    return (os.path.join(listing.path, name) for name in sorted(names))


def _active_parts_of_repository(git_folder: str) -> Iterator[str]:
    """A new repository may stay, but not what would make the next `git status` or `git commit` start a program."""
    config = os.path.join(git_folder, "config")
    hooks = os.path.join(git_folder, "hooks")
    text = _start_of(config)
    lines = filter(None, map(str.strip, text.split("\n")))
    is_plain = len(text) < _LARGEST_CONFIG and all(map(_PLAIN_GIT_SETTING.fullmatch, lines))
    if os.path.islink(config) or not is_plain:
        yield config
    yield from (os.path.join(git_folder, name) for name in ("commondir", "config.worktree", "modules"))
    try:
        if os.path.islink(hooks) or not all(name.endswith(".sample") for name in os.listdir(hooks)):
            yield hooks
    except OSError:
        yield hooks


def _start_of(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, encoding="latin-1") as file:
            return file.read(_LARGEST_CONFIG)
    except OSError:
        return "unreadable"


def _inode(path: str) -> int:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return 0


def _rename(path: str, name: str) -> None:
    try:
        os.rename(path, name)
    except PermissionError:
        folder = os.path.dirname(path)
        os.chmod(folder, os.stat(folder).st_mode | 0o700)  # the command may have locked it
        os.rename(path, name)


def sweep_after_keepwarm() -> None:
    """The program that runs if Keepwarm has died: its input is a baseline, and its argument the command's session."""
    baseline = Baseline(**json.load(sys.stdin))
    for session in map(int, sys.argv[1:]):
        while posix.session_groups(session):
            posix.end_session(session, force=True)
            time.sleep(0.01)
    baseline.sweep(FolderWalker())
