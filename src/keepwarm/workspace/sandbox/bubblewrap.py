"""Starting bubblewrap, and finding out what this system lets it do."""

import subprocess
from collections.abc import Sequence
from functools import cache

from keepwarm.workspace.probe import system_program

# Without dropping capabilities, root could mount everything writable again.
#
# There is no --new-session or --die-with-parent. Every command already runs in a session without a terminal, and
# staying in it lets a sandboxed one be asked to stop, and be killed by the watchdog, just as any other is.
_ISOLATE = (
    *("--unshare-user-try", "--unshare-ipc", "--unshare-pid", "--unshare-uts", "--unshare-cgroup-try"),
    *("--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
)


def program() -> str:
    return system_program("bwrap") or "/usr/bin/bwrap"


def isolating(entrance: Sequence[str] = ()) -> list[str]:
    """The start of a command line. `entrance` leads into a network of Keepwarm's; without it, a new one is made."""
    if entrance:
        return [*entrance, program(), *_ISOLATE]
    return [program(), "--unshare-net", *_ISOLATE]


def works(arguments: Sequence[str]) -> bool:
    try:
        done = subprocess.run([*arguments, "true"], input=b"", capture_output=True, timeout=10, cwd="/")
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


@cache
def available() -> bool:
    """Whether bubblewrap is installed and this system lets it make namespaces."""
    return works(isolating())


def overlay(folder: str) -> list[str]:
    """Let a command write to a folder as if it could. The changes end with it."""
    return ["--overlay-src", folder, "--tmp-overlay", folder]


@cache
def can_overlay(folders: tuple[str, ...]) -> bool:
    """It takes bubblewrap 0.10, Linux 5.11 and folders that hold no mounts."""
    return works([*isolating(), *(argument for folder in folders for argument in overlay(folder))])
