"""A map of the project for the model: its folders, then its most used files with their main names.

Counts bound the work, so the same tree gives the same bytes. The clock is only a last resort.
"""

import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from posixpath import dirname, join, split

from keepwarm.workspace.ranking import is_aside, rank
from keepwarm.workspace.text import printable
from keepwarm.workspace.tree import inherited_rules, scan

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
_NAMES_TITLE = "Most used files and their main names:"


def repo_map(
    root: Path, cache: Path, tokens: int = 500, seconds: float = 1.0, hidden: Callable[[Path], bool] | None = None
) -> str:
    """The map, in at most about `tokens`; empty if there is nothing to show. `hidden` files are not read."""
    if tokens <= 0:
        return ""
    start = time.monotonic()
    paths, complete = _survey(root, start + seconds / 2)
    readable = [path for path in paths if not hidden(root / path)] if hidden else paths
    ranked = rank(root, readable, cache, max(tokens // 12, 10), start + seconds * 0.9)
    entries = _entries(paths)
    title = f"Folders (file counts{'' if complete else ', of a partial scan'}):"
    tokens = int(tokens * 0.95) - _cost(title)  # Random names cost a little more than the estimate.
    reserved = _cost(_overview(entries, set(), int(tokens * _OVERVIEW_SHARE)))
    names, named = _names(ranked, tokens - reserved)
    overview = _overview(entries, named, tokens - _cost(names))
    return "\n".join(filter(None, [overview and title, overview, names]))


def _cost(text: str) -> int:
    """An estimate of the tokens in `text` and the separator after it, on the high side."""
    return len(_TOKEN.findall(text.encode())) + 1


def _survey(root: Path, deadline: float) -> tuple[list[str], bool]:
    """Relative paths, shallow ones first, and whether they are all."""
    top = join(root, "")
    queue = deque([("", inherited_rules(root, root))])
    paths: list[str] = []
    complete = True
    for _ in range(MAX_FOLDERS):
        if not queue or len(paths) >= MAX_FILES or time.monotonic() > deadline:
            break
        folder, rules = queue.popleft()
        files, folders, rules = scan(top + folder, rules)
        paths += [folder + name for name in islice(files, MAX_IN_FOLDER) if name[0] != "."]
        inner = (name for name in islice(folders, MAX_IN_FOLDER) if name[0] != "." and name not in _NOT_THE_PROJECT)
        queue += [(f"{folder}{name}/", rules) for name in inner]
        complete = complete and not any(files) and not any(folders)
    return paths, complete and not queue


def _entries(paths: list[str]) -> list[tuple[str, str, int]]:
    """Folder, name in it and number of files (0 for a file), with what tells the most about the project first."""
    direct = Counter(map(dirname, paths))
    counts: Counter[str] = Counter()
    for folder, count in direct.items():
        while folder:
            counts[folder] += count
            folder = dirname(folder)
    weighted = []
    for path, count in counts.items():
        parent, name = split(path)
        weight = count / (10 if is_aside(parent) else 1) / 2 ** path.count("/")
        weighted.append((2 if parent else 0, -weight, parent, name, count))
    turns: Counter[str] = Counter()
    for path in paths:
        parent, name = split(path)
        turns[parent] += 1
        weight = (0.02 if is_aside(path) else 0.2) / (1 + turns[parent] / 10) * (1 if parent else 10)
        weighted.append((-1 if not parent and _LANDMARK.match(name) else 2, -weight, parent, name, 0))
    return [entry[2:] for entry in sorted(weighted)]


def _overview(entries: list[tuple[str, str, int]], named: set[str], tokens: int) -> str:
    """A line for each folder. An ellipsis marks those that hold more than is shown here or among the names."""
    entries = [entry for entry in entries if join(entry[0], entry[1]) not in named]
    totals = Counter(parent for parent, _, _ in entries)
    chosen: defaultdict[str, list[str]] = defaultdict(list)
    for parent, name, count in entries:
        label = f"{_quoted(name)}/({count})" if count else _quoted(name)
        tokens -= _cost(" " + label) - 1 + (0 if parent in chosen else _cost(f"{_quoted(parent)}/: …"))
        if tokens < 0:
            break
        chosen[parent].append(label)
    return "\n".join(
        f"{_quoted(parent) or '.'}/: {' '.join(sorted(labels))}{' …' * (len(labels) < totals[parent])}"
        for parent, labels in sorted(chosen.items())
    )


def _names(ranked: list[tuple[str, list[str]]], tokens: int) -> tuple[str, set[str]]:
    """The best files that fit, under their folders, and their paths. Better files get more names."""
    most = max(tokens // 100, 3)
    tokens -= _cost(_NAMES_TITLE)
    chosen: defaultdict[str, list[str]] = defaultdict(list)
    named = set()
    for place, (path, names) in enumerate(ranked):
        parent, name = split(path)
        line = f" {_quoted(name)}: {' '.join(names[: most + max(4 - place // 2, 1)])}"
        cost = _cost(line) + (0 if parent in chosen else _cost(f"{_quoted(parent)}/"))
        if cost <= tokens:
            tokens -= cost
            chosen[parent].append(line)
            named.add(path)
    lines = [line for parent, files in sorted(chosen.items()) for line in (f"{_quoted(parent) or '.'}/", *files)]
    return "\n".join([_NAMES_TITLE, *lines] if lines else []), named


def _quoted(name: str) -> str:
    """Spaces part the names in the map, and angle brackets could pass for the tags of the prompt around it."""
    return repr(name).replace("<", r"\x3c") if " " in name or "<" in name else printable(name)
