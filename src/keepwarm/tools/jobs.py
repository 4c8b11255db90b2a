"""Looking after background commands."""

from keepwarm.errors import ToolError
from keepwarm.tools.base import Arguments, Context, FreeTool, Output
from keepwarm.tools.shell import LONGEST_TIMEOUT


class _Jobs(Arguments, frozen=True):
    id: int | None = None
    wait: float = 0
    stop: bool = False


class JobsTool(FreeTool[_Jobs]):
    name = "jobs"
    description = "List background commands, get one's new output, wait up to some seconds for its end, or stop it."
    guidance = "Without id, wait is for whichever job ends first."
    arguments = _Jobs
    listed = True

    async def run(self, args: _Jobs, context: Context) -> Output | str:
        jobs = context.workspace.jobs
        if args.stop and args.id is None:
            raise ToolError(f"Nothing was stopped: give the id of a job.\n{jobs.describe()}")
        numbers = [] if args.id is None else [args.id]
        if args.wait > 0:
            numbers = numbers or jobs.unreported()
            ended = await jobs.wait(numbers, min(args.wait, LONGEST_TIMEOUT))
            numbers = ended or numbers
        if args.stop:
            await jobs.stop(numbers[0])
        if not numbers:
            return jobs.describe()
        return Output("\n".join(jobs.output(number, whole=context.nested) for number in numbers), of_command=True)
