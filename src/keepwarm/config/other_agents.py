"""Where other agents keep their files, and which of those files Keepwarm only names."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from keepwarm.workspace.found import FoundFile
from keepwarm.workspace.layout import Layout, OtherAgents, visible_names

_MANAGED = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
# What is in another agent's folder, and why it is left out.
_NOT_READ = {
    ".claude": {
        "output-styles": "output styles, which belong in an instruction file here",
        "agent-memory": "subagents' memory, which Keepwarm does not keep",
        "plugins/installed_plugins.json": "plugins, which Keepwarm does not load",
        "managed-mcp.json": "managed MCP servers, which Keepwarm does not start",
    },
    ".codex": {
        "hooks.json": "Codex's hooks, which must be copied to config.toml",
        "agents": "Codex's subagents, which must be written again as Markdown",
    },
    ".agents": {},
}
_READ = {
    ".claude": ("settings.json", "settings.local.json", "CLAUDE.md", "rules", "skills", "commands", "agents"),
    ".codex": ("config.toml", "skills", "rules"),
    ".agents": ("skills", "commands", "agents"),
}
_FURTHER_AGENTS = (
    ".cursorrules",
    ".cursor/rules",
    ".cursor/mcp.json",
    ".windsurfrules",
    ".clinerules",
    ".github/copilot-instructions.md",
    "GEMINI.md",
)


def locate(env: Mapping[str, str], home: Path, *, read_homes: bool, managed: str) -> OtherAgents:
    administrators = Path(managed or _MANAGED)
    if not read_homes:
        return OtherAgents(claude_managed=administrators)
    moved_claude = _folder_in(env, "CLAUDE_CONFIG_DIR", home)
    return OtherAgents(
        claude=moved_claude or home / ".claude",
        claude_state=(moved_claude or home) / ".claude.json",
        claude_managed=administrators,
        codex=_folder_in(env, "CODEX_HOME", home) or home / ".codex",
        shared=home / ".agents",
    )


def _folder_in(env: Mapping[str, str], variable: str, home: Path) -> Path | None:
    given = env.get(variable, "").strip()
    if not given:
        return None
    return home / given[2:] if given.startswith("~/") else Path(given).absolute()


def not_read(layout: Layout) -> Iterator[FoundFile]:
    """The files that no reader of ours opens."""
    others = layout.others
    for agent, folder in (".claude", others.claude), (".claude", others.claude_managed), (".codex", others.codex):
        if folder:
            yield from _left_out(folder, _NOT_READ[agent])
    if others.claude:
        yield from _auto_memory(others.claude, layout.repository)
    else:
        for name in ".claude", ".claude.json", ".codex", ".agents":
            if os.path.lexists(layout.home / name):
                yield FoundFile(layout.home / name, "other", False, "The setting other_agents.home is false.")
    for project in layout.project:
        for agent in _READ:
            if not layout.is_a_home(project.path / agent):
                yield from _left_out(project.path / agent, _NOT_READ[agent])
                yield from _unknown(project.path / agent, [*_READ[agent], *_NOT_READ[agent]])
        for name in _FURTHER_AGENTS:
            if os.path.exists(project.path / name):
                yield FoundFile(project.path / name, "other", False, "It is for an agent whose files are not read.")


def _left_out(folder: Path, causes: Mapping[str, str]) -> Iterator[FoundFile]:
    for name, cause in causes.items():
        path = folder / name
        files = [path] if os.path.isfile(path) else [path / child for child in visible_names(path)]
        for file in files:
            yield FoundFile(file, "other", False, left_out=(cause,))


def _unknown(folder: Path, known: list[str]) -> Iterator[FoundFile]:
    for name in visible_names(folder):
        if name not in known:
            yield FoundFile(folder / name, "other", False, "It is not read, though a hook or an import may use it.")


def _auto_memory(claude: Path, repository: Path) -> Iterator[FoundFile]:
    path = claude / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(repository)) / "memory" / "MEMORY.md"
    if os.path.isfile(path):
        remark = "These are Claude Code's own notes. To use them, import the file in CLAUDE.local.md."
        yield FoundFile(path, "instructions", False, remark)
