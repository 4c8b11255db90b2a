"""Every call that only POSIX systems have. A port to another system starts here."""

import fcntl
import os
import select
import signal
import sys
from contextlib import suppress

TYPE_CHECKING = False  # The watchdog runs this file, and loads as little as it can.
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Callable


def try_lock(descriptor: int) -> bool:
    """Lock an open file for this process. The system releases it when the process dies, however it dies."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def open_folder(folder: str) -> int:
    """A descriptor by which to lock a folder."""
    return os.open(folder, os.O_RDONLY | os.O_DIRECTORY)


def sync_folder(folder: os.PathLike[str]) -> None:
    """Wait until the names in a folder are on the disk itself, where its file system can say."""
    with suppress(OSError):
        descriptor = open_folder(os.fspath(folder))
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def open_unnamed(folder: str, mode: int) -> int | None:
    """A new file that vanishes with this process unless it is given a name. None where the system has no such thing."""
    if sys.platform == "linux" and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):
            return os.open(folder, os.O_WRONLY | os.O_TMPFILE, mode)
    return None


def give_name(descriptor: int, path: str) -> None:
    """Put a file from `open_unnamed` into its folder."""
    # The path is absolute, but only with a folder's descriptor does Python follow the link.
    os.link(f"/proc/self/fd/{descriptor}", path, src_dir_fd=descriptor)


def is_mine(status: os.stat_result) -> bool:
    """Whether a file belongs to the user that this process runs as."""
    return status.st_uid == os.geteuid()


def set_group(descriptor: int, group: int) -> None:
    """Give an open file to a group."""
    if os.fstat(descriptor).st_gid != group:
        os.fchown(descriptor, -1, group)


def session_groups(session: int) -> set[int]:
    """The process groups at work in a session. Programs such as `timeout` leave the shell's group, not its session."""
    groups = set()
    if sys.platform != "linux":  # No list of processes to consult: the leader's group stands for the session.
        with suppress(OSError):
            os.killpg(session, 0)
            groups.add(session)
        return groups
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, ValueError):
            if os.getsid(int(pid)) == session:
                with open(f"/proc/{pid}/stat", "rb") as file:
                    state, _, group = file.read().rpartition(b")")[2].split()[:3]
                if state != b"Z":
                    groups.add(int(group))
    return groups


def has_offspring(session: int) -> bool:
    """Whether any process of a session has a live child, be it in that session or not. Linux only."""
    members, parents = set(), set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as file:
            state, parent, _, its_session = file.read().rpartition(b")")[2].split()[:4]
            if state != b"Z":
                parents.add(int(parent))
                if int(its_session) == session:
                    members.add(int(pid))
    return not members.isdisjoint(parents)


def end_session(session: int, *, force: bool) -> None:
    """Ask every process of a session to end, or kill them all."""
    for group in session_groups(session):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL if force else signal.SIGTERM)


def watchdog_command() -> list[str]:
    """A program that reads lines of session ids and, when its input ends, kills the sessions of the last line.

    It waits as a shell, which costs next to no memory, and runs this file only if something is left to kill.
    """
    script = 'while read -r line; do last=$line; done; [ -z "$last" ] || exec "$@" $last'
    return ["/bin/sh", "-c", script, "keepwarm-watchdog", sys.executable, "-I", "-S", __file__]


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        end_session(int(argument), force=True)
        with suppress(OSError):  # A watched process need not lead a session.
            os.kill(int(argument), signal.SIGKILL)


def on_signals(loop: "AbstractEventLoop", stop: "Callable[[], object]", *, hang_up: bool = False) -> None:
    """Call `stop` on the loop at SIGTERM, and at Ctrl-C or else when the terminal goes away."""
    for number in (signal.SIGHUP if hang_up else signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop)


def open_terminal(columns: int) -> tuple[int, int]:
    """The reading and the writing end of a pseudo-terminal that passes output on as it is written."""
    import termios

    reader, writer = os.openpty()
    termios.tcsetwinsize(writer, (24, columns))
    attributes = termios.tcgetattr(writer)
    attributes[1] &= ~termios.OPOST  # the output flags; this one puts a CR before each LF
    termios.tcsetattr(writer, termios.TCSANOW, attributes)
    return reader, writer


def read_terminal(reader: int, most: int) -> bytes:
    """What a pseudo-terminal holds, which it gives in small pieces. Empty at its end."""
    data = bytearray()
    with suppress(OSError):  # On Linux the end is an error.
        while len(data) < most and has_input(reader, 0):
            piece = os.read(reader, most)
            if not piece:
                break
            data += piece
    return bytes(data)


def has_input(descriptor: int, seconds: float) -> bool:
    """Whether data, or the end of it, comes within the time."""
    return bool(select.select([descriptor], [], [], seconds)[0])
