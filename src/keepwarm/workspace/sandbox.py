"""Confine a command with bubblewrap: it writes only to the project and a temporary folder, and has no network."""

import atexit
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from keepwarm.private import make_folder
from keepwarm.workspace.secrets import CREDENTIALS

# Without dropping capabilities, root could mount everything writable again.
_ISOLATE = (
    *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)
# Whatever is written here would later run, or be obeyed, outside the sandbox.
_READ_ONLY = (".git", ".keepwarm", ".claude", ".mcp.json")
# A read-only mount does not stop a connection to a socket.
_SOCKETS = ("/run", "/var/run", "/nix/var/nix/daemon-socket", "/var/snap/lxd/common/lxd")
_HOME_SOCKETS = (".docker", ".colima", ".lima", ".1password")
_TMP = Path("/tmp")
_in_use: Counter[Path] = Counter()  # wrapped commands that may be running, by project
_BLOCKED = re.compile(
    r"read-only file system|\bEROFS\b|device or resource busy|network is unreachable|\bENETUNREACH\b"
    r"|could not resolve (?:host|proxy)|failure (?:in name resolution|resolving)|name or service not known"
    r"|\bEAI_AGAIN\b|\bENOTFOUND\b|dns error|connection refused|\bECONNREFUSED\b|(?:failed to|cannot) connect to"
    r"|^bwrap: ",
    re.IGNORECASE | re.MULTILINE,
)


@cache
def available() -> bool:
    """Whether bubblewrap is installed and this system lets it make namespaces."""
    try:
        return (
            subprocess.run([_program(), *_ISOLATE, "true"], input=b"", capture_output=True, timeout=5).returncode == 0
        )
    except (OSError, subprocess.TimeoutExpired):
        return False


def wrap(root: Path, cwd: Path, scratch: Path, hidden: Sequence[Path], home: Path) -> list[str]:
    """The arguments to put before a command. It sees `scratch` as /tmp."""
    root = root.resolve()
    make_folder(scratch)
    _in_use[root] += 1
    masked = _masked(root, hidden, home)
    mounts = [(_TMP, "--bind", scratch.resolve())]
    if _TMP in root.parent.parents:
        # Otherwise a write next to the project would seem to work, and land in the scratch folder.
        top = Path(*root.parts[:3])
        mounts.append((top, "--ro-bind", top))
    mounts.append((root, "--bind", root))
    mounts += [(path, "--ro-bind", path) for path in _hold_places(root)]
    mounts.append((Path("/run/current-system"), "--ro-bind-try", Path("/run/current-system")))  # NixOS's programs
    steps = [(target, [option, str(source), str(target)]) for target, option, source in mounts]
    folders = [path for path in masked if path.is_dir()]
    steps += [(path, ["--tmpfs", str(path)]) for path in folders]
    steps += [(path, ["--ro-bind", "/dev/null", str(path)]) for path in masked if path not in folders]
    steps.sort(key=lambda step: len(step[0].parts))  # an inner mount must follow the one around it
    return [
        *(_program(), *_ISOLATE),
        *(argument for _, arguments in steps for argument in arguments),
        *(argument for path in folders for argument in ("--remount-ro", str(path))),
        *("--setenv", "TMPDIR", str(_TMP), "--chdir", str(cwd.resolve()), "--"),
    ]


def release(root: Path) -> None:
    """A wrapped command has ended. What background commands hold is released at exit."""
    _in_use[root.resolve()] -= 1
    if not _in_use[root.resolve()]:
        tidy(root)


def tidy(root: Path) -> None:
    """Remove the empty folders that stood in for absent settings. Call it only while no sandboxed command runs."""
    for name in _READ_ONLY:
        with suppress(OSError):
            (root / name).rmdir()


def looks_blocked(output: str) -> bool:
    """Whether a failed command's output suggests that the sandbox stopped it."""
    return _BLOCKED.search(output) is not None


def _program() -> str:
    """Prefer the system's: PATH may hold a folder of the project, where a sandboxed command can write."""
    return shutil.which("bwrap", path="/usr/bin:/bin:/usr/local/bin") or "bwrap"


def _masked(root: Path, hidden: Sequence[Path], home: Path) -> list[Path]:
    """What exists of the things to hide, without what is inside another of them."""
    wanted = [*hidden, *(home / name for name in (*CREDENTIALS, *_HOME_SOCKETS)), *map(Path, _SOCKETS)]
    found = {path.resolve() for path in wanted if path.exists()} - {root, _TMP}
    return sorted(path for path in found if found.isdisjoint(path.parents) or root in path.parents)


def _hold_places(root: Path) -> list[Path]:
    """Only what exists can be mounted read-only, so an empty folder stands in for a name that is absent."""
    for name in _READ_ONLY:
        with suppress(OSError):
            (root / name).mkdir()
            _tidy_at_exit(root)
    return [(root / name).resolve() for name in _READ_ONLY if (root / name).exists()]


@cache
def _tidy_at_exit(root: Path) -> None:
    atexit.register(tidy, root)
