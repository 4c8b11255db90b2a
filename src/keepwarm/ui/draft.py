"""What the user types, kept: earlier inputs, and pastes too long to show. Only the user can read either."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from prompt_toolkit.history import History

from keepwarm.errors import KeepwarmError
from keepwarm.private import open_for_append, replace_file
from keepwarm.ui.rows import counted

_MOST_RECALLED = 1_000
_PASTES_KEPT = 30 * 86_400  # seconds
_LONGEST_SHOWN, _MOST_LINES_SHOWN = 2_000, 12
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
    """A long text is saved at once and stands in the input as a placeholder, which works in later runs too."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        for path in folder.glob("*"):
            with suppress(OSError):  # another run may have been quicker
                if time.time() - path.stat().st_mtime > _PASTES_KEPT:
                    path.unlink()

    def collapsed(self, text: str) -> str:
        lines = text.rstrip("\n").count("\n") + 1
        if len(text) <= _LONGEST_SHOWN and lines <= _MOST_LINES_SHOWN:
            return text
        data = text.encode()
        name = sha256(data).hexdigest()[:10]
        replace_file(self._folder / name, data)
        return f"[paste {name}: {counted(lines, 'line') if lines > 1 else counted(len(text), 'character')}]"

    def expanded(self, text: str) -> str:
        try:
            return _PLACEHOLDER.sub(lambda found: (self._folder / found[1]).read_bytes().decode(), text)
        except FileNotFoundError as error:
            name = os.path.basename(error.filename)
            raise KeepwarmError(f"The paste {name} is no longer stored. Paste it again.") from None
