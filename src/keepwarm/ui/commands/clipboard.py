"""/copy."""

import asyncio
import os
import shutil
import subprocess
import sys

from keepwarm.display import counted, safe
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import Reply
from keepwarm.ui.chat import Chat

_PATIENCE = 3  # seconds


async def copy(chat: Chat, which: str) -> None:
    replies = [change.text for change in chat.agent.history.branch if isinstance(change, Reply) and change.text]
    if not replies:
        raise KeepwarmError("There is no reply to copy yet.")
    back = which or "1"
    if not back.isdecimal() or not 1 <= int(back) <= len(replies):
        raise KeepwarmError(f"Give a number from 1, the last reply, to {len(replies)}, the first.")
    text = safe(replies[-int(back)])  # It may be pasted into a terminal.
    size = counted(len(text), "character")
    if await asyncio.to_thread(_copied_by_program, text):
        chat.screen.say(f"Copied {size}.", "dim")
    else:
        chat.screen.offer_to_clipboard(text)
        chat.screen.say(f"Asked the terminal to copy {size}. If it does not allow that, use /export.", "dim")


def _copied_by_program(text: str) -> bool:
    command = _program()
    if not command or not shutil.which(command[0]):
        return False
    quiet = subprocess.DEVNULL
    try:
        subprocess.run(command, input=text.encode(), stdout=quiet, stderr=quiet, timeout=_PATIENCE, check=True)
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def _program() -> list[str]:
    """The desktop's own, unless that desktop is not the one at which the user sits."""
    if os.environ.get("SSH_CONNECTION"):
        return []
    if sys.platform == "darwin":
        return ["pbcopy"]
    if os.environ.get("WAYLAND_DISPLAY"):
        return ["wl-copy"]
    return ["xclip", "-selection", "clipboard"] if os.environ.get("DISPLAY") else []
