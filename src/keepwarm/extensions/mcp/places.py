"""Where files of MCP servers are. This is asked at every start, so it imports nothing that reads them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from keepwarm.workspace.layout import Layout


class Place(Struct, frozen=True):
    path: Path
    form: Literal["usual", "claude", "codex"]
    folder: Path | None = None  # where its servers run, for a project's file
    trusted: bool = True


def user_file(config_folder: Path) -> Path:
    return config_folder / "mcp.json"


def project_file(folder: Path) -> Path:
    return folder / ".mcp.json"


def existing(layout: Layout) -> list[Place]:
    """Of two servers with one name, that of the later file wins."""
    return [file for file in _possible(layout) if os.path.isfile(file.path)]


def _possible(layout: Layout) -> Iterator[Place]:
    others = layout.others
    if others.codex:
        yield Place(others.codex / "config.toml", "codex")
    if others.claude_state:
        yield Place(others.claude_state, "claude")
    yield Place(user_file(layout.user), "usual")
    for folder in reversed(layout.project):
        codex = folder.path / ".codex"
        if not layout.is_a_home(codex):
            yield Place(codex / "config.toml", "codex", folder.path, folder.trusted)
        yield Place(project_file(folder.path), "usual", folder.path, folder.trusted)
