"""The sandbox's /tmp.

The real /tmp holds other programs' files and sockets, so sandboxed commands get a folder of their own in its place:

    in the sandbox    /tmp/x.log  and  /tmp/keepwarm-NAME/x.log
    everywhere else                    /tmp/keepwarm-NAME/x.log

TMPDIR holds the second spelling, so what `mktemp` prints is true for every tool.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from keepwarm import posix, regex
from keepwarm.errors import ToolError

TMP = "/tmp"
_MENTION = regex.lazy(r"""(?<![^\s'"=<>(:;|&])/tmp(?:/([^\s/'"<>();|&]*)|(?![^\s'"<>();|&]))""")


class Scratch:
    def __init__(self, name: str) -> None:
        self.folder = f"{TMP}/keepwarm-{name}"
        self._shared = {os.path.basename(self.folder)}  # names in /tmp that mean the same on both sides

    def prepare(self, needed: Iterable[str]) -> list[str]:
        """Make the folder. Returns the entries of the real /tmp that must show through, as they hold `needed` paths."""
        with suppress(FileExistsError):
            os.mkdir(self.folder, 0o700)
        if not self._is_ours():
            raise ToolError(f"Not run: {self.folder} is not a folder of this user's. Ask the user to remove it.")
        os.chmod(self.folder, 0o700)
        names = {name for name in map(_first_name, needed) if name and os.path.isdir(f"{TMP}/{name}")}
        self._shared |= names
        for name in self._shared:
            # An earlier command may have left a link where a mount is about to go.
            if os.path.islink(f"{self.folder}/{name}"):
                os.unlink(f"{self.folder}/{name}")
        tops = (f"{TMP}/{name}" for name in sorted(self._shared))
        return [top for top in tops if top != self.folder and os.path.isdir(top)]

    def is_visible(self, path: str) -> bool:
        """Whether a path outside the sandbox means the same inside."""
        name = _first_name(path)
        return path != TMP and (not name or name in self._shared)

    def outside(self, path: str) -> str:
        """Where a path is that a sandboxed command has seen."""
        return path if self.is_visible(path) else self.folder + path.removeprefix(TMP)

    def find(self, path: str) -> str:
        """The file that the model means by a path: the sandbox's if there is one, and otherwise the real one."""
        return self.outside(path) if self._holds(_first_name(path)) else path

    def only_inside(self, command: str) -> list[str]:
        """The paths in /tmp that a command names, and that sandboxed commands have made."""
        return [f"{TMP}/{name}" for name in _mentioned(command) if self._holds(name)]

    def only_outside(self, command: str) -> list[str]:
        """The paths in /tmp that a command names, and that it cannot see in the sandbox."""
        names = (name for name in _mentioned(command) if name not in self._shared and not self._holds(name))
        return [f"{TMP}/{name}" for name in names if os.path.lexists(f"{TMP}/{name}")]

    def respelled(self, command: str) -> str:
        """A command with /tmp spelled as it is outside, unless it names something that only the real /tmp has."""
        if self.only_outside(command):
            return command
        return _MENTION.sub(lambda found: self.outside(found[0]), command)

    def remove_if_unused(self) -> None:
        """Files stay, for when the session is resumed. The system clears /tmp in its own time."""
        if self._is_ours():
            for folder in (*(f"{self.folder}/{name}" for name in self._shared), self.folder):
                with suppress(OSError):
                    os.rmdir(folder)

    def _holds(self, name: str) -> bool:
        is_own = bool(name) and name not in self._shared
        return is_own and os.path.lexists(f"{self.folder}/{name}") and self._is_ours() and not self._is_stub(name)

    def _is_stub(self, name: str) -> bool:
        """An empty folder that an earlier run of this session mounted a real one over."""
        with suppress(OSError):
            return os.path.isdir(f"{TMP}/{name}") and not os.listdir(f"{self.folder}/{name}")
        return False

    def _is_ours(self) -> bool:
        try:
            status = os.lstat(self.folder)
        except OSError:
            return False
        return stat.S_ISDIR(status.st_mode) and posix.is_mine(status)


def _first_name(path: str) -> str:
    """The entry of /tmp that a path lies in, or nothing."""
    return path.split("/")[2] if path.startswith(f"{TMP}/") else ""


def _mentioned(command: str) -> list[str]:
    return [name for name in dict.fromkeys(_MENTION.findall(command)) if name not in ("", ".", "..")]
