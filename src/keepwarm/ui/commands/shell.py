"""!command: the user runs it, and the model reads about it with the next message."""

from keepwarm.agent.events import ToolProgress
from keepwarm.agent.views import CommandResult
from keepwarm.errors import KeepwarmError
from keepwarm.ui.chat import Chat

_NAME = "!"


async def run(chat: Chat, command: str) -> None:
    if not command:
        raise KeepwarmError("Give a command after the mark, as in !git status.")
    transcript = chat.transcript
    result = CommandResult("[interrupted]", failed=True)
    chat.doing = "Running"
    transcript.start_call(_NAME, _NAME, {"command": command})
    try:
        result = await chat.agent.run_command(command, lambda text: transcript.take(ToolProgress(_NAME, text)))
    finally:
        transcript.end_call(_NAME, _NAME, result.output, result.failed)
