"""Every file that bears on a session, what became of it, and what a start says of those that were left out."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from keepwarm.agent.extension import Extension
from keepwarm.config import other_agents
from keepwarm.config.load import Config
from keepwarm.workspace.found import FoundFile, one_for_each_path, short_name
from keepwarm.workspace.grants import AGENT_FOLDERS
from keepwarm.workspace.instructions import Gathered, Instructions

_MOST_NAMED = 3  # files in a start's line, and causes for each
_LONGEST_NAMED = 60  # characters, of each thing that waits for trust
_MOST_WALKED = 200_000  # files
_INSTRUCTION_NAMES = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md")


def files(config: Config, instructions: Gathered, extensions: Iterable[Extension]) -> list[FoundFile]:
    """Those of the user and of the project's folders. This is quick enough for every start."""
    found = [*instructions.files.values(), *config.found, *config.claude.found, *config.codex.found]
    for extension in extensions:
        found += extension.files()
    known = {file.path for file in found}
    found += [file for file in other_agents.not_read(config.layout) if file.path not in known]
    return one_for_each_path(found)


def in_subfolders(instructions: Instructions, known: Sequence[FoundFile]) -> list[FoundFile]:
    """Those below where the user started, which take a walk through the project to find."""
    from keepwarm.workspace.tree import walk

    root = instructions.layout.root
    if instructions.layout.home.resolve().is_relative_to(root):
        return []  # that would be a walk through every project
    owners = set()
    elsewhere = []
    for name, _ in zip(walk(root, root), range(_MOST_WALKED), strict=False):
        folder, base = os.path.split(name)
        if base in _INSTRUCTION_NAMES:
            owners.add(Path(folder))
        elif base == ".mcp.json":
            elsewhere.append(Path(name))
        elif owner := _owner(folder):
            owners.add(owner)
            if owner != root:
                elsewhere.append(Path(name))
    found = [_on_entry(file) for file in instructions.gather(owners).files.values()]
    found += [
        FoundFile(path, "other", False, "It counts when Keepwarm is started in its folder.") for path in elsewhere
    ]
    listed = {file.path for file in known}
    first_of_each = {file.path: file for file in reversed(found) if file.path not in listed}
    return [first_of_each[path] for path in sorted(first_of_each)]


def _owner(folder: str) -> Path | None:
    """The folder that holds the agent's folder in which this one lies."""
    for name in AGENT_FOLDERS:
        above, found, _ = f"{folder}/".rpartition(f"/{name}/")
        if found:
            return Path(above)
    return None


def _on_entry(file: FoundFile) -> FoundFile:
    if file.remark or not file.used:
        return file
    return replace(file, remark="It is sent when the model works in its folder.")


def left_out_line(config: Config, found: Sequence[FoundFile]) -> str:
    """Empty if nothing was left out."""
    sentences = []
    withheld = [_brief(line) for file in found for line in file.withheld]
    if withheld:
        sentences.append(f"This project is not trusted, so this is left out: {_few(withheld)}. --trust lets it in.")
    incomplete = [file for file in found if file.left_out]
    if incomplete:
        # Whole files come first, as a fault is more urgent than a setting that has no meaning here.
        incomplete.sort(key=lambda file: file.used)
        named = [
            f"{short_name(file.path, config.root, config.folders.home)}: {_few(file.left_out)}" for file in incomplete
        ]
        sentences.append(f"Left out of {_few(named, '. Of ', 'files')}.")
    if sentences:
        sentences.append("`keepwarm inspect` lists every file.")
    return " ".join(" ".join(sentences).split())


def _brief(line: str) -> str:
    return line if len(line) <= _LONGEST_NAMED else f"{line[:_LONGEST_NAMED]}…"


def _few(items: Sequence[str], between: str = "; ", noun: str = "") -> str:
    more = len(items) - _MOST_NAMED
    rest = [f"{more} more {noun}".strip()] if more > 0 else []
    return between.join([*items[:_MOST_NAMED], *rest])
