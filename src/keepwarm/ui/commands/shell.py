"""!command: the user runs it, and the model reads about it with the next message."""

from typing import TYPE_CHECKING

from keepwarm.agent.events import ToolProgress
from keepwarm.errors import KeepwarmError
from keepwarm.tools.shell import LONGEST_TIMEOUT
from keepwarm.workspace import process

if TYPE_CHECKING:
    from keepwarm.ui.chat import Chat

_NAME = "!"


async def run(chat: "Chat", command: str) -> None:
    if not command:
        raise KeepwarmError("Give a command after the mark, as in !git status.")
    agent, place, transcript = chat.agent, chat.agent.place, chat.transcript
    output, failed, spill = "[interrupted]", True, agent.session.new_spill()
    chat.doing = "Running"
    transcript.start_call(_NAME, _NAME, {"command": command})
    try:
        ended = await process.run(
            command,
            cwd=place.cwd if place.cwd.is_dir() else place.root,
            env=place.env,
            timeout=LONGEST_TIMEOUT,
            spill=spill,
            on_output=lambda text: transcript.take(ToolProgress(_NAME, text)),
        )
        gap = f"\n[{ended.omitted:,} bytes left out; all of it is in {spill}]\n" * bool(ended.omitted)
        failed = ended.status != 0
        status = "\n[timed out]" if ended.timed_out else f"\n[exit {ended.status}]" * failed
        output = ((ended.head + gap + ended.tail).rstrip("\n") + status).lstrip("\n") or "(no output)"
        agent.notes.tell(f"The user ran this command themselves:\n$ {command}\n{output[-agent.upkeep.result_limit :]}")
    finally:
        transcript.end_call(_NAME, _NAME, output, failed)
