"""The spelling of a rule, and how it matches a tool, a command or a host. For paths, see globs.py."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from typing import Literal

from msgspec import Struct

from keepwarm.errors import ConfigError
from keepwarm.permissions import globs
from keepwarm.permissions.access import Access

Effect = Literal["allow", "ask", "deny"]

_RULE = r"([\w*.-]+)(?:\(([^\0]*)\))?"
_KINDS = ("shell", "read", "edit", "fetch")
# Other agents' names for our tools, in lower case.
_ALIASES = {
    "bash": "shell",
    "multiedit": "edit",
    "notebookedit": "edit",
    "write": "edit",
    "grep": "search",
    "glob": "search",
    "webfetch": "fetch",
    **{kind: kind for kind in _KINDS},
}
# Claude Code's further names. These count only as spelled, since a program may have a tool called `task`.
CLAUDE_TOOLS = {
    "Agent": "subagent",
    "Task": "subagent",
    "Skill": "skill",
    "SlashCommand": "skill",
    "TodoWrite": "todo",
    "ExitPlanMode": "propose_plan",
    "AskUserQuestion": "ask",
    "NotebookRead": "read",
    "LS": "search",
}
# As a deny or ask rule, each of these would match nothing, and so guard nothing.
_SEVERAL_RULES = {r"^[^(]*\)[\s,]+[\w-]+\(": "it seems to hold several rules. Write each on its own."}
_COMMAND_MISTAKES = {
    **_SEVERAL_RULES,
    r"[: ]\*\s*,": "it seems to list several commands. Write one rule for each.",
    r"^command:(?!\*$)": "it names the argument. Leave out command: and write just the command.",
}
_PATH_MISTAKES = {
    **_SEVERAL_RULES,
    r":\*$": "only a command can end in :*. Write just the path; a folder includes its contents.",
    r"^(?:file_|notebook_)?path:": "it names the argument. Write just the path.",
    r"\*(?:\.\w+)?[,;]|\*(?:\.\w+|\*) \S*[*/]": "it seems to list several paths. Write one rule for each.",
    r"(?<![@+!?*\\])\([^)]*\||\*\.\{\w+\}": "alternatives are two or more in braces. Write {a,b}, or just the one.",
    r"/\.\.\.$": "... is not a wildcard. Write just the folder, which includes its contents.",
}
_MISTAKES = {"shell": _COMMAND_MISTAKES, "read": _PATH_MISTAKES, "edit": _PATH_MISTAKES}


class UnknownToolError(ConfigError):
    """A well-formed rule gives a pattern to a tool that takes none here. It may be meant for another agent."""


class Rule(Struct, frozen=True):
    """A kind of access or a tool's name, with the pattern in its brackets. No pattern means all of it."""

    text: str
    name: str
    pattern: str = ""
    effect: Effect = "allow"
    base: str = ""  # where a relative path starts; by default, in the folder where Keepwarm was started
    slash_base: str = ""  # where a path with one leading slash starts, as in Claude Code's settings
    source: str = ""  # the file or flag that it came from, for messages
    justification: str = ""  # its author's reason, which may say what to do instead

    @property
    def restricts(self) -> bool:
        return self.effect != "allow"

    @property
    def is_for_another_agent(self) -> bool:
        """Whether it is left with a capital, which none of Keepwarm's own tools has."""
        return self.name[0].isupper() and self.name != "WebSearch"

    @property
    def label(self) -> str:
        return f"{self.text} in {self.source or 'permissions.' + self.effect}"

    def concerns(self, access: Access) -> bool:
        """Whether the rule is about this tool, whatever the subject."""
        if self.name in _KINDS and self.name == access.kind:
            return True
        is_named = fnmatchcase(access.tool, self.name) or access.tool == self.text
        return not self.pattern and is_named

    def spellings(self) -> list[str]:
        """The patterns that a rule on commands or hosts stands for. One that restricts is read widely."""
        if self.name == "shell" and not self.restricts:
            return [self.pattern]
        single_spaced = " ".join(self.pattern.split())
        return [self.pattern, *globs.alternatives(single_spaced)]

    def matches(self, text: str) -> bool:
        """Whether it covers a command or a host."""
        return any(matches(spelling, text) for spelling in self.spellings())


@cache
def parse_rule(text: str, effect: Effect = "allow", *, base: str = "", slash_base: str = "", source: str = "") -> Rule:
    """Read a rule in Keepwarm's spelling or Claude Code's. Raises ConfigError if it cannot be understood."""
    where = f" in {source}" if source else ""
    subject = f"The permission rule {text!r}{where}"
    found = re.fullmatch(_RULE, text.strip())
    if not found or (found[2] is not None and not found[2].strip()):
        raise ConfigError(
            f"{subject} is malformed. "
            "Write a tool's name, alone or with a pattern: shell(git status*), edit(src/**), fetch(example.com)."
        )
    name = _ALIASES.get(found[1].lower(), found[1])
    pattern = (found[2] or "").strip()
    if pattern == "*" and name not in ("read", "edit"):
        pattern = ""
    if not pattern:
        name = CLAUDE_TOOLS.get(name, name)
    if name.startswith("mcp__") and name.count("__") == 1 and "*" not in name:
        name += "__*"
    if pattern and name == "search":
        name = "read"
    if pattern and name not in _KINDS:
        raise UnknownToolError(f"{subject} has a pattern, which only {', '.join(_KINDS)} take. Write just {found[1]}.")
    try:
        if effect != "allow":
            _check_restriction(name, pattern)
        pattern = _checked_pattern(name, pattern)
    except globs.PatternError as error:
        raise ConfigError(f"{subject} cannot be understood: {error}") from None
    return Rule(text, name, pattern, effect, base, slash_base, source)


def split_rules(listed: str) -> list[str]:
    """The rules in a list such as `Bash(git log:*),Edit Read`. Commas and spaces within brackets are a rule's own."""
    rules = [""]
    depth = 0
    for character in listed:
        if character == "(":
            depth += 1
        elif character == ")":
            depth -= 1
        if depth == 0 and (character == "," or character.isspace()):
            rules.append("")
        else:
            rules[-1] += character
    rules = [rule for rule in rules if rule]
    return rules if rules and all(map(_is_listable, rules)) else [listed]


def _is_listable(text: str) -> bool:
    """Whether it is surely a rule. The words of a bare command, such as `git push`, must not pass for tools' names."""
    found = re.fullmatch(_RULE, text)
    if not found:
        return False
    return found[2] is not None or text[0].isupper() or text in _ALIASES or text.startswith("mcp__")


def _check_restriction(kind: str, pattern: str) -> None:
    for mistake, explanation in _MISTAKES.get(kind, {}).items():
        if any(re.search(mistake, spelling) for spelling in globs.alternatives(pattern)):
            raise globs.PatternError(explanation)


def _checked_pattern(kind: str, pattern: str) -> str:
    if kind == "shell":
        globs.alternatives(pattern)
        return re.sub(r":\*$", " *", pattern)
    if kind == "fetch":
        host = pattern.lower().removeprefix("domain:").strip()
        if pattern and not all(re.fullmatch(r"[\w*.:\[\]-]+", each) for each in globs.alternatives(host)):
            raise globs.PatternError("it holds more than a host. Name only the host: fetch(example.com).")
        return host
    globs.check(pattern)
    return pattern


def rules_for(rules: Iterable[Rule | str], access: Access) -> list[Rule]:
    """The rules that are about this kind of access or this tool."""
    parsed = (parse_rule(rule) if isinstance(rule, str) else rule for rule in rules)
    return [rule for rule in parsed if rule.concerns(access)]


def strictest(rules: Iterable[Rule]) -> Rule | None:
    """The first deny rule among these, or else the first ask rule."""
    restricting = [rule for rule in rules if rule.restricts]
    return min(restricting, key=lambda rule: rule.effect != "deny", default=None)


def matches(pattern: str, text: str) -> bool:
    """Match a command or host. Only `*` is special, and a final ` *` also matches no arguments at all."""
    literal = pattern.replace("[", "[[]").replace("?", "[?]")
    if fnmatchcase(text, literal or "*"):
        return True
    return literal.endswith(" *") and fnmatchcase(text, literal[:-2])
