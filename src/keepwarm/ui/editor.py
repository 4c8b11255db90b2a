"""Handing the terminal to the user's editor."""

import asyncio
import os
import shlex
import tempfile
from pathlib import Path

from prompt_toolkit.application import in_terminal

from keepwarm.errors import KeepwarmError
from keepwarm.workspace import text


async def edit_file(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    async with in_terminal():
        process = await asyncio.create_subprocess_shell(f"{editor} {shlex.quote(str(path))}")
        status = await process.wait()
    if status:
        raise KeepwarmError(f"The editor ({editor}) ended with status {status}. $VISUAL or $EDITOR names another.")


async def edit_text(before: str) -> str:
    with tempfile.TemporaryDirectory(prefix="keepwarm-") as folder:
        path = Path(folder, "message.md")
        path.write_bytes(before.encode())
        await edit_file(path)
        return text.load(path, "The edited message").text.rstrip("\n")
