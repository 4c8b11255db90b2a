"""The files of a project, as git would see them, in an order that does not depend on the file system."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from keepwarm.errors import ToolError
from keepwarm.workspace.ignore import Patterns
from keepwarm.workspace.text import load

_compiled = lru_cache(maxsize=256)(Patterns)
# Innermost first: the folder that the rules are relative to, with a slash at its end, and the rules.
Rules = tuple[tuple[str, Patterns], ...]


def walk(root: Path, where: Path) -> Iterator[str]:
    """Absolute paths of the regular files under `where` that are not ignored, by name. Links are not followed."""
    stack = [(os.path.join(where, ""), inherited_rules(root, where))]
    while stack:
        folder, rules = stack.pop()
        files, folders, rules = scan(folder, rules)
        yield from (folder + name for name in files)
        stack += [(f"{folder}{name}/", rules) for name in reversed(list(folders))]


def scan(folder: str, rules: Rules) -> tuple[Iterator[str], Iterator[str], Rules]:
    """One folder's files and folders that are not ignored, each sorted, and the rules that hold below it."""
    files, folders = [], []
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
    return (
        (name for name in sorted(files) if name != ".git" and not _ignored(folder + name, rules)),
        (name for name in sorted(folders) if name != ".git" and not _ignored(f"{folder}{name}/", rules)),
        rules,
    )


def inherited_rules(root: Path, where: Path) -> Rules:
    """The rules from above `where`, up to its repository or else to `root`. None if they ignore `where` itself."""
    above = list(where.parents)
    top = next((folder for folder in above if os.path.exists(folder / ".git")), root)
    rules: Rules = ()
    for folder, child in reversed(list(zip(above, [where, *above], strict=False))):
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
                rules.append((folder, _compiled(tuple(load(Path(folder, name), name).lines))))
    return tuple(rules)


def _ignored(path: str, rules: Rules) -> bool:
    for folder, patterns in rules:
        if (verdict := patterns.verdict(path[len(folder) :])) is not None:
            return verdict
    return False
