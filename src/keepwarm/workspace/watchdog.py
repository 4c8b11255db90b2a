"""No command outlives Keepwarm: a watchdog holds a pipe, which the system closes however Keepwarm ends."""

import atexit
import subprocess
import threading
from contextlib import suppress

from keepwarm import posix


class _Watchdog:
    """The sessions to kill, and the process that will do it, started when the first command runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self._close)

    def watch(self, session: int) -> None:
        with self._lock:
            self._sessions.add(session)
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    posix.watchdog_command(),
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={},
                    start_new_session=True,
                )
            self._tell()

    def forget(self, session: int) -> None:
        """Call once a session is empty, since the system may then give its number to a stranger."""
        with self._lock:
            self._sessions.discard(session)
            self._tell()

    def _tell(self) -> None:
        if self._process and self._process.stdin:
            with suppress(BrokenPipeError):  # Someone killed it. The next command starts another.
                self._process.stdin.write(" ".join(map(str, self._sessions)).encode() + b"\n")

    def _close(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            process.communicate()


watchdog = _Watchdog()
