"""Running the model's commands, in the foreground and as background jobs."""

import asyncio
import codecs
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.workspace.capture import Capture
from keepwarm.workspace.shell import Shell
from keepwarm.workspace.text import clip
from keepwarm.workspace.thinning import WHOLE_CHARS

MAX_JOBS = 32
_JOB_CHARS = 1_000_000  # of new output held for each job; of more, only the ends
_PENDING_CHARS = 64_000


class Finished(Struct, frozen=True):
    """How a command ended. If `omitted` is 0, `head` is all of its output; otherwise that is in the spill file."""

    status: int | None  # None after a timeout; 128 + N after signal N.
    timed_out: bool
    cwd: Path
    head: str
    tail: str
    omitted: int


async def run(
    command: str,
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    spill: Path,
    wrap: Sequence[str] = (),
    on_output: Callable[[str], None] | None = None,
    secrets: Sequence[str] = (),
    whole: int = WHOLE_CHARS,
) -> Finished:
    """Run a command until its shell ends. A timeout or a cancellation ends its children too."""
    capture = Capture(spill, secrets, whole=whole)
    relay = _Relay(on_output)

    def sink(data: bytes) -> None:
        capture.add(data)
        relay.add(data)

    shell = Shell(command, cwd, env, wrap, sink)
    ended = False
    try:
        try:
            ended = await shell.wait(timeout)
        finally:
            if not ended:
                await shell.stop()
    finally:
        head, omitted, tail = capture.take(last=True)
        relay.close()
    return Finished(shell.status if ended else None, not ended, shell.cwd if ended else cwd, head, tail, omitted)


class _Relay:
    """Hands live output to a callback on the event loop. If the loop falls behind, it gets only the newest."""

    def __init__(self, callback: Callable[[str], None] | None) -> None:
        self._callback = callback
        self._loop = asyncio.get_running_loop()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._lock = threading.Lock()
        self._pending = ""

    def add(self, data: bytes) -> None:
        if self._callback is None:
            return
        with self._lock:
            if not self._pending:
                with suppress(RuntimeError):  # The loop has closed.
                    self._loop.call_soon_threadsafe(self._deliver)
            self._pending = (self._pending + self._decoder.decode(data))[-_PENDING_CHARS:]

    def close(self) -> None:
        self._deliver()
        self._callback = None

    def _deliver(self) -> None:
        with self._lock:
            text, self._pending = self._pending, ""
        if text and self._callback:
            self._callback(text)


class _Job(Struct):
    command: str
    shell: Shell
    capture: Capture
    stopped: bool = False
    announced: bool = False

    def line(self, number: int) -> str:
        status = self.shell.status
        state = "stopped" if self.stopped else "running" if status is None else f"exited with status {status}"
        return f"Job {number} ({clip(' '.join(self.command.split()), 80)}): {state}"


class Jobs:
    """The background commands of one session, numbered from 1."""

    def __init__(self) -> None:
        self._jobs: dict[int, _Job] = {}

    async def start(
        self,
        command: str,
        *,
        cwd: Path,
        env: Mapping[str, str],
        spill: Path,
        wrap: Sequence[str] = (),
        secrets: Sequence[str] = (),
    ) -> int:
        """Start a command and return its number. All of its output goes to `spill`."""
        if sum(job.shell.status is None for job in self._jobs.values()) >= MAX_JOBS:
            raise ToolError(f"{MAX_JOBS} background jobs are running, which is the limit. Stop one first.")
        capture = Capture(spill, secrets, always=True, whole=_JOB_CHARS)
        number = len(self._jobs) + 1
        self._jobs[number] = _Job(command, Shell(command, cwd, env, wrap, capture.add), capture)
        return number

    def output(self, id: int) -> str:
        """A job's state, and what it has written since the last call."""
        job = self._find(id)
        job.announced = job.announced or job.shell.status is not None
        line = job.line(id)  # Taken first: a job that is said to have ended has no output still to come.
        head, omitted, tail = job.capture.take(last=False)
        gap = f"\n[{omitted:,} bytes left out; the full output is in {job.capture.spill}]\n" if omitted else ""
        return f"{line}\n{head}{gap}{tail}" if head else f"{line}. No new output."

    async def stop(self, id: int) -> None:
        """End a job and its children. Its output can still be read."""
        job = self._find(id)
        job.stopped, job.announced = job.stopped or job.shell.status is None, True
        await job.shell.stop()

    def describe(self) -> str:
        """One line for each job."""
        return "\n".join(job.line(number) for number, job in self._jobs.items()) or "No background jobs."

    def ended(self) -> list[str]:
        """One line for each job whose end has not been reported yet, here or by `output` or `stop`."""
        fresh = {
            number: job for number, job in self._jobs.items() if job.shell.status is not None and not job.announced
        }
        for job in fresh.values():
            job.announced = True
        return [job.line(number) for number, job in fresh.items()]

    async def close(self) -> None:
        """End every job."""
        await asyncio.gather(*map(self.stop, self._jobs))

    def _find(self, number: int) -> _Job:
        if number not in self._jobs:
            raise ToolError(f"There is no job {number}; jobs end when Keepwarm exits. {self.describe()}")
        return self._jobs[number]
