"""What the user types, kept: earlier inputs, and pastes too long to show. Only the user can read either."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from prompt_toolkit.history import History

from keepwarm.display import counted
from keepwarm.errors import KeepwarmError
from keepwarm.private import open_for_append, replace_file

_MOST_RECALLED = 1_000
_PASTES_KEPT = 30 * 86_400  # seconds
_LONGEST_SHOWN = 2_000  # characters
_MOST_LINES_SHOWN = 12
_PLACEHOLDER = re.compile(r"\[paste ([0-9a-f]{10}): [\d,]+ \w+\]")


class Inputs(History):
    """One project's inputs, as a JSON string a line."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def load_history_strings(self) -> Iterator[str]:
        with suppress(OSError):
            lines = self._path.read_bytes().splitlines(keepends=True)
            if len(lines) > 2 * _MOST_RECALLED:  # seldom, as another run may be adding a line just now
                with suppress(OSError):
                    replace_file(self._path, b"".join(lines[-_MOST_RECALLED:]))
            for line in reversed(lines[-_MOST_RECALLED:]):
                with suppress(msgspec.MsgspecError, UnicodeError):  # cut short by a crash
                    yield msgspec.json.decode(line, type=str)

    def store_string(self, string: str) -> None:
        # A full disk must not keep a message from being handled; the session's own log will report it.
        with suppress(OSError), open(open_for_append(self._path), "ab") as file:
            file.write(msgspec.json.encode(string) + b"\n")


class Pastes:
    """A long text stands in the input as a placeholder. With a folder it is saved at once, for later runs too."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._unsaved: dict[str, str] = {}
        for path in folder.glob("*") if folder else ():
            with suppress(OSError):  # another run may have been quicker
                if time.time() - path.stat().st_mtime > _PASTES_KEPT:
                    path.unlink()

    def collapsed(self, text: str) -> str:
        lines = text.rstrip("\n").count("\n") + 1
        if len(text) <= _LONGEST_SHOWN and lines <= _MOST_LINES_SHOWN:
            return text
        name = sha256(text.encode()).hexdigest()[:10]
        if self._folder:
            replace_file(self._folder / name, text.encode())
        else:
            self._unsaved[name] = text
        size = counted(lines, "line") if lines > 1 else counted(len(text), "character")
        return f"[paste {name}: {size}]"

    def expanded(self, text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: self._text(found[1]), text)

    def _text(self, name: str) -> str:
        if name in self._unsaved:
            return self._unsaved[name]
        if self._folder:
            with suppress(FileNotFoundError):
                return (self._folder / name).read_bytes().decode()
        raise KeepwarmError(f"The paste {name} is no longer stored. Paste it again.")


def paste_at(text: str, index: int) -> range | None:
    """The span of the placeholder that holds the character at this index."""
    spans = (range(*found.span()) for found in _PLACEHOLDER.finditer(text))
    return next((span for span in spans if index in span), None)
