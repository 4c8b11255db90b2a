"""Searching and listing a project's files. One walk chooses the files, so ripgrep changes only the speed."""

import asyncio
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.errors import ToolError
from keepwarm.workspace import documents
from keepwarm.workspace.encoding import SURROGATE
from keepwarm.workspace.matching import BadPattern, Hit, Matcher, Searchable, searchable
from keepwarm.workspace.neighbours import Neighbours
from keepwarm.workspace.search_glob import SearchGlob
from keepwarm.workspace.text import MAX_BYTES, missing, printable, require_regular
from keepwarm.workspace.tree import walk

MAX_CHARS = 12_000
MAX_SECONDS = 20.0
MAX_COUNTED = 5_000
_FOOTER_CHARS = 900
_BATCH_CHARS = 100_000  # Well within every system's limit on arguments.


class Found(Struct, frozen=True):
    """A search's result, with and without advice on what the model could try next."""

    text: str
    for_user: str


class SearchView(Struct, frozen=True, kw_only=True):
    """What to show of a search's matches."""

    show: Literal["lines", "files", "counts", "folder"] = "lines"  # "folder" lists one level, and searches nothing
    before: int = 0  # lines around each match
    after: int = 0
    multiline: bool = False  # a match may span lines, and each of them counts as a matching line
    skip: int = 0  # so many matches or files
    limit: int = 0  # none past so many; 0 for as many as fit
    whole: int = 0  # if set, all of the result within this many characters, or else an error


_AS_USUAL = SearchView()


class _Remark(Struct, frozen=True):
    fact: str
    advice: str = ""


async def search(
    root: Path,
    where: Path,
    pattern: str | None,
    glob: str | None,
    env: Mapping[str, str],
    hidden: Callable[[Path], bool],
    wanted: SearchView = _AS_USUAL,
) -> Found:
    """The lines under `where` that match `pattern`, or without one the files. `hidden` is called on a thread."""
    pattern = pattern or ""
    if "\0" in pattern or SURROGATE.search(pattern):
        raise ToolError("The pattern holds a character that is not text. Leave it out, or write it as an escape.")
    if "\n" in pattern:
        wanted = replace(wanted, multiline=True)
    matcher = partial(Matcher, env=env, seconds=MAX_SECONDS, multiline=wanted.multiline)
    job = _Search(root, matcher(pattern), hidden, wanted)
    try:
        return await _in_time(job, where, glob)
    except BadPattern:
        # Models often leave a bracket bare, as in `main(`. If that very text is there, it is what they meant.
        job = _Search(root, matcher(re.escape(pattern)), hidden, wanted, is_plain_text=True)
        found = await _in_time(job, where, glob)
        if not job.has_matches:
            raise
        return found


async def _in_time(job: "_Search", where: Path, glob: str | None) -> Found:
    timer = asyncio.get_running_loop().call_later(MAX_SECONDS, job.matcher.stop)
    try:
        return await asyncio.to_thread(job.find if job.matcher.pattern else job.list_files, where, glob)
    finally:
        timer.cancel()
        job.matcher.stop()


class _Search:
    """One search: what it shows, and what it leaves out."""

    def __init__(
        self,
        root: Path,
        matcher: Matcher,
        hidden: Callable[[Path], bool],
        wanted: SearchView,
        *,
        is_plain_text: bool = False,
    ) -> None:
        self.matcher = matcher
        self._is_plain_text = is_plain_text
        self._wanted = wanted
        self._met = 0  # matches or files, shown or not
        self._root = root
        self._prefix = os.path.join(root, "")
        self._hidden = hidden
        self._lines: list[str] = []
        self._room = wanted.whole or MAX_CHARS - _FOOTER_CHARS
        self._heading = ""
        self._left_out: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()
        self._without_context = 0  # files
        self._glob_took_nothing = False
        self._heeds_gitignore = False
        self._notebooks = _NotebookCopies()

    @property
    def has_matches(self) -> bool:
        return self._met > 0

    def list_files(self, where: Path, glob: str | None) -> Found:
        base = os.path.join(where, "")
        is_one_level = self._wanted.show == "folder" and where.is_dir()
        for path in self._children(where, glob) if is_one_level else self._files(where, glob):
            if not self._offer("", [self._name(path)]):
                child, slash, _ = path.removeprefix(base).partition("/")
                self._left_out[base + child + slash if slash else base] += 1
        return self._report("No files", "files", complete=True)

    def find(self, where: Path, glob: str | None) -> Found:
        with self._notebooks.cleanup:
            batches = _batches(self._text_files(self._files(where, glob)))
            hits = (hit for batch in batches for hit in self.matcher.matches(batch))
            return self._show_lines(hits) if self._wanted.show == "lines" else self._show_files(hits)

    def _show_lines(self, hits: Iterable[Hit]) -> Found:
        around = Neighbours(self._wanted.before, self._wanted.after)
        counted = 0
        for hit in hits:
            self._show(self._heading, around.rest(until=hit))
            path = self._notebooks.original(hit.path)
            is_shown = self._wanted.skip <= self._met and self._has_room()
            rows = around.up_to(hit) if is_shown else []
            if self._offer(self._name(path), [*rows, f"{hit.number}:{hit.text}"]):
                continue
            self._left_out[path] += 1
            counted += 1
            if counted == MAX_COUNTED:
                return self._report("No matches", "matching lines", complete=False)
        self._show(self._heading, around.rest(until=None))
        self._without_context = around.too_large
        return self._report("No matches", "matching lines", complete=True)

    def _show_files(self, hits: Iterable[Hit]) -> Found:
        for path, count in Counter(self._notebooks.original(hit.path) for hit in hits).items():
            row = f"{self._name(path)}:{count}" if self._wanted.show == "counts" else self._name(path)
            if not self._offer("", [row]):
                self._left_out[os.path.join(os.path.dirname(path), "")] += 1
        return self._report("No matches", "files", complete=True)

    def _children(self, folder: Path, glob: str | None) -> list[str]:
        """What is in a folder, whether git ignores it or not. A folder's name ends in a slash."""
        with os.scandir(folder) as entries:
            names = sorted(f"{entry.name}/" if entry.is_dir() else entry.name for entry in entries)
        if glob:
            names = list(filter(SearchGlob(glob, self._root).takes, names))
        return [os.path.join(folder, name) for name in names]

    def _files(self, where: Path, glob: str | None) -> Iterator[str]:
        name = self._name(str(where))
        if not os.path.exists(where):
            raise missing(where, name)
        if not where.is_dir():
            require_regular(where.stat(), name)
            if self.matcher.pattern and documents.is_pdf(where):
                raise ToolError(f"{name} is a PDF, which cannot be searched. read gives its text, by page.")
            yield str(where)
            return
        self._heeds_gitignore = True
        wanted = SearchGlob(glob, self._root) if glob else None
        base = os.path.join(where, "")
        # Models write globs relative to either folder.
        starts = [base, self._prefix] if where.is_relative_to(self._root) else [base]
        self._glob_took_nothing = wanted is not None
        for path in walk(self._root, where):
            if self.matcher.stopped:
                return
            if wanted is None or wanted.takes(*map(path.removeprefix, starts)):
                self._glob_took_nothing = False
                yield path

    def _text_files(self, paths: Iterable[str]) -> Iterator[Searchable]:
        for path in paths:
            # Hidden files are counted without being searched: a count of those that match would give their text away.
            if self._hidden(Path(path)):
                self._skipped["protected"] += 1
                continue
            try:
                file = searchable(self._notebooks.to_search(path))
                is_too_large = self._wanted.multiline and os.path.getsize(path) > MAX_BYTES
            except OSError:
                self._skipped["unreadable"] += 1
                continue
            if not file:
                self._skipped["binary"] += 1
            elif is_too_large:
                self._skipped["too large for a match across lines"] += 1
            else:
                yield file

    def _name(self, path: str) -> str:
        return printable(path.removeprefix(self._prefix) or ".")

    def _has_room(self) -> bool:
        wanted = self._wanted
        return self._room >= 0 and (not wanted.limit or self._met < wanted.skip + wanted.limit)

    def _offer(self, heading: str, rows: list[str]) -> bool:
        """Show one match or file, unless it is to be skipped. False if it has to be left out."""
        is_skipped = self._met < self._wanted.skip
        has_room = self._has_room()
        self._met += 1
        return is_skipped or (has_room and self._show(heading, rows))

    def _show(self, heading: str, rows: list[str]) -> bool:
        lines = rows if heading == self._heading else [heading, *rows]
        self._room -= sum(map(len, lines)) + len(lines)
        if self._room >= 0:
            self._lines += lines
            self._heading = heading
        elif self._wanted.whole:
            raise ToolError(f"The result is over {self._wanted.whole >> 20} MB. Narrow the path, glob or pattern.")
        return self._room >= 0

    def _report(self, nothing: str, things: str, *, complete: bool) -> Found:
        if self._wanted.whole and self.matcher.stopped:
            raise ToolError(f"The search did not end within {MAX_SECONDS:g} s. Narrow the path or the pattern.")
        if self._met and not self._lines:
            nothing = f"None of the {self._met:,} {things} is shown"
        caveat = " Files that .gitignore excludes are left out unless path names them." if self._heeds_gitignore else ""
        lines = self._lines or [f"{nothing}.{caveat}"]
        plain = self._lines or [f"{nothing}."]
        remarks = list(self._remarks(things, complete))
        return Found(
            text="\n".join(lines + [f"[{remark.fact}{remark.advice}]" for remark in remarks]),
            for_user="\n".join(plain + [f"[{remark.fact}]" for remark in remarks]),
        )

    def _remarks(self, things: str, complete: bool) -> Iterator[_Remark]:
        if self._is_plain_text:
            yield _Remark("The pattern is not a valid regular expression, so it was taken as plain text.")
        if self._left_out:
            places = [f"{self._name(path)} ({count:,})" for path, count in self._left_out.most_common(12)]
            while len(", ".join(places)) > _FOOTER_CHARS // 2:
                places.pop()
            if len(places) < len(self._left_out):
                places.append("…")
            total = f"{self._left_out.total():,}" if complete else f"At least {self._left_out.total():,}"
            fact = f"{total} more {things} left out, in {', '.join(places)}."
            yield _Remark(fact, " Narrow the path, glob or pattern.")
        if self._skipped.keys() - {"binary"} or (self._skipped and not self._lines):
            kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(self._skipped.items()))
            yield _Remark(f"Files not searched: {kinds}.")
        if self._glob_took_nothing and self.matcher.pattern and not self.matcher.stopped:
            yield _Remark("The glob matches no file, so nothing was searched.")
        elif not self._met:
            yield from map(_Remark, self.matcher.pitfalls())
        if self._without_context:
            yield _Remark(f"Files too large to show the lines around a match: {self._without_context:,}.")
        if self.matcher.stopped:
            fact = f"Stopped after {MAX_SECONDS:g} s, so this is incomplete."
            yield _Remark(fact, " Narrow the path or simplify the pattern.")


class _NotebookCopies:
    """A notebook is searched as its cells, so that a match has the text and line number that `read` shows."""

    def __init__(self) -> None:
        self.cleanup = ExitStack()
        self._folder = ""
        self._originals: dict[str, str] = {}

    def to_search(self, path: str) -> str:
        """The path of a copy for a sound notebook, and otherwise `path` itself."""
        if documents.is_notebook(path):
            with suppress(ToolError):
                cells = documents.load(Path(path), path).text
                self._folder = self._folder or self.cleanup.enter_context(tempfile.TemporaryDirectory())
                copy = Path(self._folder, str(len(self._originals)))
                copy.write_bytes(cells.encode())
                self._originals[str(copy)] = path
                return str(copy)
        return path

    def original(self, path: str) -> str:
        return self._originals.get(path, path)


def _batches(files: Iterable[Searchable]) -> Iterator[list[Searchable]]:
    """At least one batch, even if empty, so that a bad pattern is always reported."""
    batch: list[Searchable] = []
    size = 0
    for file in files:
        if size > _BATCH_CHARS:
            yield batch
            batch = []
            size = 0
        batch.append(file)
        size += len(file.path)
    yield batch
