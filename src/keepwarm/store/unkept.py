"""Sessions that are not kept. They have no log, and their other files last only as long as they do."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from keepwarm.posix import open_folder, try_lock
from keepwarm.private import make_folder

_SETTLED = 10  # seconds, by which a new folder's owner has locked it


class PassingFolder:
    """A folder that is locked while it is in use. If its process is killed, the next one removes it."""

    def __init__(self, parent: Path) -> None:
        _remove_abandoned(parent)
        self.path = parent / os.urandom(6).hex()
        make_folder(self.path)
        self._lock: int | None = open_folder(str(self.path))
        try_lock(self._lock)

    def remove(self) -> None:
        if self._lock is not None:
            shutil.rmtree(self.path, ignore_errors=True)
            os.close(self._lock)
            self._lock = None


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob("*"):
        with suppress(OSError):  # another run may have been quicker
            lock = open_folder(str(folder))
            try:
                if time.time() - os.fstat(lock).st_mtime > _SETTLED and try_lock(lock):
                    shutil.rmtree(folder)
            finally:
                os.close(lock)
