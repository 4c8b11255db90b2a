"""What the model should know of its surroundings. The head states it once; after that, a change is a note."""

import time
from collections.abc import Iterator
from pathlib import Path

from keepwarm.config.load import Config
from keepwarm.config.settings import Settings
from keepwarm.config.trust import grants_file
from keepwarm.permissions.policy import Mode, Policy
from keepwarm.prompt.entries import Note, Result
from keepwarm.prompt.history import History
from keepwarm.sequences import compare, hunks
from keepwarm.tools.base import Workspace
from keepwarm.workspace.home_imports import HomeImports
from keepwarm.workspace.instructions import Gathered, Instructions

_STANDING = "instructions "
_NESTED = "folder instructions "
_FOR_PATHS = "path instructions "
_MODES = {
    "plan": (
        "Plan mode is on. Explore with read, search and read-only commands; any change will be refused. When you know "
        'what to do, put the plan to the user with call_tool(propose_plan, {"plan": MARKDOWN}).'
    ),
    "readonly": "The session is read-only: any change will be refused. Explore and answer.",
}


def instructions_for(config: Config, policy: Policy) -> Instructions:
    record = grants_file(config.folders, config.layout.repository).with_suffix(".imports")
    home_imports = HomeImports(record, lambda path: policy.paths.allows("read", str(path)))
    return Instructions(config.layout, policy.withholds, home_imports, config.claude.excluded_instructions)


def opening(config: Config, settings: Settings, policy: Policy, now: float) -> list[Note]:
    found = instructions_for(config, policy).gather().standing
    return [
        *_surroundings(config.root, settings, now),
        *(_instructions(_STANDING + label, label, text, "") for label, text in found.items()),
        _repo_map(config, settings, policy),
    ]


def _repo_map(config: Config, settings: Settings, policy: Policy) -> Note:
    from keepwarm.workspace.repomap import repo_map

    hidden = policy.withholds if policy.paths.restrictions("read") else None
    drawn = repo_map(config.root, config.folders.cache, settings.context.map_tokens, hidden=hidden)
    return Note(f"Project map, which may be out of date:\n{drawn}", "map", "drawn" if drawn else "")


def gather(instructions: Instructions, workspace: Workspace) -> Gathered:
    """The instructions for where the model has been. A rule that it has been told holds on after a resume."""
    in_force = _labels(workspace.session.history, _FOR_PATHS)
    return instructions.gather(workspace.entered | {workspace.cwd}, workspace.touched, in_force)


def present(settings: Settings, workspace: Workspace, instructions: Gathered, now: float) -> Iterator[Note]:
    """All that holds now."""
    history = workspace.session.history
    yield from _surroundings(workspace.root, settings, now)
    yield _working_folder(workspace)
    yield _further_folders(workspace.policy)
    yield _mode(workspace.policy.mode)
    yield from _all_of_one_kind(_STANDING, instructions.standing, history)
    yield from _all_of_one_kind(_NESTED, instructions.nested, history)
    yield from _all_of_one_kind(_FOR_PATHS, instructions.for_paths, history)
    yield from lasting(history)


def _working_folder(workspace: Workspace) -> Note:
    text = f"The shell is now in {workspace.cwd}. Other tools' paths stay relative to the project root."
    return Note(text, "cwd", "" if workspace.cwd == workspace.root else str(workspace.cwd))


def _further_folders(policy: Policy) -> Note:
    folders = "\n".join(policy.paths.folders[1:])
    if not folders:
        return Note("You may no longer work outside the project without approval.", "folders", "")
    return Note(f"You may work in these folders too, as in the project:\n{folders}", "folders", folders)


def _mode(mode: Mode) -> Note:
    if mode in _MODES:
        return Note(_MODES[mode], "mode", mode)
    return Note("Plan and read-only modes are off: you may make changes.", "mode", "")


def _all_of_one_kind(prefix: str, found: dict[str, str], history: History) -> Iterator[Note]:
    gone = dict.fromkeys(_labels(history, prefix), "")
    for label, text in (gone | found).items():
        yield _instructions(prefix + label, label, text, history.told(prefix + label))


def _labels(history: History, prefix: str) -> list[str]:
    return [topic.removeprefix(prefix) for topic in history.topics() if topic.startswith(prefix)]


def entered(root: Path, history: History) -> set[Path]:
    topics = (change.topic for change in history.branch if isinstance(change, Note))
    return {(root / topic.removeprefix(_NESTED)).parent for topic in topics if topic.startswith(_NESTED)}


def lasting(history: History) -> Iterator[Note]:
    """Found tools, skills and plans whose results have left the context."""
    newest = {change.lasting: change for change in history.branch if isinstance(change, Result) and change.lasting}
    if not newest:
        return
    held = {entry.id for entry in history.entries if isinstance(entry, Result) and not entry.folded}
    for name, result in newest.items():
        if result.id not in held:
            call = history.call_of(result)
            yield Note(
                f"Still in force, from your call {call.name} {call.arguments}:\n{result.text}", name, str(result.id)
            )


def _surroundings(root: Path, settings: Settings, now: float) -> list[Note]:
    date = time.strftime("%Y-%m-%d", time.localtime(now))
    language = settings.language
    return [
        Note(f"Project root: {root}", "root", str(root)),
        Note(f"Today's date: {date}", "date", date),
        Note(f"Answer in {language or 'the language of the user'}.", "language", language),
    ]


def _instructions(topic: str, label: str, text: str, told: str) -> Note:
    if not text.strip():
        return Note(f"The instructions in {label} no longer apply.", topic, "")
    if told in ("", text):
        return Note(f"Instructions from {label}:\n{text.strip()}", topic, text)
    changes = "\n".join(_changed_lines(told.splitlines(), text.splitlines()))
    if 0 < len(changes) < len(text) / 2:
        return Note(f"The instructions in {label} have changed:\n{changes}", topic, text)
    return Note(f"The instructions in {label} are now:\n{text.strip()}", topic, text)


def _changed_lines(old: list[str], new: list[str]) -> Iterator[str]:
    for hunk in hunks(compare(old, new), context=1):
        yield f"@@ line {hunk[0].new.start + 1} @@"
        for run in hunk:
            if run.same:
                yield from (f" {new[index]}" for index in run.new)
            else:
                yield from (f"-{old[index]}" for index in run.old)
                yield from (f"+{new[index]}" for index in run.new)
