"""Which files can grant a permission or start a program. The model changes none of them unasked."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from keepwarm import regex
from keepwarm.errors import ToolError
from keepwarm.workspace.probe import ProbeTooLong, names_from

AGENT_FOLDERS = (".keepwarm", ".claude", ".agents", ".codex")
AGENT_FILES = (".mcp.json", ".claude.json")
_DEFINITIONS = ("skills", "commands", "agents", "rules", "hooks", "plugins", "prompts")
_SETTINGS_FILES = ("settings.json", "settings.local.json", "config.toml", "hooks.json")
_SETTINGS = regex.lazy(
    r"(?:^|/)(?:\.keepwarm|\.mcp\.json|\.claude\.json|\.claude/settings[^/]*\.json|\.codex/config\.toml)(?:/|$)"
)
_DEFINITION = regex.lazy(rf"(?:^|/)\.(?:claude|agents|codex)(?:$|/(?:{'|'.join(_DEFINITIONS)}|hooks\.json)(?:/|$))")
# A git hook that one of these tools has installed runs whatever the file says.
_HOOK_LISTS = (".pre-commit-config.yaml", "lefthook.yml", ".lefthook.yml", "lefthook-local.yml")
_DEEPEST_LINK = 3


def is_settings(path: str) -> bool:
    """Whether a path is named as an agent's settings are. They may hold keys, so reading them is guarded too."""
    return _SETTINGS.search(path.lower()) is not None


def is_definition(path: str) -> bool:
    """Whether a path is named as a skill, command, subagent, rule or hook is, or as the folder that holds them."""
    return _DEFINITION.search(path.lower()) is not None


def within(path: str, folder: str) -> bool:
    """Whether a normalised path is the folder or lies under it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def within_any(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)


def places(root: str, home: str) -> list[str]:
    """Real paths that grant or start something for this project, though their own names may not say so.

    They are where links in the agents' folders lead, and where git's settings send it. Some may not exist yet.
    """
    owners = [root, home]
    repository = repository_around(root)
    if repository:
        owners.append(repository)
    found = [place for owner in dict.fromkeys(owners) for place in agent_places(owner)]
    found += [os.path.realpath(os.path.join(home, name)) for name in (".gitconfig", ".config/git")]
    if repository:
        found += git_places(repository, home)
    return found


def agent_places(owner: str) -> Iterator[str]:
    """The real paths of the settings and definitions that a folder has, or could have."""
    for name in AGENT_FILES:
        yield os.path.realpath(os.path.join(owner, name))
    for name in AGENT_FOLDERS:
        folder = os.path.join(owner, name)
        if not os.path.lexists(folder):
            continue
        for path in agent_parts(folder):
            yield os.path.realpath(path)
            yield from _link_targets(path, _DEEPEST_LINK)


def agent_parts(folder: str) -> list[str]:
    """Where a folder such as .claude keeps its settings and definitions."""
    return [os.path.join(folder, part) for part in (*_SETTINGS_FILES, *_DEFINITIONS)]


def git_places(repository: str, home: str) -> Iterator[str]:
    """The real paths of what a repository obeys: its own files, the settings that they include, and its hooks."""
    git_folder = os.path.join(repository, ".git")
    yield os.path.realpath(git_folder)
    for path in _named_in_git_settings(repository, home, _stamp(os.path.join(git_folder, "config"))):
        yield os.path.realpath(path)
        yield from _link_targets(path, 1)
    hooks = os.path.join(git_folder, "hooks")
    yield os.path.realpath(hooks)
    yield from _link_targets(hooks, 1)
    if os.path.exists(os.path.join(hooks, "pre-commit")):
        yield from (os.path.realpath(os.path.join(repository, name)) for name in _HOOK_LISTS)


@lru_cache(maxsize=256)
def _named_in_git_settings(repository: str, home: str, stamp: int) -> list[str]:
    """`stamp` only tells the cache when to ask again."""
    listing = _ask_git(["config", "--list", "--show-origin", "-z"], repository, home)
    found = []
    if os.path.isfile(os.path.join(repository, ".git")):  # it points at the real folder
        common = _ask_git(["rev-parse", "--git-common-dir"], repository, home)
        found += [os.path.join(repository, path.rstrip("\n")) for path in common]
    for origin, setting in zip(listing[::2], listing[1::2], strict=False):
        file = os.path.join(repository, origin.removeprefix("file:"))
        key, _, value = setting.partition("\n")
        value = re.sub(r"^~(?=/)", lambda _: home, value)
        found.append(file)
        if key == "core.hookspath" and value not in ("", "."):
            found.append(os.path.join(repository, value.removesuffix("/_")))  # husky's hooks are in the folder above
        elif key == "core.fsmonitor" and "/" in value:
            found.append(os.path.join(repository, value))
        elif key.startswith("include") and key.endswith(".path"):
            found.append(os.path.join(os.path.dirname(file), value))
    return list(dict.fromkeys(found))


def _ask_git(arguments: list[str], repository: str, home: str) -> list[str]:
    try:
        return names_from(["git", *arguments], repository, home) or []
    except ProbeTooLong:
        raise ToolError(f"Not run: git does not answer in {repository}, so its hooks cannot be guarded.") from None


def _link_targets(folder: str, depth: int) -> list[str]:
    targets = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                targets.append(os.path.realpath(entry.path))
            elif depth > 1 and entry.is_dir() and entry.name != "node_modules":
                targets += _link_targets(entry.path, depth - 1)
    return targets


def repository_around(folder: str) -> str | None:
    while not os.path.lexists(os.path.join(folder, ".git")):
        if folder == "/":
            return None
        folder = os.path.dirname(folder)
    return folder


def _stamp(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return 0
