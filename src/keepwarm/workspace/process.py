"""Running the model's commands, in the foreground and as background jobs."""

import asyncio
import codecs
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from keepwarm.errors import ToolError
from keepwarm.workspace.capture import Capture
from keepwarm.workspace.shell import Shell, ShellCommand
from keepwarm.workspace.text import clip

MAX_JOBS = 32
_JOB_CHARS = 1_000_000  # of new output held for each job; of more, only the ends
_PENDING_CHARS = 64_000
_PATIENCE_AT_TIMEOUT = 3
_POLL_SECONDS = 0.05


class Finished(Struct, frozen=True):
    """How a command ended. If `omitted` is 0, `head` is all of its output; otherwise that is in the spill file."""

    status: int | None  # None after a timeout; 128 + N after signal N.
    timed_out: bool
    cwd: Path
    head: str
    tail: str
    omitted: int
    lost_cwd: Path | None = None  # the folder that the shell ended in, if that is not there; `cwd` is then another


async def run(
    command: ShellCommand, capture: Capture, *, timeout: float, on_output: Callable[[str], None] | None = None
) -> Finished:
    """Run a command until its shell ends. A timeout or a cancellation ends its children too."""
    relay = _Relay(on_output)

    def sink(data: bytes) -> None:
        capture.add(data)
        relay.add(data)

    shell = Shell(command, sink)
    try:
        try:
            ended = await shell.wait(timeout)
        except BaseException:
            await shell.stop()
            raise
        if not ended:
            await shell.stop(_PATIENCE_AT_TIMEOUT)
    finally:
        head, omitted, tail = capture.take(last=True)
        relay.close()
    if not ended:
        return Finished(status=None, timed_out=True, cwd=command.cwd, head=head, tail=tail, omitted=omitted)
    return Finished(
        status=shell.status,
        timed_out=False,
        cwd=shell.cwd,
        head=head,
        tail=tail,
        omitted=omitted,
        lost_cwd=shell.lost_cwd,
    )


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
    capture: Capture | None  # None for what a foreground command left running, whose output is not kept
    stopped: bool = False
    announced: bool = False

    @property
    def is_running(self) -> bool:
        if self.capture is None:
            return not self.shell.gone.is_set()
        return self.shell.status is None

    @property
    def state(self) -> str:
        if self.stopped:
            return "stopped"
        if self.is_running:
            return "running"
        return "ended" if self.capture is None else f"exited with status {self.shell.status}"

    def line(self, number: int) -> str:
        return f"Job {number} ({clip(' '.join(self.command.split()), 80)}): {self.state}"


class JobReport(Struct, frozen=True):
    line: str  # its number, command and state
    newest_output: str


class Jobs:
    """The background commands of one session, numbered from 1."""

    def __init__(self, until: str = "when the session closes") -> None:
        self.until = until  # when they are stopped, in words for the model
        self._jobs: dict[int, _Job] = {}

    async def start(self, command: ShellCommand, spill: Path, secrets: Sequence[str] = ()) -> int:
        """Start a command and return its number. All of its output goes to `spill`."""
        if sum(job.is_running for job in self._jobs.values()) >= MAX_JOBS:
            raise ToolError(f"{MAX_JOBS} background jobs are running, which is the limit. Stop one first.")
        capture = Capture(spill, secrets, always=True, whole=_JOB_CHARS)
        number = len(self._jobs) + 1
        self._jobs[number] = _Job(command.text, Shell(command, capture.add), capture)
        return number

    def adopt(self, command: str, shell: Shell) -> int:
        """Make a job of what a finished command left running, so that it can be stopped."""
        number = len(self._jobs) + 1
        self._jobs[number] = _Job(command, shell, None, announced=True)
        return number

    def output(self, id: int, *, whole: bool = False) -> str:
        """A job's state, and what it has written since the last call. With `whole`, all of that or an error."""
        job = self._find(id)
        job.announced = job.announced or not job.is_running
        line = job.line(id)  # Taken first: a job that is said to have ended has no output still to come.
        if job.capture is None:
            return f"{line}. Its output is not kept, since it was not started with background."
        head, omitted, tail = job.capture.take(last=False)
        if omitted and whole:
            raise ToolError(f"{line}. Its new output is too long to hold; all of it is in {job.capture.spill}.")
        gap = f"\n[{omitted:,} bytes left out; the full output is in {job.capture.spill}]\n" if omitted else ""
        return f"{line}\n{head}{gap}{tail}" if head else f"{line}. No new output."

    def report(self, id: int) -> JobReport:
        """Unlike `output`, this leaves all of the output for the model to read."""
        job = self._find(id)
        newest = job.capture.newest() if job.capture else ""
        return JobReport(job.line(id), newest.rstrip())

    async def wait(self, ids: Sequence[int], seconds: float) -> list[int]:
        """Those of these jobs that have ended, as soon as one has. Empty if none does in time."""
        jobs = {number: self._find(number) for number in ids}
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while jobs and all(job.is_running for job in jobs.values()):
                    await asyncio.sleep(_POLL_SECONDS)
        return [number for number, job in jobs.items() if not job.is_running]

    def unreported(self) -> list[int]:
        """The jobs that are running, or of whose end the model has not been told."""
        return [number for number, job in self._jobs.items() if not job.announced]

    def count_as_reported(self, id: int) -> None:
        self._find(id).announced = True

    async def stop(self, id: int) -> None:
        """End a job and its children. Its output can still be read."""
        job = self._find(id)
        job.stopped = job.stopped or job.is_running
        job.announced = True
        await job.shell.stop()

    def describe(self) -> str:
        """One line for each job."""
        return "\n".join(job.line(number) for number, job in self._jobs.items()) or "No background jobs."

    def ended(self) -> list[str]:
        """One line for each job whose end has not been reported yet, here or by `output` or `stop`."""
        fresh = {number: job for number, job in self._jobs.items() if not job.is_running and not job.announced}
        for job in fresh.values():
            job.announced = True
        return [job.line(number) for number, job in fresh.items()]

    async def close(self) -> None:
        """End every job."""
        await asyncio.gather(*map(self.stop, self._jobs))

    def _find(self, number: int) -> _Job:
        if number not in self._jobs:
            raise ToolError(f"There is no job {number}; jobs end {self.until}. {self.describe()}")
        return self._jobs[number]
