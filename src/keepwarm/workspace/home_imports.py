"""Which files of the home folder a trusted project's instructions may import.

The model edits CLAUDE.md like any other file, and must not get itself the user's files in that way, in this run or a
later one. So an import that appears while Keepwarm runs is held back for good, until a rule allows reading that file.
"""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from keepwarm.private import replace_file


class HomeImports:
    def __init__(self, record: Path, is_allowed: Callable[[Path], bool]) -> None:
        """`record` is a folder of the user's with a file for each import that is held back."""
        self._record = record
        self._is_allowed = is_allowed
        self._began_ns = time.time_ns()
        self._held_back: dict[Path, bool] = {}

    def lets_in(self, real: Path, naming_changed_ns: int) -> bool:
        """`naming_changed_ns` is when the file that names it last changed."""
        if real not in self._held_back:
            mark = self._record / hashlib.sha256(os.fsencode(real)).hexdigest()
            is_new = naming_changed_ns > self._began_ns
            if is_new:
                with suppress(OSError):  # it is still held back in this run
                    replace_file(mark, os.fsencode(real))
            self._held_back[real] = is_new or os.path.exists(mark)
        return not self._held_back[real] or self._is_allowed(real)
