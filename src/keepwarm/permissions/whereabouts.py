"""Where the next part of a command line runs."""

import os
from collections.abc import Sequence

from keepwarm.permissions.paths import resolve
from keepwarm.permissions.touches import spellings

_MOST_FOLDERS = 16


class Whereabouts:
    """A cd may fail or end with its subshell, so later parts are judged in every folder that they could run in."""

    def __init__(self, folders: Sequence[str]) -> None:
        self.folders = list(folders)
        self.left: list[str] = []  # those that `cd -` or popd may return to
        self._made: set[str] = set()  # by mkdir, earlier in the line

    def paths(self, names: Sequence[str]) -> list[str]:
        """Each name in each folder."""
        return [os.path.join(folder, name) for folder in self.folders for name in names]

    def note_made(self, names: Sequence[str]) -> None:
        for path in map(resolve, self.paths(names)):
            while not os.path.lexists(path):
                self._made.add(path)
                path = os.path.dirname(path)

    def may_enter(self, targets: Sequence[str]) -> bool:
        return all(os.access(path, os.X_OK) for path in self.paths(targets) if "\0" not in path)

    def enter(self, targets: Sequence[str], *, certain: bool) -> bool:
        """If the cd is `certain` to have worked whenever a later part runs, those run nowhere else.

        Returns false if there are now too many folders to keep track of.
        """
        reached = [spelling for path in self.paths(targets) for spelling in spellings(path)]
        present = [folder for folder in reached if os.path.isdir(folder) or folder in self._made]
        has_surely_left = certain and present == reached
        possible = list(dict.fromkeys(present if has_surely_left else self.folders + present))
        self.left = list(dict.fromkeys(self.left + self.folders))
        self.folders = possible[-_MOST_FOLDERS:]
        return len(possible) <= _MOST_FOLDERS
