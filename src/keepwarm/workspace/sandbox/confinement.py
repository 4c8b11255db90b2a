"""Watching over one sandboxed command for as long as any of its processes lives."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from keepwarm import posix
from keepwarm.workspace.sandbox.leftovers import Baseline
from keepwarm.workspace.sandbox.scratch import Scratch
from keepwarm.workspace.sandbox.walker import FolderWalker
from keepwarm.workspace.shell import Shell

_LEAST_PAUSE = 0.25
_PAUSE_PER_SECOND_OF_WORK = 50  # so that watching a large project takes about 2 % of one processor
_MOST_REPEATS = 3
_LONGEST_EXIT = 5  # seconds
# It waits as a shell, which costs next to no memory. If its input ends before a last line, Keepwarm has died.
_STANDBY = 'read -r baseline && { read -r session; read -r over || exec "$@" $session <<END\n$baseline\nEND\n}'
_SWEEPER = (
    f"import sys; sys.path.append({str(Path(__file__).parents[3])!r}); "
    "from keepwarm.workspace.sandbox.leftovers import sweep_after_keepwarm; sweep_after_keepwarm()"
)


class Confinement:
    """`wrap` goes before the command, and `watch` is to be called as soon as it has started."""

    def __init__(
        self, wrap: list[str], baseline: Baseline, walker: FolderWalker, scratch: Scratch, tell: Callable[[str], None]
    ) -> None:
        self.wrap = wrap
        self._scratch = scratch
        self.is_over = False
        self.shell: Shell | None = None
        self._baseline = baseline
        self._walker = walker
        self._tell = tell
        self._repeats: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._standby = subprocess.Popen(
            ["/bin/sh", "-c", _STANDBY, "keepwarm-sweeper", sys.executable, "-I", "-c", _SWEEPER],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
        )
        self._tell_standby(json.dumps(asdict(baseline)))

    def watch(self, shell: Shell) -> None:
        self.shell = shell
        self._tell_standby(str(shell.session))
        threading.Thread(target=self._keep_sweeping, args=(shell,), daemon=True).start()

    def outside(self, path: str) -> str:
        return self._scratch.outside(path)

    def has_survivors(self) -> bool:
        """Once the shell has ended and a sweep has followed, whether anything that it started lives on."""
        return not self.is_over

    def drop_if_unused(self) -> None:
        if self.shell is None:
            self._tell_standby("")
            self._end()

    def sweep(self) -> None:
        with self._lock:
            if self.is_over or self.shell is None:
                return
            was_gone = self._is_gone(self.shell)
            said = self._baseline.sweep(self._walker)
            for sentence in said.values():
                self._tell(sentence)
            if was_gone:
                self._end()
                return
            self._repeats.update(said.keys())
            for path in self._baseline.exposed():
                self._kill(f"{path} was replaced or removed from outside, and so was no longer protected from it")
            for path in said:
                if self._repeats[path] >= _MOST_REPEATS:
                    self._kill(f"{path} kept coming back")

    async def make_way(self, path: str) -> None:
        if not self.is_over and self._baseline.would_sweep(path):
            await self.stop()
            self._tell(
                f"A sandboxed command was stopped: it could have changed the new {path}. It can be started again."
            )

    async def stop(self) -> None:
        """A killed process may linger. The watch must be over all the same, or it would sweep what is written next."""
        if not self.shell or self.is_over:
            return
        await self.shell.stop()
        deadline = time.monotonic() + _LONGEST_EXIT
        await asyncio.to_thread(self.sweep)
        while not self.is_over and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
            await asyncio.to_thread(self.sweep)

    def _is_gone(self, shell: Shell) -> bool:
        """The sandbox's first process outlasts its last child by a moment, which must not prolong the watch."""
        if shell.gone.is_set():
            return True
        if shell.status is None or posix.has_offspring(shell.session):
            return False
        posix.end_session(shell.session, force=True)  # in case the search missed a process as it forked
        deadline = time.monotonic() + _LONGEST_EXIT
        while posix.session_groups(shell.session):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.002)
        return True

    def _keep_sweeping(self, shell: Shell) -> None:
        pause = _LEAST_PAUSE
        while not self.is_over:
            shell.gone.wait(pause)
            began = time.thread_time()
            self.sweep()
            pause = max(_LEAST_PAUSE, (time.thread_time() - began) * _PAUSE_PER_SECOND_OF_WORK)

    def _kill(self, why: str) -> None:
        assert self.shell
        posix.end_session(self.shell.session, force=True)
        self._tell(f"A sandboxed command was stopped: {why}. It can be started again.")

    def _tell_standby(self, line: str) -> None:
        assert self._standby.stdin
        with suppress(BrokenPipeError):  # someone killed it; the sweeps here go on
            self._standby.stdin.write(line.encode() + b"\n")
            self._standby.stdin.flush()

    def _end(self) -> None:
        self.is_over = True
        self._standby.communicate(b"over\n")
