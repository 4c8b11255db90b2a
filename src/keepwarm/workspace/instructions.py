"""AGENTS.md, CLAUDE.md and the user's memory, with the files that they import."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from keepwarm.errors import ToolError
from keepwarm.workspace.secrets import is_secret
from keepwarm.workspace.text import load

_NAMES = ("AGENTS.md", "CLAUDE.md")
_MOST_CHARACTERS = 40_000
_MOST_WITH_IMPORTS = 160_000
_MOST_DEPTH = 5
_CLOCK_TICK_NS = 50_000_000
_FENCE = re.compile(r"^[ \t>]*(`{3,}(?=[^`\n]*$)|~{3,}).*?(?:^[ \t>]*\1[`~]*[ \t]*$|\Z)", re.MULTILINE | re.DOTALL)
_SPAN = re.compile(r"(?<!`)(`+)(?!`)(?:(?!\n\n).)+?(?<!`)\1(?!`)", re.DOTALL)
_IMPORT = re.compile(r"(?<![^\s(])@((?:\\ |[^\s\0])+)")

_Stamp = tuple[int, int, int, int] | None


class _Document:
    """One file and its imports, with what must be looked at to tell that they are unchanged."""

    def __init__(self, path: Path, bounds: Path | None, home: Path | None) -> None:
        self._bounds, self._home = bounds and bounds.resolve(), home
        self._read_at = time.time_ns()
        self._stamps: dict[Path, _Stamp] = {}
        self._seen: set[Path] = set()
        self.text = ""
        self._add(path, "", 0)

    def is_current(self) -> bool:
        # A file written within a tick of being read could change again and keep its stamp.
        return all(
            _stamp(path) == stamp and (stamp is None or stamp[0] < self._read_at - _CLOCK_TICK_NS)
            for path, stamp in self._stamps.items()
        )

    def _add(self, path: Path, name: str, depth: int) -> bool:
        """Append the file and then its imports. False if there is no such file."""
        self._stamps[path] = _stamp(path)
        if not os.path.isfile(path):
            return False
        real = path.resolve()
        if real in self._seen or not self._may_read(path, real):
            return True
        self._seen.add(real)
        if len(self.text) > _MOST_WITH_IMPORTS:
            self.text += f"\n\n[{name} is left out: the imports exceed {_MOST_WITH_IMPORTS:,} characters.]"
            return True
        text = _read(real, name or path.name)
        self.text += f"\n\nImported from {name}:\n\n{text}" if depth else text
        if depth < _MOST_DEPTH:
            for target in _IMPORT.findall(_SPAN.sub("`", _FENCE.sub("", text))):
                self._import(target.replace("\\ ", " "), real.parent, depth + 1)
        return True

    def _import(self, target: str, folder: Path, depth: int) -> None:
        for name in dict.fromkeys([target, target.rstrip(".,;:!?)")]):  # it may end a sentence
            path = self._home / name[2:] if self._home and name.startswith("~/") else folder / name
            if self._add(path, name, depth):
                return

    def _may_read(self, path: Path, real: Path) -> bool:
        """A file that came with a project must not send the user's other files to the provider."""
        if self._bounds is None:
            return True
        if not real.is_relative_to(self._bounds):
            return False
        inside = real.relative_to(self._bounds)
        private = not {".git", ".mcp.json"}.isdisjoint(inside.parts) or inside.match(".keepwarm/*.toml")
        return not (private or is_secret(inside.as_posix()) or is_secret(path.name))


_documents: dict[tuple[Path, Path | None, Path | None], _Document] = {}


def standing(root: Path, user_folder: Path, home: Path) -> dict[str, str]:
    """The instructions that hold everywhere in the project, by path, the most general first."""
    found = [*_first(user_folder, _NAMES, None, home), *_first(user_folder, ("memory.md",), None, home)]
    for folder in (*reversed(root.parents), root):
        found += _first(folder, _NAMES, folder, home)
    return {_label(path, root): text for path, text in found}


def nested(root: Path, path: Path) -> dict[str, str]:
    """The instructions of the folders below the root that lead to `path`, outermost first."""
    root, path = Path(os.path.realpath(root)), Path(os.path.realpath(root / path))
    folders = [folder for folder in (*reversed(path.parents), path) if root in folder.parents]
    return {_label(file, root): text for folder in folders for file, text in _first(folder, _NAMES, root, None)}


def _first(folder: Path, names: tuple[str, ...], bounds: Path | None, home: Path | None) -> Iterator[tuple[Path, str]]:
    """The first of these files that says anything."""
    for name in names:
        key = (folder / name, bounds, home)
        if key not in _documents or not _documents[key].is_current():
            _documents[key] = _Document(*key)
        if text := _documents[key].text:
            yield key[0], text
            return


def _read(path: Path, name: str) -> str:
    try:
        text = load(path, name).text.replace("\r", "\n").strip()
    except ToolError as error:
        return f"[{name} could not be read: {error}]"
    if len(text) <= _MOST_CHARACTERS:
        return text
    return f"{text[:_MOST_CHARACTERS]}\n\n[{name} is cut at {_MOST_CHARACTERS:,} characters. Read it for the rest.]"


def _label(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)


def _stamp(path: Path) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino
