"""Completing /commands and @files."""

import heapq
import os
import re
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from keepwarm.display import safe
from keepwarm.ui.rows import one_line

_MOST_FILES = 50_000
_MOST_OFFERED = 30
_FRESH = 5  # seconds for which a listing is used again


class _Rank(NamedTuple):
    """The lowest comes first."""

    begins_otherwise: bool
    is_scattered: bool
    length: int


class Completions(Completer):
    def __init__(self, root: Callable[[], Path], commands: Callable[[], dict[str, str]]) -> None:
        self._root = root
        self._commands = commands
        self._paths: list[str] = []  # a folder's ends in a slash
        self._listed_at: float | None = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if re.fullmatch(r"/[^\s/]*", before):
            for name, about in self._commands().items():
                if name.startswith(before[1:]) and name.isprintable():
                    yield Completion(f"/{name}", -len(before), display_meta=safe(one_line(about)))
        elif found := re.search(r"(?<!\S)@(\S*)$", before[-300:]):
            for name in self._matching(found[1].lower()):
                escaped = re.sub(r"([ (\\])", r"\\\1", name)
                ending = "" if name.endswith("/") else " "  # so that typing can go on into a folder
                yield Completion(f"@{escaped}{ending}", -len(found[0]), display=name)

    def _matching(self, wanted: str) -> list[str]:
        """Names that begin so, then paths that hold the text, then those with its letters in order."""
        if self._listed_at is None or time.monotonic() - self._listed_at > _FRESH:
            self._paths = _listing(self._root())
            self._listed_at = time.monotonic()
        in_order = re.compile("".join(f"[^{letter}]*{letter}" for letter in map(re.escape, wanted)))

        def rank(path: str) -> _Rank:
            name = os.path.basename(path.rstrip("/"))
            return _Rank(
                begins_otherwise=not name.lower().startswith(wanted),
                is_scattered=wanted not in path.lower(),
                length=len(path),
            )

        candidates = (path for path in self._paths if in_order.match(path.lower()))
        return heapq.nsmallest(_MOST_OFFERED, candidates, key=rank)


def _listing(root: Path) -> list[str]:
    from keepwarm.workspace.tree import walk

    prefix = os.path.join(root, "")
    files = [path.removeprefix(prefix) for path in islice(walk(root, root), _MOST_FILES)]
    folders = set()
    for file in files:
        folder = os.path.dirname(file)
        while folder and f"{folder}/" not in folders:
            folders.add(f"{folder}/")
            folder = os.path.dirname(folder)
    return [path for path in (*files, *sorted(folders)) if path.isprintable()]
