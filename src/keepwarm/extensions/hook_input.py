"""A call as hooks see it: under Claude Code's names as well as ours, so that scripts for either work."""

from keepwarm.extensions.hook_settings import Hook
from keepwarm.prompt.entries import Json
from keepwarm.tools.base import Workplace

MODES = {"ask": "default", "accept-edits": "acceptEdits", "plan": "plan", "readonly": "plan"}
_TOOLS = {
    "shell": ("Bash",),
    "read": ("Read",),
    "edit": ("Edit", "MultiEdit"),
    "write": ("Write",),
    "search": ("Grep",),
    "fetch": ("WebFetch",),
    "todo": ("TodoWrite",),
    "skill": ("Skill",),
    "subagent": ("Agent", "Task"),
    "propose_plan": ("ExitPlanMode",),
}
_FIELDS = {
    "shell": {"background": "run_in_background"},
    "edit": {"old": "old_string", "new": "new_string", "all": "replace_all"},
    "read": {"start": "offset"},
    "skill": {"name": "skill", "arguments": "args"},
    "subagent": {"task": "prompt", "agent": "subagent_type"},
}


def matched_name(hook: Hook, tool: str, arguments: Json) -> str | None:
    """The name under which a hook hears of a call: Claude Code's, unless its matcher has only ours."""
    theirs = ("Glob",) if tool == "search" and not arguments.get("pattern") else _TOOLS.get(tool, ())
    return next(filter(hook.matches, (*theirs, tool)), None)


def tool_input(tool: str, arguments: Json, place: Workplace) -> Json:
    """The model's arguments, and the same again as Claude Code spells them."""
    more = {theirs: arguments[ours] for ours, theirs in _FIELDS.get(tool, {}).items() if ours in arguments}
    if tool in ("read", "edit", "write"):
        more["file_path"] = str(place.path(arguments["path"]))
    if tool == "search" and not arguments.get("pattern"):
        more["pattern"] = arguments.get("glob") or "**/*"
    return arguments | more
