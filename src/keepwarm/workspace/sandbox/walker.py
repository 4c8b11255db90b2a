"""Walking the working folders again and again, at the cost of one stat for each folder that has not changed."""

import os
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator

from msgspec import Struct, field

from keepwarm.workspace.secrets import DEPENDENCY_FOLDERS

# They are large, and hold nothing that Keepwarm loads.
NOT_ENTERED = frozenset({".git", "__pycache__", *DEPENDENCY_FOLDERS})
_COARSEST_CLOCK_NS = 2_000_000_000


class FolderContents(Struct, frozen=True):
    path: str
    files: frozenset[str] = frozenset()  # links too
    folders: frozenset[str] = frozenset()
    changed_ns: int | None = None  # None if it may change again without that showing
    # By the rules in force, the entries that are to be hidden or protected. It is forgotten when the folder changes.
    notable: dict[Hashable, list[str]] = field(default_factory=dict)


class FolderWalker:
    def __init__(self) -> None:
        self._known: dict[str, FolderContents] = {}

    def walk(self, top: str, enters: Callable[[str], bool]) -> Iterator[FolderContents]:
        """Shallow folders first. `enters` is asked about a folder only after the one above it has been yielded."""
        waiting = deque([top])
        while waiting:
            listing = self._list(waiting.popleft())
            yield listing
            inner = (os.path.join(listing.path, name) for name in sorted(listing.folders - NOT_ENTERED))
            waiting += filter(enters, inner)

    def _list(self, path: str) -> FolderContents:
        try:
            changed = os.lstat(path).st_ctime_ns
            known = self._known.get(path)
            if known and known.changed_ns == changed:
                return known
            is_settled = changed < time.time_ns() - _COARSEST_CLOCK_NS
            with os.scandir(path) as found:
                entries = list(found)
        except OSError:
            return FolderContents(path)
        folders = frozenset(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
        files = frozenset(entry.name for entry in entries) - folders
        self._known[path] = FolderContents(path, files, folders, changed if is_settled else None)
        return self._known[path]
