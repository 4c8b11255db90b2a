"""Running a command."""

from collections.abc import Iterator
from contextlib import contextmanager

from keepwarm.errors import ToolError
from keepwarm.permissions.policy import Access
from keepwarm.tools.base import Arguments, Context, Output, Tool, Workspace
from keepwarm.workspace import process
from keepwarm.workspace.thinning import MOST_CHARS

LONGEST_TIMEOUT = 6 * 3600


class _Shell(Arguments, frozen=True):
    command: str
    timeout: float = 300
    background: bool = False
    unsandboxed: bool = False


class Shell(Tool[_Shell]):
    name = "shell"
    description = "Run a bash command."
    guidance = (
        "shell keeps its working directory between calls, but no variables, and has no input. timeout is in seconds "
        "(default 300). Use background for servers, and unsandboxed only if a sandbox blocks it. Prefer read and "
        "search to cat and grep."
    )
    arguments = _Shell
    declared = True

    def access(self, args: _Shell, workspace: Workspace) -> Access:
        if not workspace.cwd.is_dir():
            gone, workspace.cwd = workspace.cwd, workspace.root
            raise ToolError(
                f"Not run: the working directory {gone} is gone. The next command runs in {workspace.root}."
            )
        return Access("shell", self.name, args.command, str(workspace.cwd), unsandboxed=args.unsandboxed)

    async def run(self, args: _Shell, context: Context) -> Output | str:
        workspace, session = context.workspace, context.workspace.session
        spill, secrets = session.new_spill(), session.history.secrets
        timeout = min(args.timeout, LONGEST_TIMEOUT) if args.timeout > 0 else LONGEST_TIMEOUT
        with _confined(context, lasting=args.background) as wrap:
            if args.background:
                job = await workspace.jobs.start(
                    args.command, cwd=workspace.cwd, env=workspace.env, spill=spill, wrap=wrap, secrets=secrets
                )
                return f'Started job {job}; a note says when it ends. For its output: call_tool(jobs, {{"id":{job}}})'
            ended = await process.run(
                args.command,
                cwd=workspace.cwd,
                env=workspace.env,
                timeout=timeout,
                spill=spill,
                wrap=wrap,
                on_output=context.progress,
                whole=MOST_CHARS,
                secrets=secrets,
            )
        if ended.cwd.is_dir():
            workspace.cwd = ended.cwd
        last = (ended.tail if ended.omitted else ended.head).removesuffix("\n")
        last = "\n".join(filter(None, [last, _ending(ended, timeout, context.sandboxed)]))
        if ended.omitted:
            return Output(ended.head, error=ended.status != 0, spill=spill.name, omitted=ended.omitted, tail=last)
        return Output(last, error=ended.status != 0, of_command=True)


@contextmanager
def _confined(context: Context, lasting: bool) -> Iterator[list[str]]:
    """What to put before the command."""
    if not context.sandboxed:
        yield []
        return
    from keepwarm.workspace import sandbox

    workspace = context.workspace
    try:
        yield sandbox.wrap(
            workspace.root, workspace.cwd, workspace.session.folder / "scratch", workspace.private, workspace.home
        )
    finally:
        if not lasting:
            sandbox.release(workspace.root)


def _ending(ended: process.Finished, timeout: float, sandboxed: bool) -> str:
    if ended.timed_out:
        return f"[timed out after {timeout:g} s and was stopped; give a longer timeout, or run it in the background]"
    if ended.status and sandboxed:
        from keepwarm.workspace.sandbox import looks_blocked

        if looks_blocked(ended.head + ended.tail):
            return (
                f"[exit {ended.status}. It ran in a sandbox with no network and no writes outside the project or in "
                ".git. If that is the cause, call it again with unsandboxed=true, which asks the user.]"
            )
    return f"[exit {ended.status}]" if ended.status else ""
