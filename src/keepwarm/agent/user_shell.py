"""A command that the user runs themselves."""

from collections.abc import Callable

from keepwarm.agent.views import CommandResult
from keepwarm.tools.base import Workspace
from keepwarm.tools.shell import LONGEST_TIMEOUT
from keepwarm.workspace import process
from keepwarm.workspace.capture import Capture
from keepwarm.workspace.shell import ShellCommand


async def run(workspace: Workspace, command: str, on_output: Callable[[str], None], columns: int) -> CommandResult:
    """It writes to a terminal of this width. `on_output` gets what it writes, colours and all; the result has none."""
    spill = workspace.session.new_spill()
    folder = workspace.cwd if workspace.cwd.is_dir() else workspace.root
    ended = await process.run(
        ShellCommand(command, folder, workspace.env, columns=columns),
        Capture(spill, workspace.session.history.secrets),
        timeout=LONGEST_TIMEOUT,
        on_output=on_output,
    )
    gap = f"\n[{ended.omitted:,} bytes left out; all of it is in {spill}]\n" if ended.omitted else ""
    output = (ended.head + gap + ended.tail).rstrip("\n")
    if ended.timed_out:
        output += "\n[timed out]"
    elif ended.status:
        output += f"\n[exit {ended.status}]"
    return CommandResult(output.lstrip("\n") or "(no output)", failed=ended.status != 0)
