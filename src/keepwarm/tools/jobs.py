"""Looking after background commands."""

from keepwarm.tools.base import Arguments, Context, FreeTool, Output


class _Jobs(Arguments, frozen=True):
    id: int | None = None
    stop: bool = False


class JobsTool(FreeTool[_Jobs]):
    name = "jobs"
    description = "{id?, stop?} List background commands, get one's new output, or stop it."
    arguments = _Jobs
    listed = True

    async def run(self, args: _Jobs, context: Context) -> Output | str:
        jobs = context.workspace.jobs
        if args.id is None:
            return jobs.describe()
        if args.stop:
            await jobs.stop(args.id)
        return Output(jobs.output(args.id), of_command=True)
