"""!command, which the user runs and the model reads about with the next message, and /jobs."""

from keepwarm.agent.events import ToolProgress
from keepwarm.agent.views import CommandResult
from keepwarm.errors import KeepwarmError
from keepwarm.ui import calls
from keepwarm.ui.chat import Chat
from keepwarm.ui.diffs import Line

_NAME = "!"
_INDENT = 2  # columns before each line of output
_JOB_LINES = 20


async def run(chat: Chat, command: str) -> None:
    if not command:
        raise KeepwarmError("Give a command after the mark, as in !git status.")
    transcript = chat.transcript

    def show(text: str) -> None:
        transcript.take(ToolProgress(_NAME, text))

    result = CommandResult("[interrupted]", failed=True)
    chat.doing = "Running"
    transcript.start_call(_NAME, _NAME, {"command": command})
    try:
        result = await chat.agent.run_command(command, show, columns=chat.screen.width - _INDENT)
    finally:
        transcript.end_call(_NAME, _NAME, result.output, result.failed)


async def jobs(chat: Chat, given: str) -> None:
    match given.split():
        case []:
            chat.screen.say(chat.agent.jobs())
            chat.screen.say("/jobs N shows a job's newest output, and /jobs stop N ends it.", "dim")
        case [number] if number.isdecimal():
            _show_job(chat, int(number))
        case ["stop" | "kill", number] if number.isdecimal():
            await chat.agent.stop_job(int(number))
            _show_job(chat, int(number))
        case _:
            raise KeepwarmError("Give a job's number, as in /jobs 1 or /jobs stop 1.")


def _show_job(chat: Chat, number: int) -> None:
    job = chat.agent.job(number)
    chat.screen.say(job.line)
    output = job.newest_output.split("\n") if job.newest_output else []
    lines = [Line(text, "dim") for text in output[-_JOB_LINES:]]
    chat.screen.print(*calls.in_full(lines, chat.screen.width))
