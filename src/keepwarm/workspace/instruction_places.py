"""Where instruction files are looked for, the most general first.

Most of the paths do not exist and all are tried before each request, so they are joined as text, which is quicker.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from keepwarm.workspace.layout import Layout, visible_names

_DEEPEST_RULE = 5
_MOST_RULES = 500  # entries looked at below one folder


class InstructionSource(Struct, frozen=True):
    """An instruction file that exists."""

    path: Path
    owner: Path  # the folder that it speaks for
    bounds: Path | None  # for a file that came with a project, the folder that its imports may not leave untrusted
    is_rule: bool = False
    overridden: bool = False


def standing(layout: Layout) -> Iterator[InstructionSource]:
    """Those of the administrator, the user, and each folder down to where the user started."""
    others = layout.others
    for folder in others.claude_managed, others.claude:
        if folder:
            yield from _existing(folder, ("CLAUDE.md",), layout.home, None)
            yield from _rules(folder / "rules", layout.home, None)
    if others.codex:
        yield from _agents_files(others.codex, layout.home, None)
    yield from _existing(layout.user, ("AGENTS.md", "CLAUDE.md", "memory.md"), layout.home, None)
    for folder in (*reversed(layout.root.parents), layout.root):
        bounds = layout.repository if folder.is_relative_to(layout.repository) else folder
        yield from of_folder(folder, bounds, layout)


def of_folder(folder: Path, bounds: Path, layout: Layout) -> Iterator[InstructionSource]:
    yield from _agents_files(folder, folder, bounds)
    yield from _existing(folder, ("CLAUDE.md",), folder, bounds)
    if os.path.isdir(f"{folder}/.claude") and not layout.is_a_home(folder / ".claude"):
        claude = folder / ".claude"
        yield from _existing(claude, ("CLAUDE.md",), folder, bounds)
        yield from _rules(claude / "rules", folder, bounds)
    yield from _existing(folder, ("CLAUDE.local.md",), folder, bounds)


def _agents_files(folder: Path, owner: Path, bounds: Path | None) -> Iterator[InstructionSource]:
    override = f"{folder}/AGENTS.override.md"
    usual = f"{folder}/AGENTS.md"
    is_overridden = os.path.isfile(override) and os.path.getsize(override) > 0
    if is_overridden:
        yield InstructionSource(Path(override), owner, bounds)
    if os.path.isfile(usual):
        yield InstructionSource(Path(usual), owner, bounds, overridden=is_overridden)


def _existing(folder: Path, names: tuple[str, ...], owner: Path, bounds: Path | None) -> Iterator[InstructionSource]:
    for name in names:
        if os.path.isfile(f"{folder}/{name}"):
            yield InstructionSource(folder / name, owner, bounds)


def _rules(top: Path, owner: Path, bounds: Path | None) -> Iterator[InstructionSource]:
    waiting = [top]
    for path in waiting:
        if path.suffix.lower() == ".md" and os.path.isfile(path):
            yield InstructionSource(path, owner, bounds, is_rule=True)
        elif len(path.parts) - len(top.parts) < _DEEPEST_RULE and os.path.isdir(path):
            room = max(_MOST_RULES - len(waiting), 0)
            waiting += [path / name for name in visible_names(path)[:room]]
