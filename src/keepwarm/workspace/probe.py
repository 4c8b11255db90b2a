"""Asking a program that only reads, such as git or find, which files a command would reach."""

import os
import selectors
import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence

from keepwarm import posix

MOST_SECONDS = 5
_MOST_BYTES = 32 << 20
# The system's come first: PATH may hold a folder of the project, where the model can put a program.
_SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin:/run/current-system/sw/bin"
_PASSED_ON = ("XDG_CONFIG_HOME", "RIPGREP_CONFIG_PATH", "GIT_CONFIG_GLOBAL", "LANG", "LC_ALL")
# Git is to start no other program, contact nobody and write nothing.
_QUIET_GIT = {
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_CONFIG_COUNT": "3",
    "GIT_CONFIG_KEY_0": "core.fsmonitor",
    "GIT_CONFIG_VALUE_0": "false",
    "GIT_CONFIG_KEY_1": "log.showSignature",
    "GIT_CONFIG_VALUE_1": "false",
    "GIT_CONFIG_KEY_2": "diff.relative",
    "GIT_CONFIG_VALUE_2": "false",
}


class ProbeTooLong(Exception):
    """The program took too long, or printed too much."""


def system_program(name: str) -> str | None:
    return shutil.which(name, path=_SYSTEM_PATH)


def names_from(
    argv: Sequence[str],
    folder: str,
    home: str,
    *,
    fine: Sequence[int] = (0,),
    variables: Mapping[str, str] | None = None,
) -> list[str] | None:
    """What a program prints, split at each NUL. None if it cannot run, or its exit status is not among `fine`."""
    program = system_program(argv[0])
    if program is None:
        return None
    env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    env.update(variables or {})
    try:
        process = subprocess.Popen(
            [program, *argv[1:]],
            cwd=folder,
            env=env | _QUIET_GIT | {"PATH": _SYSTEM_PATH, "HOME": home},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except (OSError, ValueError):
        return None
    with process:
        try:
            output = _read_all(process)
        except BaseException:
            posix.end_session(process.pid, force=True)
            raise
    if process.returncode not in fine:
        return None
    return [name for name in os.fsdecode(output).split("\0") if name]


def _read_all(process: subprocess.Popen[bytes]) -> bytes:
    assert process.stdout
    deadline = time.monotonic() + MOST_SECONDS
    output = bytearray()
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        while len(output) < _MOST_BYTES and time.monotonic() < deadline:
            if selector.select(deadline - time.monotonic()):
                data = os.read(process.stdout.fileno(), 1 << 20)
                if not data:
                    return bytes(output)
                output += data
    raise ProbeTooLong
