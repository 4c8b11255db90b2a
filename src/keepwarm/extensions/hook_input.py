"""A call as hooks see it: under Claude Code's names as well as ours, so that scripts for either work."""

from keepwarm.agent.extension import ToolCall
from keepwarm.extensions.hook_settings import Hook
from keepwarm.prompt.entries import Json
from keepwarm.tools.base import Output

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


def matched_name(hook: Hook, call: ToolCall) -> str | None:
    """The name under which a hook hears of a call: Claude Code's, unless its matcher has only ours."""
    theirs = ("Glob",) if _lists_files(call) else _TOOLS.get(call.name, ())
    return next(filter(hook.matches, (*theirs, call.name)), None)


def tool_input(call: ToolCall) -> Json:
    """The model's arguments, and the same again as Claude Code spells them."""
    arguments = call.arguments
    renamed = _FIELDS.get(call.name, {})
    more = {theirs: arguments[ours] for ours, theirs in renamed.items() if ours in arguments}
    if call.name in ("read", "edit", "write"):
        more["file_path"] = call.access.subject
    if _lists_files(call):
        more["pattern"] = arguments.get("glob") or "**/*"
    return arguments | more


def tool_response(call: ToolCall, output: Output) -> Json:
    text = output.text + output.tail
    response: Json = {"success": True, "text": text}
    if call.name == "shell":
        response |= {"stdout": text, "stderr": "", "interrupted": False}
    if output.changes:
        response["filePath"] = str(output.changes[0].path)
    return response


def _lists_files(call: ToolCall) -> bool:
    return call.name == "search" and not call.arguments.get("pattern")
