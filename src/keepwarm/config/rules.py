"""Permission rules as files hold them: tied to their file's folder, and perhaps in Claude Code's spelling."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.permissions.patterns import CLAUDE_TOOLS, Effect, Rule, UnknownToolError, parse_rule

_ONLY_NOTEBOOKS = ("NotebookRead", "NotebookEdit")  # here, the tools for all files handle those
_NAMING_ARGUMENT = {"subagent": "agent", "skill": "name"}
_SHELL_ARGUMENTS = {"run_in_background": "background", "dangerouslyDisableSandbox": "unsandboxed"}


class ArgumentRule(Struct, frozen=True):
    """A rule on one argument of a call, such as Skill(deploy) or Bash(run_in_background:true)."""

    label: str
    effect: Effect
    tool: str
    argument: str
    pattern: str


def claude_rules(text: str, effect: Effect, base: Path, slash_base: Path, source: str) -> list[Rule | ArgumentRule]:
    """What one of Claude Code's rules means here. Raises ConfigError, or UnknownToolError for a tool that we lack."""
    by_argument = _argument_rule(text.strip(), effect, source)
    if by_argument:
        return [by_argument]
    rule = parse_rule(text, effect, base=str(base), slash_base=str(slash_base), source=source)
    if rule.is_for_another_agent:
        raise UnknownToolError(f"Keepwarm has no tool {rule.name}.")
    if text.strip().removesuffix("(*)") in _ONLY_NOTEBOOKS:
        return [replace(rule, pattern="**/*.ipynb")]
    names_one_folder = rule.name in ("read", "edit") and re.fullmatch(r"(?!\.\.?/|~/)[^/]+/\*\*", rule.pattern)
    if rule.restricts and names_one_folder:  # Claude Code applies such a rule at any depth
        return [rule, replace(rule, pattern=f"**/{rule.pattern}")]
    return [rule]


def _argument_rule(text: str, effect: Effect, source: str) -> ArgumentRule | None:
    found = re.fullmatch(r"(\w+)\((.+)\)", text)
    if not found:
        return None
    label = f"{text} in {source}"
    inside = found[2].strip()
    argument, _, value = (part.strip() for part in inside.partition(":"))
    if found[1] == "Bash" and argument in _SHELL_ARGUMENTS:
        return ArgumentRule(label, effect, "shell", _SHELL_ARGUMENTS[argument], value)
    tool = CLAUDE_TOOLS.get(found[1], "")
    if tool not in _NAMING_ARGUMENT or inside == "*" or argument in ("model", "isolation"):
        return None
    name = re.split(r"\s|:\*$", inside)[0].removeprefix("/")
    return ArgumentRule(label, effect, tool, _NAMING_ARGUMENT[tool], name)


def in_each_folder(rule: Rule, folders: Sequence[Path]) -> list[Rule]:
    """Copies of a user's restriction on a relative path, so that starting in a subfolder does not lift it."""
    is_relative = rule.name in ("read", "edit") and rule.pattern and not rule.pattern.startswith(("//", "~"))
    if not (rule.restricts and is_relative):
        return []
    return [replace(rule, base=str(folder)) for folder in folders]
