"""A network with nothing but a loopback, in which one session's sandboxed commands can reach one another."""

import socket
import subprocess
import sys
from pathlib import Path

from keepwarm.errors import ToolError
from keepwarm.workspace.probe import system_program
from keepwarm.workspace.sandbox import bubblewrap


class SandboxNetwork:
    """A waiting shell keeps it alive. Like the relays, that shell ends when Keepwarm's end of its input closes."""

    def __init__(self) -> None:
        self._holder: subprocess.Popen[bytes] | None = None
        self._entrance: list[str] = []
        self._relays: dict[int, subprocess.Popen[bytes]] = {}
        self._unsupported = False

    @property
    def is_shared(self) -> bool:
        return bool(self._entrance)

    def entrance(self) -> list[str]:
        """What to put before a command to run it in this network. Empty where the system does not allow that."""
        if self._unsupported or (self._holder and self._holder.poll() is None):
            return self._entrance
        self.close()
        isolated = [bubblewrap.program(), "--unshare-user", "--unshare-net", "--ro-bind", "/", "/"]
        self._holder = _helper([*isolated, "/bin/sh", "-c", "echo $$; read line"])
        assert self._holder.stdout
        pid = self._holder.stdout.readline().decode().strip()
        nsenter = system_program("nsenter") or "/usr/bin/nsenter"
        self._entrance = [nsenter, "--target", pid, "--user", "--net", "--preserve-credentials"]
        if not pid or not bubblewrap.works(bubblewrap.isolating(self._entrance)):
            self._unsupported = True
            self.close()
        return self._entrance

    def open_port(self, port: int) -> int:
        """Let programs on this machine reach a port in the sandbox. Returns theirs: the same one, if it is free."""
        if not self.is_shared:
            raise ToolError("No server in the sandbox can be reached. Start it with background and unsandboxed.")
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError:
            listener = socket.create_server(("127.0.0.1", 0))
        with listener:
            outer: int = listener.getsockname()[1]
            relay = [sys.executable, "-I", "-S", str(Path(__file__).with_name("relay.py"))]
            arguments = [str(listener.fileno()), str(port)]
            self._relays[outer] = _helper([*self._entrance, *relay, *arguments], listener.fileno())
        return outer

    def close(self) -> None:
        for process in filter(None, [*self._relays.values(), self._holder]):
            process.communicate()
        self._holder = None
        self._entrance = []
        self._relays = {}


def _helper(arguments: list[str], *descriptors: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        arguments,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        pass_fds=descriptors,
        start_new_session=True,
    )
