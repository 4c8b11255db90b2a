"""A map of the project for the model: its folders, then its most used files with their main names.

Vendored and generated code gets only the tokens that the project's own has no use for.
Counts bound the work, so the same tree gives the same bytes. The clock is only a last resort.
"""

import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from posixpath import basename, dirname, join, split

from msgspec import Struct

from keepwarm.workspace.origin import Origin, Origins
from keepwarm.workspace.ranking import Outlined, rank
from keepwarm.workspace.text import printable
from keepwarm.workspace.tree import Rules, inherited_rules, scan

MAX_FOLDERS = 1_500
MAX_FILES = 10_000
MAX_IN_FOLDER = 500
_OVERVIEW_SHARE = 0.4
_NOT_THE_PROJECT = {"node_modules", "__pycache__", "site-packages", "venv"}
_LANDMARK = re.compile(r"README|Makefile|package\.json|pyproject\.toml|setup\.py|Cargo\.toml|go\.mod|pom\.xml|CMake")
# Each match is about one token: a pronounceable piece of a word, a few capitals or digits, a sign, a byte.
_TOKEN = re.compile(
    rb"[ _./]?(?:[A-Z]?(?:[b-df-hj-np-tv-z]{0,2}[aeiouy]{1,2}){1,2}[b-df-hj-np-tv-z]{0,2}|[A-Za-z]{1,2})|\d{1,3}|(?s:.)"
)
_LANDMARKS, _TOP_FOLDERS, _THE_REST, _FOREIGN = range(4)  # the ranks of entries
_NAMES_TITLE = "Most used files and their main names:"


class _Survey(Struct, frozen=True):
    paths: list[str]  # relative, the shallow ones first
    complete: bool


class _Entry(Struct, frozen=True):
    """A file or folder that the overview could show."""

    parent: str
    name: str
    files: int  # in a folder; 0 for a file
    rank: int  # A lower rank always comes first.
    weight: float  # Within a rank, how much it tells of the project.

    @property
    def label(self) -> str:
        return f"{_quoted(self.name)}/({self.files})" if self.files else _quoted(self.name)


def repo_map(
    root: Path, cache: Path, tokens: int = 500, seconds: float = 1.0, hidden: Callable[[Path], bool] | None = None
) -> str:
    """The map, in at most about `tokens`; empty if there is nothing to show. `hidden` files are left out."""
    if tokens <= 0:
        return ""
    start = time.monotonic()
    origins = Origins(root)
    survey = _survey(root, origins, start + seconds / 2)
    readable = [path for path in survey.paths if not (hidden and hidden(root / path))]
    ranked = rank(root, readable, origins, cache, max(tokens // 12, 10), start + seconds * 0.9)
    entries = _entries(readable, origins)
    title = "Folders (file counts):" if survey.complete else "Folders (file counts, of a partial scan):"
    tokens = int(tokens * 0.95) - _cost(title)  # Random names cost a little more than the estimate.

    own = [file for file in ranked if origins.of(file.path) < Origin.FOREIGN]
    reserved = _cost(_overview(entries, [], int(tokens * _OVERVIEW_SHARE)))
    named = _shortlist(own, tokens - reserved)
    if len(named) == len(own):
        own_entries = [entry for entry in entries if entry.rank < _FOREIGN]
        reserved = max(reserved, _cost(_overview(own_entries, named, tokens)))
        with_foreign = _shortlist(ranked, tokens - reserved)
        if [file.path for file in with_foreign[: len(own)]] == [file.path for file in own]:
            named = with_foreign

    names = _names(named)
    overview = _overview(entries, named, tokens - _cost(names))
    return "\n".join(filter(None, [overview and title, overview, names]))


def _cost(text: str) -> int:
    """An estimate of the tokens in `text` and the separator after it, on the high side."""
    return len(_TOKEN.findall(text.encode())) + 1


def _survey(root: Path, origins: Origins, deadline: float) -> _Survey:
    top = join(root, "")
    own = deque([("", inherited_rules(root, root))])
    foreign: deque[tuple[str, Rules]] = deque()
    paths: list[str] = []
    complete = True
    for _ in range(MAX_FOLDERS):
        queue = own or foreign
        if not queue or len(paths) >= MAX_FILES or time.monotonic() > deadline:
            break
        folder, rules = queue.popleft()
        files, folders, rules = scan(top + folder, rules)
        paths += [folder + name for name in islice(files, MAX_IN_FOLDER) if not name.startswith(".")]
        for name in islice(folders, MAX_IN_FOLDER):
            if not name.startswith(".") and name not in _NOT_THE_PROJECT:
                inner = f"{folder}{name}/"
                waiting = foreign if origins.of(inner) == Origin.FOREIGN else own
                waiting.append((inner, rules))
        complete = complete and not any(files) and not any(folders)
    return _Survey(paths, complete and not own and not foreign)


def _entries(paths: list[str], origins: Origins) -> list[_Entry]:
    """Every folder and file, with what tells the most about the project first."""
    entries = [*_folders(paths, origins), *_files(paths, origins)]
    return sorted(entries, key=lambda entry: (entry.rank, -entry.weight, entry.parent, entry.name))


def _folders(paths: list[str], origins: Origins) -> Iterator[_Entry]:
    counts: Counter[str] = Counter()
    for folder, count in Counter(map(dirname, paths)).items():
        while folder:
            counts[folder] += count
            folder = dirname(folder)
    for path, count in counts.items():
        parent, name = split(path)
        weight = count / 2 ** path.count("/")
        if origins.of(f"{parent}/") == Origin.SUPPORT:
            weight /= 10
        if not parent:
            is_foreign = origins.of(f"{path}/") == Origin.FOREIGN
            yield _Entry(parent, name, count, _TOP_FOLDERS, 0 if is_foreign else weight)
        else:
            yield _Entry(parent, name, count, _rank(origins.of(f"{path}/")), weight)


def _files(paths: list[str], origins: Origins) -> Iterator[_Entry]:
    taken: Counter[str] = Counter()
    for path in paths:
        parent, name = split(path)
        taken[parent] += 1
        weight = 0.2 / (1 + taken[parent] / 10)
        if origins.of(path) == Origin.SUPPORT:
            weight /= 10
        if not parent:
            weight *= 10
        is_landmark = not parent and _LANDMARK.match(name)
        yield _Entry(parent, name, 0, _LANDMARKS if is_landmark else _rank(origins.of(path)), weight)


def _rank(origin: Origin) -> int:
    return _FOREIGN if origin == Origin.FOREIGN else _THE_REST


def _overview(entries: list[_Entry], named: list[Outlined], tokens: int) -> str:
    """A line for each folder. An ellipsis marks those that hold more than is shown here or among the names."""
    shown_elsewhere = {file.path for file in named}
    entries = [entry for entry in entries if join(entry.parent, entry.name) not in shown_elsewhere]
    totals = Counter(entry.parent for entry in entries)
    chosen: defaultdict[str, list[str]] = defaultdict(list)
    for entry in entries:
        tokens -= _cost(" " + entry.label) - 1
        if entry.parent not in chosen:
            tokens -= _cost(f"{_quoted(entry.parent)}/: …")
        if tokens < 0:
            break
        chosen[entry.parent].append(entry.label)
    lines = []
    for parent, labels in sorted(chosen.items()):
        more = " …" if len(labels) < totals[parent] else ""
        lines.append(f"{_quoted(parent) or '.'}/: {' '.join(sorted(labels))}{more}")
    return "\n".join(lines)


def _shortlist(ranked: list[Outlined], tokens: int) -> list[Outlined]:
    """The best files that fit. Better files keep more of their names."""
    fewest = max(tokens // 100, 3)
    tokens -= _cost(_NAMES_TITLE)
    chosen = []
    folders = set()
    for place, whole in enumerate(ranked):
        file = Outlined(whole.path, whole.names[: fewest + max(4 - place // 2, 1)])
        folder = dirname(file.path)
        cost = _cost(_line(file))
        if folder not in folders:
            cost += _cost(f"{_quoted(folder)}/")
        if cost <= tokens:
            tokens -= cost
            chosen.append(file)
            folders.add(folder)
    return chosen


def _names(files: list[Outlined]) -> str:
    if not files:
        return ""
    lines = [_NAMES_TITLE]
    for folder in sorted({dirname(file.path) for file in files}):
        lines.append(f"{_quoted(folder) or '.'}/")
        lines += [_line(file) for file in files if dirname(file.path) == folder]
    return "\n".join(lines)


def _line(file: Outlined) -> str:
    return f" {_quoted(basename(file.path))}: {' '.join(file.names)}"


def _quoted(name: str) -> str:
    """Spaces part the names in the map, and angle brackets could pass for the tags of the prompt around it."""
    return repr(name).replace("<", r"\x3c") if " " in name or "<" in name else printable(name)
