"""AGENTS.md, CLAUDE.md and the user's memory, with the files that they import."""

import os
import re
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.workspace.encoding import SURROGATE, encoding_of
from keepwarm.workspace.grants import is_settings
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

Withheld = Callable[[Path], bool]  # whether a permission rule stands against reading a file
Warn = Callable[[str], None]  # takes a sentence for the user, as often as the files are looked at


class _Origin(Struct, frozen=True):
    """An instruction file, and how far its imports may reach."""

    path: Path
    bounds: Path | None  # for a file that came with a project, the folder that it may not leave
    home: Path | None  # what ~/ means, if it may be used


class _Stamp(Struct, frozen=True):
    changed_ns: int
    modified_ns: int
    size: int
    inode: int


class _Document:
    """One file and its imports, with what must be looked at to tell that they are unchanged."""

    def __init__(self, origin: _Origin, withheld: Withheld) -> None:
        self.text = ""
        self.warnings: list[str] = []
        self._origin, self._withheld = origin, withheld
        self._read_at = time.time_ns()
        self._stamps: dict[Path, _Stamp | None] = {}
        self._was_withheld: dict[Path, bool] = {}
        self._seen: set[Path] = set()
        self._add(origin.path, "", 0)

    def is_current(self, withheld: Withheld) -> bool:
        for path, stamp in self._stamps.items():
            # A file written within a tick of being read could change again and keep its stamp.
            is_fresh = stamp is not None and stamp.changed_ns >= self._read_at - _CLOCK_TICK_NS
            if is_fresh or _stamp(path) != stamp:
                return False
        return all(withheld(path) == before for path, before in self._was_withheld.items())

    def _add(self, path: Path, name: str, depth: int) -> bool:
        """Append the file and then its imports. False if there is no such file."""
        self._stamps[path] = _stamp(path)
        if not os.path.isfile(path):
            return False
        real = path.resolve()
        if real in self._seen or not self._may_read(path, real, is_import=depth > 0):
            return True
        self._seen.add(real)
        if len(self.text) > _MOST_WITH_IMPORTS:
            self.text += f"\n\n[{name} is left out: the imports exceed {_MOST_WITH_IMPORTS:,} characters.]"
            return True
        text = self._read(real, name or path.name)
        self.text += f"\n\nImported from {name}:\n\n{text}" if depth else text
        if depth < _MOST_DEPTH:
            prose = _SPAN.sub("`", _FENCE.sub("", text))
            for target in _IMPORT.findall(prose):
                self._import(target.replace("\\ ", " "), real.parent, depth + 1)
        return True

    def _import(self, target: str, folder: Path, depth: int) -> None:
        home = self._origin.home
        for name in dict.fromkeys([target, target.rstrip(".,;:!?)")]):  # it may end a sentence
            path = home / name[2:] if home and name.startswith("~/") else folder / name
            if self._add(path, name, depth):
                return

    def _may_read(self, path: Path, real: Path, *, is_import: bool) -> bool:
        bounds = self._origin.bounds
        if bounds is None and not is_import:
            return True  # the user wrote it for this purpose
        self._was_withheld[path] = self._withheld(path)
        if self._was_withheld[path]:
            self.warnings.append(
                f"{path} is left out of the instructions: a permission rule stands against reading it."
            )
            return False
        if bounds is None:
            return not (is_secret(str(real)) or is_secret(path.name))
        # A file that came with a project must not send the user's other files to the provider.
        if not real.is_relative_to(bounds.resolve()):
            return False
        inside = real.relative_to(bounds.resolve()).as_posix()
        is_private = ".git" in inside.split("/") or (is_settings(inside) and not inside.endswith(".md"))
        return not (is_private or is_secret(inside) or is_secret(path.name))

    def _read(self, path: Path, name: str) -> str:
        try:
            file = load(path, name)
        except ToolError as error:
            self.warnings.append(f"{path} is left out of the instructions: it cannot be read as a text file.")
            return f"[{name} could not be read: {error}]"
        text = file.text.replace("\r", "\n").strip()
        if len(text) > _MOST_CHARACTERS:
            text = text[:_MOST_CHARACTERS]
            text += f"\n\n[{name} is cut at {_MOST_CHARACTERS:,} characters. Read it for the rest.]"
        exact = encoding_of(file.data).decode(file.data)
        if undecoded := SURROGATE.search(exact):
            line = exact.count("\n", 0, undecoded.start()) + 1
            self.warnings.append(
                f"{path} is not UTF-8 (first on line {line}), so the model cannot read some of its characters. "
                "Save it as UTF-8."
            )
            text += f"\n\n[{name} is not UTF-8: \ufffd stands for each byte that could not be read.]"
        return text


_documents: dict[_Origin, _Document] = {}


def standing(
    root: Path, user_folder: Path, home: Path, withheld: Withheld = lambda path: False, warn: Warn = lambda text: None
) -> dict[str, str]:
    """The instructions that hold everywhere in the project, by path, the most general first."""
    choices = [[_Origin(user_folder / name, None, home) for name in names] for names in (_NAMES, ("memory.md",))]
    for folder in (*reversed(root.parents), root):
        choices.append([_Origin(folder / name, folder, home) for name in _NAMES])
    return _first_of_each(choices, root, withheld, warn)


def nested(
    root: Path, path: Path, withheld: Withheld = lambda path: False, warn: Warn = lambda text: None
) -> dict[str, str]:
    """The instructions of the folders below the root that lead to `path`, outermost first."""
    root, path = Path(os.path.realpath(root)), Path(os.path.realpath(root / path))
    folders = [folder for folder in (*reversed(path.parents), path) if root in folder.parents]
    choices = [[_Origin(folder / name, root, None) for name in _NAMES] for folder in folders]
    return _first_of_each(choices, root, withheld, warn)


def _first_of_each(choices: list[list[_Origin]], root: Path, withheld: Withheld, warn: Warn) -> dict[str, str]:
    """From each list of files, the first that says anything."""
    found = {}
    for origins in choices:
        for origin in origins:
            if origin not in _documents or not _documents[origin].is_current(withheld):
                _documents[origin] = _Document(origin, withheld)
            document = _documents[origin]
            for warning in document.warnings:
                warn(warning.removeprefix(f"{root}/"))
            if document.text:
                found[_label(origin.path, root)] = document.text
                break
    return found


def _label(path: Path, root: Path) -> str:
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return _Stamp(status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino)
