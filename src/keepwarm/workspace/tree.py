"""The files of a project, as git would see them, in an order that does not depend on the file system."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from keepwarm.errors import ToolError
from keepwarm.workspace.ignore import Patterns
from keepwarm.workspace.text import load

_compiled = lru_cache(maxsize=256)(Patterns)


class _IgnoreFile(NamedTuple):
    folder: str  # that its patterns are relative to, with a slash at the end
    patterns: Patterns


Rules = tuple[_IgnoreFile, ...]  # the innermost first


class Listing(NamedTuple):
    """One folder's entries that are not ignored, each sorted, and the rules that hold below it."""

    files: Iterator[str]
    folders: Iterator[str]
    rules: Rules


def walk(root: Path, where: Path) -> Iterator[str]:
    """Absolute paths of the regular files under `where` that are not ignored, by name. Links are not followed."""
    stack = [(os.path.join(where, ""), inherited_rules(root, where))]
    while stack:
        folder, rules = stack.pop()
        files, folders, rules = scan(folder, rules)
        yield from (folder + name for name in files)
        stack += [(f"{folder}{name}/", rules) for name in reversed(list(folders))]


def scan(folder: str, rules: Rules) -> Listing:
    files = []
    folders = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.name)
            elif entry.is_file(follow_symlinks=False):
                files.append(entry.name)
    if ".git" in folders or ".git" in files:
        rules = _own_rules(folder)  # A repository is not subject to the one around it.
    elif ".gitignore" in files:
        rules = _own_rules(folder) + rules
    return Listing(
        (name for name in sorted(files) if name != ".git" and not _ignored(folder + name, rules)),
        (name for name in sorted(folders) if name != ".git" and not _ignored(f"{folder}{name}/", rules)),
        rules,
    )


def inherited_rules(root: Path, where: Path) -> Rules:
    """The rules from above `where`, up to its repository or else to `root`. None if they ignore `where` itself."""
    top = next((folder for folder in where.parents if os.path.exists(folder / ".git")), root)
    rules: Rules = ()
    for folder, child in pairwise([*reversed(where.parents), where]):
        if folder.is_relative_to(top):
            rules = _own_rules(os.path.join(folder, "")) + rules
            if _ignored(f"{child}/", rules):
                rules = ()  # Whoever names an ignored folder wants to see what is in it.
    return rules


def _own_rules(folder: str) -> Rules:
    rules = []
    for name in (".gitignore", ".git/info/exclude"):
        if os.path.isfile(folder + name):
            with suppress(ToolError):
                lines = load(Path(folder, name), name).lines
                rules.append(_IgnoreFile(folder, _compiled(tuple(lines))))
    return tuple(rules)


def _ignored(path: str, rules: Rules) -> bool:
    for file in rules:
        verdict = file.patterns.verdict(path.removeprefix(file.folder))
        if verdict is not None:
            return verdict
    return False
