"""Completing /commands and @files."""

import heapq
import os
import re
import time
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from keepwarm.display import safe
from keepwarm.ui.rows import one_line

_MOST_FILES, _MOST_OFFERED = 50_000, 30
_FRESH = 5  # seconds for which a listing is used again


class Completions(Completer):
    def __init__(self, root: Callable[[], Path], commands: Callable[[], dict[str, str]]) -> None:
        self._root, self._commands = root, commands
        self._files: list[str] = []
        self._listed_at: float | None = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if re.fullmatch(r"/[^\s/]*", before):
            for name, about in self._commands().items():
                if name.startswith(before[1:]) and name.isprintable():
                    yield Completion(f"/{name}", -len(before), display_meta=safe(one_line(about)))
        elif found := re.search(r"(?<!\S)@(\S*)$", before[-300:]):
            for name in self._matching(found[1].lower()):
                yield Completion("@" + re.sub(r"([ (\\])", r"\\\1", name) + " ", -len(found[0]), display=name)

    def _matching(self, wanted: str) -> list[str]:
        """Names that begin so, then paths that hold the text, then those with its letters in order."""
        if self._listed_at is None or time.monotonic() - self._listed_at > _FRESH:
            from keepwarm.workspace.tree import walk

            root = self._root()
            skipped = len(os.path.join(root, ""))
            paths = islice(walk(root, root), _MOST_FILES)
            self._files = [name for path in paths if (name := path[skipped:]).isprintable()]
            self._listed_at = time.monotonic()
        in_order = re.compile("".join(f"[^{letter}]*{letter}" for letter in map(re.escape, wanted)))

        def rank(name: str) -> tuple[bool, bool, int]:
            return not os.path.basename(name).lower().startswith(wanted), wanted not in name.lower(), len(name)

        return heapq.nsmallest(_MOST_OFFERED, (name for name in self._files if in_order.match(name.lower())), key=rank)
