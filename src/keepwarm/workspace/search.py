"""Searching and listing a project's files. One walk chooses the files, so ripgrep changes only the speed."""

import asyncio
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from keepwarm.errors import ToolError
from keepwarm.workspace.ignore import Patterns
from keepwarm.workspace.matching import Matcher
from keepwarm.workspace.text import SNIFF_BYTES, SURROGATE, encoding_of, is_binary, missing, printable, require_regular
from keepwarm.workspace.tree import walk

MAX_CHARS = 12_000
MAX_SECONDS = 20.0
MAX_COUNTED = 5_000
_FOOTER_CHARS = 900
_BATCH_CHARS = 100_000  # Well within every system's limit on arguments.
_BRACES = re.compile(r"\{([^{}]*)\}")


async def search(
    root: Path,
    where: Path,
    pattern: str | None,
    glob: str | None,
    env: Mapping[str, str],
    hidden: Callable[[Path], bool],
) -> str:
    """The lines under `where` that match `pattern`, or without one the files. `hidden` is called on a thread."""
    if pattern and ("\n" in pattern or "\0" in pattern or SURROGATE.search(pattern)):
        raise ToolError("The pattern holds a line break or a character that is not text. A match lies within one line.")
    job = _Search(root, Matcher(pattern or "", env, MAX_SECONDS), hidden)
    timer = asyncio.get_running_loop().call_later(MAX_SECONDS, job.matcher.stop)
    try:
        return await asyncio.to_thread(job.find if pattern else job.list_files, where, glob)
    finally:
        timer.cancel()
        job.matcher.stop()


class _Search:
    """One search: what it shows, and what it leaves out."""

    def __init__(self, root: Path, matcher: Matcher, hidden: Callable[[Path], bool]) -> None:
        self.matcher = matcher
        self._root = root
        self._prefix = os.path.join(root, "")
        self._hidden = hidden
        self._lines: list[str] = []
        self._room = MAX_CHARS - _FOOTER_CHARS
        self._heading = ""
        self._left_out: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()

    def list_files(self, where: Path, glob: str | None) -> str:
        base = os.path.join(where, "")
        for path in self._files(where, glob):
            if not self._show("", self._name(path)):
                child, slash, _ = path.removeprefix(base).partition("/")
                self._left_out[base + child + slash if slash else base] += 1
        return self._report("No files", "files", complete=True)

    def find(self, where: Path, glob: str | None) -> str:
        counted = 0
        for batch in _batches(filter(self._searchable, self._files(where, glob))):
            for path, number, text in self.matcher.matches(batch):
                if not self._show(self._name(path), f"{number}:{text}"):
                    self._left_out[path] += 1
                    if (counted := counted + 1) == MAX_COUNTED:
                        return self._report("", "matching lines", complete=False)
        return self._report("No matches", "matching lines", complete=True)

    def _files(self, where: Path, glob: str | None) -> Iterator[str]:
        name = self._name(str(where))
        if not os.path.exists(where):
            raise missing(where, name)
        if not where.is_dir():
            require_regular(where.stat(), name)
            yield str(where)
            return
        patterns, base = _globs(glob) if glob else None, os.path.join(where, "")
        for path in walk(self._root, where):
            if self.matcher.stopped:
                return
            # Models write globs relative to either folder.
            names = (path.removeprefix(base), path.removeprefix(self._prefix))
            if patterns is None or set(map(patterns.verdict, names)) - {None} == {True}:
                yield path

    def _searchable(self, path: str) -> bool:
        # Hidden files are counted without being searched: a count of those that match would give their text away.
        if self._hidden(Path(path)):
            self._skipped["protected"] += 1
            return False
        try:
            with open(path, "rb", buffering=0) as file:
                head = file.read(SNIFF_BYTES)
        except OSError:
            self._skipped["unreadable"] += 1
            return False
        if kind := "binary" if is_binary(head) else "UTF-32" if "32" in encoding_of(head)[1] else "":
            self._skipped[kind] += 1
        return not kind

    def _name(self, path: str) -> str:
        return printable(path.removeprefix(self._prefix) or ".")

    def _show(self, heading: str, line: str) -> bool:
        lines = [line] if heading == self._heading else [heading, line]
        self._room -= sum(map(len, lines)) + len(lines)
        if self._room >= 0:
            self._lines += lines
            self._heading = heading
        return self._room >= 0

    def _report(self, nothing: str, things: str, *, complete: bool) -> str:
        lines = self._lines or [f"{nothing}. Files that .gitignore excludes are left out unless path names them."]
        if self._left_out:
            places = [f"{self._name(path)} ({count:,})" for path, count in self._left_out.most_common(12)]
            while len(", ".join(places)) > _FOOTER_CHARS // 2:
                places.pop()
            listed = ", ".join(places + ["…"] * (len(places) < len(self._left_out)))
            total = f"{'' if complete else 'At least '}{self._left_out.total():,}"
            lines.append(f"[{total} more {things} left out, in {listed}. Narrow the path, glob or pattern.]")
        if self._skipped.keys() - {"binary"} or (self._skipped and not self._lines):
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self._skipped.items()))
            lines.append(f"[Files not searched: {kinds}.]")
        if self.matcher.stopped:
            lines.append(
                f"[Stopped after {MAX_SECONDS:g} s, so this is incomplete. Narrow the path or simplify the pattern.]"
            )
        return "\n".join(lines)


def _batches(paths: Iterable[str]) -> Iterator[list[str]]:
    """At least one batch, even if empty, so that a bad pattern is always reported."""
    batch: list[str] = []
    size = 0
    for path in paths:
        if size > _BATCH_CHARS:
            yield batch
            batch, size = [], 0
        batch.append(path)
        size += len(path)
    yield batch


def _globs(glob: str) -> Patterns:
    """A glob in .gitignore syntax, with `{a,b}` for alternatives and a leading `!` for all files but these."""
    pending, globs = [re.sub(r"^(!?)\./", r"\1/", glob)], ["*"] if glob.startswith("!") else []
    while pending:
        if len(pending) + len(globs) // 2 > 1000:
            raise ToolError("The glob has more than 1,000 alternatives. Use a wildcard instead.")
        current = pending.pop()
        if braces := _BRACES.search(current):
            pending += [current[: braces.start()] + choice + current[braces.end() :] for choice in braces[1].split(",")]
        else:
            # A glob that names a folder stands for the files in it.
            sign, body = "!" * current.startswith("!"), current.removeprefix("!").rstrip("/")
            globs += [current, f"{sign}{'' if '/' in body else '**/'}{body}/**"]
    return Patterns(tuple(globs))
