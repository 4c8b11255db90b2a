"""Running a command."""

import os
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access
from keepwarm.tools import shell_reads, verdict
from keepwarm.tools.base import Arguments, BaseTool, Context, Output, Workspace, command_output
from keepwarm.workspace import process
from keepwarm.workspace.capture import Capture
from keepwarm.workspace.shell import ShellCommand
from keepwarm.workspace.thinning import MOST_CHARS

if TYPE_CHECKING:
    from keepwarm.workspace.sandbox.confinement import Confinement
    from keepwarm.workspace.sandbox.mounts import Bounds

LONGEST_TIMEOUT = 6 * 3600
_VERDICT_CHARS = 4_000  # from the end of an output
_NO_TERMINAL = "[No tty: a command has no terminal and no input.]"
_SANDBOXED = (
    "[In the sandbox: no network, its own /tmp, secrets hidden; .git, agents' settings and all outside the project "
    "are read-only. unsandboxed=true asks to run outside it.]"
)


class _ShellArguments(Arguments, frozen=True):
    command: str
    timeout: float = 300
    background: bool = False
    unsandboxed: bool = False
    workdir: str = ""  # for this command only
    tty: bool = False  # there is none, and the result says so


class ShellTool(BaseTool[_ShellArguments]):
    name = "shell"
    description = "Run a bash command."
    guidance = (
        "shell keeps its working directory between calls, but no variables, and has no input. timeout is in seconds "
        "(default 300). Use background for servers, and unsandboxed only if a sandbox blocks it. Prefer read and "
        "search to cat and grep."
    )
    arguments = _ShellArguments
    undeclared = ("workdir", "tty")
    declared = True

    def access(self, args: _ShellArguments, workspace: Workspace) -> Access:
        if not workspace.cwd.is_dir():
            gone, workspace.cwd = workspace.cwd, workspace.root
            raise ToolError(
                f"Not run: the working directory {gone} is gone. The next command runs in {workspace.root}."
            )
        folder = _folder(args, workspace)
        if not folder.is_dir():
            raise ToolError(f"Not run: the workdir {args.workdir} is not a folder.")
        if not args.workdir or workspace.is_in_project(folder):
            return Access("shell", self.name, args.command, str(folder), unsandboxed=args.unsandboxed)
        # Leaving the project is judged as the cd that it would otherwise take.
        judged = f"cd {shlex.quote(str(folder))} && {args.command}"
        return Access("shell", self.name, judged, str(folder), unsandboxed=args.unsandboxed)

    async def run(self, args: _ShellArguments, context: Context) -> Output | str:
        workspace = context.workspace
        workspace.session.sync()  # any command may change a file
        start = _start_job if args.background else _run
        if not context.sandboxed:
            return await start(args, context, None)
        async with workspace.sandbox.confine(_bounds(workspace, _folder(args, workspace))) as confinement:
            return await start(args, context, confinement)


def _folder(args: _ShellArguments, workspace: Workspace) -> Path:
    return workspace.path(args.workdir) if args.workdir else workspace.cwd


def _command(args: _ShellArguments, workspace: Workspace, confinement: "Confinement | None") -> ShellCommand:
    wrap = confinement.wrap if confinement else ()
    return ShellCommand(args.command, _folder(args, workspace), workspace.env, wrap, confinement)


async def _start_job(args: _ShellArguments, context: Context, confinement: "Confinement | None") -> Output:
    workspace = context.workspace
    command = _command(args, workspace, confinement)
    job = await workspace.jobs.start(command, workspace.session.new_spill(), workspace.session.history.secrets)
    advice = [
        f'For its output: call_tool(jobs, {{"id":{job}}}); add "wait":SECONDS to wait for its end. '
        f"Otherwise its end is noted only if you take a later step. It is stopped {workspace.jobs.until}."
    ]
    if confinement:
        advice += [_SANDBOXED, _how_to_reach_a_server(workspace)]
    if args.tty:
        advice.append(_NO_TERMINAL)
    advice += _about_tmp(args.command, workspace, sandboxed=bool(confinement))
    return Output(f"Started job {job}.", advice="\n".join(advice))


async def _run(args: _ShellArguments, context: Context, confinement: "Confinement | None") -> Output:
    workspace = context.workspace
    command = _command(args, workspace, confinement)
    spill = workspace.session.new_spill()
    timeout = min(args.timeout, LONGEST_TIMEOUT) if args.timeout > 0 else LONGEST_TIMEOUT
    capture = Capture(spill, workspace.session.history.secrets, whole=MOST_CHARS)
    ended = await process.run(command, capture, timeout=timeout, on_output=context.progress)
    if not args.workdir:
        # The next call is refused if this folder is gone. It may be in the same reply, and must not run elsewhere.
        workspace.cwd = ended.lost_cwd or ended.cwd
    await workspace.sandbox.sweep()
    facts = _about_ending(ended, timeout, args) + [f"[{sentence}]" for sentence in workspace.sandbox.news()]
    hints = _about_sandbox(args.command, workspace, confinement) if confinement else []
    hints += _about_tmp(args.command, workspace, sandboxed=bool(confinement))
    last = (ended.tail if ended.omitted else ended.head).removesuffix("\n")
    if args.tty:
        hints.append(_NO_TERMINAL)
    is_lost = ended.status != 0 and "No such file or directory" in last
    if is_lost and not args.workdir and command.cwd != workspace.root:
        # In Codex and OpenCode each command starts in the project's root.
        hints.append(f"[This began in {command.cwd}, where an earlier cd left the shell.]")
    gist = verdict.gist(ended.status, workspace.session.history.clean(last[-_VERDICT_CHARS:]))
    last = "\n".join(filter(None, [last, *facts]))
    output = replace(command_output(ended, last, spill), advice="\n".join(hints), gist=gist)
    if output.error or output.omitted:
        return output
    return await shell_reads.as_read(args.command, command.cwd, output, context)


def _bounds(workspace: Workspace, cwd: Path) -> "Bounds":
    from keepwarm.workspace.sandbox.mounts import Bounds

    paths = workspace.policy.paths
    return Bounds(
        folders=list(paths.folders),
        cwd=os.path.realpath(cwd),
        home=os.path.realpath(workspace.home),
        env=workspace.env,
        private=[os.path.realpath(folder) for folder in workspace.private],
        granting=list(paths.granting),
        is_secret=paths.holds_secret,
        is_unreadable=paths.restricted("read"),
        is_unchangeable=paths.restricted("edit"),
        ruled=paths.restricted_folders(),
        rules=workspace.policy.rules,
    )


def _about_ending(ended: process.Finished, timeout: float, args: _ShellArguments) -> list[str]:
    remarks = []
    if ended.timed_out:
        remarks.append(f"[timed out after {timeout:g} s and was stopped; it needs a longer timeout, or the background]")
        if re.search(r"\b(?:cd|pushd)\b", args.command) and not args.workdir:
            remarks.append(f"[The shell is still in {ended.cwd}.]")
    elif ended.status:
        remarks.append(f"[exit {ended.status}]")
    if ended.lost_cwd:
        remarks.append(f"[The shell ended in {ended.lost_cwd}, which is gone.]")
    return remarks


def _about_sandbox(command: str, workspace: Workspace, confinement: "Confinement") -> list[str]:
    """The sandbox is always named: neither the output nor the status tells whether it got in the way."""
    remarks = [_SANDBOXED]
    if confinement.shell and confinement.has_survivors():
        # A later command sees only its own processes, and so cannot kill these.
        job = workspace.jobs.adopt(command, confinement.shell)
        remarks.append(f'[It left processes running. To end them: call_tool(jobs, {{"id":{job},"stop":true}})]')
        remarks.append(_how_to_reach_a_server(workspace))
    return remarks


def _how_to_reach_a_server(workspace: Workspace) -> str:
    if not workspace.sandbox.network.is_shared:
        return "[On this system nothing else can reach a server in the sandbox. Start one with unsandboxed=true.]"
    return (
        "[Only other sandboxed commands can reach a server in it. For the user's browser or any other program: "
        'call_tool(open_port, {"port":PORT})]'
    )


def _about_tmp(command: str, workspace: Workspace, *, sandboxed: bool) -> list[str]:
    scratch = workspace.sandbox.scratch
    if sandboxed and (paths := scratch.only_outside(command)):
        return [f"[The sandbox has its own /tmp, without the real {', '.join(paths)}.]"]
    if not sandboxed and (paths := scratch.only_inside(command)):
        return [f"[This ran outside the sandbox. There, the sandbox's {', '.join(paths)} is in {scratch.folder}.]"]
    return []
