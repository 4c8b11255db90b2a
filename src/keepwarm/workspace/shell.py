"""One shell running one command, in a session of its own. Threads tend it, so it is tied to no event loop."""

import asyncio
import os
import selectors
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from keepwarm import posix
from keepwarm.errors import ToolError
from keepwarm.workspace.encoding import SURROGATE
from keepwarm.workspace.text import reason
from keepwarm.workspace.watchdog import watchdog

GRACE_SECONDS = 1.0
_READ_BYTES = 1 << 20  # No pipe holds more, so one read empties it.
# Nobody is there to page, edit or type a password. An editor that fails leaves nothing half done.
_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_SEQUENCE_EDITOR"), "false"),
    "GIT_EDITOR": "true",  # Takes the prepared message of a merge or a rebase; an empty one aborts the commit.
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
}
_NO_TERMINAL = {"TERM": "dumb", "NO_COLOR": "1"}


def _arguments(env: Mapping[str, str], size: int) -> list[str]:
    """The shell, with a script that runs the command on its input and reports its last folder on its stderr.

    Input has no limit on size, as arguments do, and the three standard descriptors pass through any sandbox.
    """
    bash = shutil.which("bash", path=env.get("PATH")) or shutil.which("bash", path=os.defpath)
    # `read` saves a process but takes a byte at a time. Plain sh has no descriptor above 9.
    take = "_kw_command=$(command -p cat)"
    if bash and size < 4096:
        take = "IFS= read -r -d '' _kw_command"
    channel = 199 if bash else 9
    report = f'{{ _kw_status=$?; set +x; printf "\\0%s\\0" "${{PWD-}}" >&{channel} || :; }} 2>/dev/null'
    # The report is made twice, because a command may either exit or set a trap of its own.
    script = (
        f"{take}; exec </dev/null {channel}>&2 2>&1; trap '{report}' EXIT; "
        f'eval "$_kw_command"; {report}; exit $_kw_status'
    )
    return [bash, "--norc", "-c", script, "bash"] if bash else ["/bin/sh", "-c", script, "sh"]


class Supervisor(Protocol):
    """Looks after a command that runs in a sandbox."""

    def watch(self, shell: "Shell") -> None: ...

    def outside(self, path: str) -> str:
        """Where a path is that the command has reported."""


class ShellCommand(Struct, frozen=True):
    """A command line, and where and how it is to run."""

    text: str
    cwd: Path
    env: Mapping[str, str]
    wrap: Sequence[str] = ()  # the program and arguments that go before the shell, such as the sandbox's
    supervisor: Supervisor | None = None
    columns: int | None = None  # if given, it writes to a terminal this wide, and so uses colours as for a person


class Shell:
    """A running command. `sink` gets its output, on another thread, for as long as any of its children writes."""

    def __init__(self, command: ShellCommand, sink: Callable[[bytes], None]) -> None:
        if "\0" in command.text or SURROGATE.search(command.text):
            raise ToolError("The command holds a NUL or half of a surrogate pair. Spell it as an escape for printf.")
        self.cwd = command.cwd
        self.status: int | None = None
        self.lost_cwd: Path | None = None  # the folder that it ended in, if that is not there
        self.gone = threading.Event()  # set once none of its processes is left
        self._sink = sink
        self._supervisor = command.supervisor
        self._exited: Future[None] = Future()
        self._exited.set_running_or_notify_cancel()  # So that a waiter who gives up cannot cancel it.
        self._on_terminal = command.columns is not None
        self._output, writer = os.pipe() if command.columns is None else posix.open_terminal(command.columns)
        unattended = _UNATTENDED if self._on_terminal else _UNATTENDED | _NO_TERMINAL
        try:
            self._process = subprocess.Popen(
                [*command.wrap, *_arguments(command.env, len(command.text))],
                stdin=subprocess.PIPE,
                stdout=writer,
                stderr=subprocess.PIPE,
                cwd=command.cwd,
                env={**command.env, **unattended, "PWD": str(command.cwd)},
                start_new_session=True,
            )
        except OSError as error:
            os.close(self._output)
            raise ToolError(f"The command was not run: {reason(error)} ({error.filename or 'shell'}).") from error
        finally:
            os.close(writer)
        # Before the shell gets its command: nothing ever runs unwatched.
        self.session = self._process.pid
        watchdog.watch(self.session)
        if command.supervisor:
            command.supervisor.watch(self)
        threading.Thread(target=self._tend, args=(command.text.encode(),), daemon=True).start()

    async def wait(self, timeout: float) -> bool:
        """Whether the shell ended in time. Children that it left in the background are not waited for."""
        try:
            async with asyncio.timeout(timeout):
                await asyncio.wrap_future(self._exited)
        except TimeoutError:
            return self._exited.done()
        return True

    async def stop(self, patience: float = 1) -> None:
        """End the shell and all its children: first by asking, so that they can drop their locks, then by force.

        `patience` stretches the time that they get, for when no person is waiting.
        """
        if self.gone.is_set():
            return
        session = self.session
        deadline = time.monotonic() + GRACE_SECONDS * patience
        try:
            posix.end_session(session, force=False)
            while posix.session_groups(session) and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
        finally:
            posix.end_session(session, force=True)
        await self.wait(GRACE_SECONDS)

    def _feed_and_wait(self, command: bytes, exited: int) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as stdin:
            stdin.write(command)
        self._process.wait()
        os.close(exited)

    def _tend(self, command: bytes) -> None:
        assert self._process.stderr
        exit_reader, exit_writer = os.pipe()
        threading.Thread(target=self._feed_and_wait, args=(command, exit_writer), daemon=True).start()
        with self._process.stderr as reports, selectors.DefaultSelector() as selector:
            for descriptor in (self._output, reports.fileno(), exit_reader):
                selector.register(descriptor, selectors.EVENT_READ)
            reported = b""
            # After the shell's exit the pipes are still read, or its background children would block or die.
            while selector.get_map() or posix.session_groups(self._process.pid):
                exiting = self._process.returncode is not None and self.status is None
                for key, _ in selector.select(0 if exiting else GRACE_SECONDS):
                    if not (data := self._read(key.fd)):
                        selector.unregister(key.fd)
                    elif key.fd == self._output:
                        self._sink(data)
                    else:
                        reported = (reported + data)[-_READ_BYTES:]
                if exiting or (self.status is None and not selector.get_map()):
                    self._finish(reported)
                elif self.status is not None and not self.gone.is_set():
                    self._release_if_empty()
        os.close(exit_reader)
        os.close(self._output)
        self._release_if_empty()

    def _read(self, descriptor: int) -> bytes:
        if self._on_terminal and descriptor == self._output:
            return posix.read_terminal(descriptor, _READ_BYTES)
        return os.read(descriptor, _READ_BYTES)

    def _finish(self, reported: bytes) -> None:
        complaint, *folders = reported.split(b"\0")
        if complaint:  # From the sandbox or the shell, before the command began.
            self._sink(complaint)
        paths = [os.fsdecode(folder) for folder in folders if folder.startswith(b"/")]
        last = self.cwd
        if paths:
            last = Path(self._supervisor.outside(paths[-1]) if self._supervisor else paths[-1])
        self.lost_cwd = None if os.path.isdir(last) else last
        nearest_first = [last, self.cwd, *self.cwd.parents]
        self.cwd = next(filter(os.path.isdir, nearest_first), self.cwd)
        code = self._process.returncode
        self.status = code if code >= 0 else 128 - code
        self._exited.set_result(None)

    def _release_if_empty(self) -> None:
        if not self.gone.is_set() and not posix.session_groups(self._process.pid):
            self.gone.set()
            watchdog.forget(self._process.pid)
