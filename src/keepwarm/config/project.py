"""A subfolder is part of its repository: which folders make up the project that the user has started in."""

import os
from collections.abc import Iterator
from pathlib import Path

from keepwarm.config.folders import Folders, project_key
from keepwarm.store import catalogue

_LONGEST_PATH = 4_200


def folders_up(root: Path, home: Path) -> list[Path]:
    """From `root` up to the top of its repository. The home folder is never that top, nor is one above it."""
    home = home.resolve()
    way = [root]
    for parent in root.parents:
        if home.is_relative_to(parent):
            break
        way.append(parent)
    marked = [folder for folder in way if os.path.lexists(folder / ".git")]
    # The sandbox puts an empty .git where there is none. That must not cut a subfolder off from the rules above it.
    real = [folder for folder in marked if not _is_empty_folder(folder / ".git")]
    candidates = real or marked or [root]
    return way[: way.index(candidates[0]) + 1]


def sessions_of(folders: Folders, root: Path) -> Iterator[Path]:
    """The logs of the sessions begun in `root`, then in each folder around it, then below it. The newest come first."""
    for folder in folders_up(root, folders.home):
        yield from catalogue.newest_first(folders.sessions / project_key(folder))
    below: dict[Path, bool] = {}  # for each folder of logs
    for log in catalogue.newest_first(folders.sessions, "*/*.jsonl"):
        if log.parent not in below:
            begun_in = catalogue.root_of(log)
            if begun_in is None:
                continue
            below[log.parent] = is_subfolder(begun_in, root, folders.home)
        if below[log.parent]:
            yield log


def is_subfolder(folder: Path, root: Path, home: Path) -> bool:
    """Whether it lies below `root`, in the same repository."""
    return root in folder.parents and root in folders_up(folder, home)


def or_from_main_checkout(path: Path, repository: Path) -> Path:
    """A worktree lacks untracked files. Where it lacks a settings file, the main checkout's stands in."""
    pointer = repository / ".git"
    if os.path.lexists(path) or not os.path.isfile(pointer):
        return path
    try:
        with pointer.open("rb") as file:
            line = os.fsdecode(file.readline(_LONGEST_PATH)).strip()
    except OSError:
        return path
    main, is_worktree, _ = line.removeprefix("gitdir: ").rpartition("/.git/worktrees/")
    if not is_worktree or "\0" in main:
        return path
    return Path(os.path.normpath(repository / main)) / path.relative_to(repository)


def _is_empty_folder(path: Path) -> bool:
    try:
        return not os.listdir(path)
    except OSError:
        return False
