"""Where files of MCP servers are. This is asked at every start, so it imports nothing that reads them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from keepwarm.workspace.layout import Layout


class ServersFile(Struct, frozen=True):
    path: Path
    form: Literal["usual", "claude", "codex"]
    folder: Path | None = None  # where its servers run, for a project's file
    trusted: bool = True


def existing(layout: Layout) -> list[ServersFile]:
    """Of two servers with one name, that of the later file wins."""
    return [file for file in _possible(layout) if os.path.isfile(file.path)]


def _possible(layout: Layout) -> Iterator[ServersFile]:
    others = layout.others
    if others.codex:
        yield ServersFile(others.codex / "config.toml", "codex")
    if others.claude_state:
        yield ServersFile(others.claude_state, "claude")
    yield ServersFile(layout.user / "mcp.json", "usual")
    for folder in reversed(layout.project):
        codex = folder.path / ".codex"
        if not layout.is_a_home(codex):
            yield ServersFile(codex / "config.toml", "codex", folder.path, folder.trusted)
        yield ServersFile(folder.path / ".mcp.json", "usual", folder.path, folder.trusted)
