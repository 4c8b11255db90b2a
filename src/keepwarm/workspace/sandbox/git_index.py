"""Keeping git in the sandbox from noticing that tracked files are hidden.

It would take a hidden folder for deleted, and `git diff` would then print all that the folder held. So the sandbox
gets a copy of the index in which those files are marked as not checked out.
"""

import os
import shutil
import tempfile
from collections.abc import Collection

from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.workspace.grants import repository_around, within_any
from keepwarm.workspace.probe import ProbeTooLong, names_from

_NAMES_AT_ONCE = 1_000


class MarkedIndex(Struct, frozen=True):
    git_folder: str
    copy: str


def marked_index(folder: str, hidden: Collection[str], home: str, store: str) -> MarkedIndex | None:
    """None unless the repository around `folder` tracks something hidden. The copy is kept in `store`."""
    top = repository_around(folder)
    if top is None:
        return None
    inside = sorted(path for path in hidden if path != top and within_any(path, [top]))
    if not inside:
        return None
    try:
        tracked = names_from(["git", "--literal-pathspecs", "ls-files", "-z", "--", *inside], top, home)
        if not tracked:
            return None
        git_folder = "".join(names_from(["git", "rev-parse", "--absolute-git-dir"], top, home) or []).rstrip("\n")
        return MarkedIndex(git_folder, _marked_copy(f"{git_folder}/index", tracked, top, home, store))
    except ProbeTooLong:
        raise _failure(top) from None


def _marked_copy(index: str, tracked: list[str], top: str, home: str, store: str) -> str:
    with tempfile.TemporaryDirectory(dir=store) as drafts:
        draft = shutil.copy2(index, drafts)  # with its time, by which git tells what may have changed
        marking = ["git", "-c", "core.hooksPath=/dev/null", "update-index", "--no-split-index", "--skip-worktree", "--"]
        for start in range(0, len(tracked), _NAMES_AT_ONCE):
            names = tracked[start : start + _NAMES_AT_ONCE]
            if names_from([*marking, *names], top, home, variables={"GIT_INDEX_FILE": draft}) is None:
                raise _failure(top)
        copy = os.path.join(store, f"index-{os.stat(top).st_ino}")
        os.replace(draft, copy)
    return copy


def _failure(top: str) -> ToolError:
    return ToolError(
        f"Not run: the sandbox could not hide the denied or secret files of {top} from git. If one of them has a "
        "merge conflict, ask the user to resolve it. Or call again with unsandboxed=true."
    )
