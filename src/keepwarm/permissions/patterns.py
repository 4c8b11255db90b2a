"""The spelling of a rule, and what its pattern matches."""

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

from msgspec import Struct

from keepwarm.errors import ConfigError
from keepwarm.permissions.access import Access

_KINDS = ("shell", "read", "edit", "fetch")
_ALIASES = {
    "Bash": "shell",
    "Read": "read",
    "Edit": "edit",
    "MultiEdit": "edit",
    "Write": "edit",
    "write": "edit",
    "Grep": "search",
    "Glob": "search",
    "WebFetch": "fetch",
}


class Rule(Struct, frozen=True):
    """A kind of access or a tool's name, with the pattern in its brackets. No pattern means all of it."""

    text: str
    name: str
    pattern: str = ""

    def concerns(self, access: Access) -> bool:
        """Whether the rule is about this tool, whatever the subject."""
        if self.name in _KINDS and self.name == access.kind:
            return True
        return not self.pattern and fnmatchcase(access.tool, self.name)


@cache
def parse_rule(text: str) -> Rule:
    """Read a rule in Keepwarm's spelling or Claude Code's."""
    found = re.fullmatch(r"([\w*.-]+)(?:\(([^\0]*)\))?", text.strip())
    if not found or (found[2] is not None and not found[2].strip()):
        raise ConfigError(
            f"The permission rule {text!r} is malformed. "
            "Write a tool's name, alone or with a pattern: shell(git status*), edit(src/**), fetch(example.com)."
        )
    name, pattern = _ALIASES.get(found[1], found[1]), (found[2] or "").strip()
    if pattern == "*" and name not in ("read", "edit"):
        pattern = ""
    if name.startswith("mcp__") and name.count("__") == 1 and "*" not in name:
        name += "__*"
    if not pattern:
        return Rule(text, name)
    name = "read" if name == "search" else name
    if name not in _KINDS:
        raise ConfigError(
            f"The permission rule {text!r} has a pattern, which only {', '.join(_KINDS)} take. Write just {found[1]}."
        )
    if name == "shell" and pattern.endswith(":*"):
        pattern = pattern[:-2] + " *"
    if name == "fetch":
        pattern = pattern.removeprefix("domain:").lower()
        if "/" in pattern:
            raise ConfigError(f"The permission rule {text!r} holds a URL. Name only the host: fetch(example.com).")
    return Rule(text, name, pattern)


def rules_for(texts: Iterable[str], access: Access) -> list[Rule]:
    """The rules that are about this kind of access or this tool."""
    return [rule for rule in map(parse_rule, texts) if rule.concerns(access)]


def matches(pattern: str, text: str) -> bool:
    """Match a command or host. Only `*` is special, and a final ` *` also matches no arguments at all."""
    literal = pattern.replace("[", "[[]").replace("?", "[?]")
    return fnmatchcase(text, literal or "*") or (literal.endswith(" *") and fnmatchcase(text, literal[:-2]))


@cache
def path_pattern(pattern: str, root: str, home: str, denying: bool) -> re.Pattern[str]:
    """Compile a pattern to match absolute paths. A folder includes its contents; a deny rule is read widely."""
    spellings = [pattern]
    if "/" not in pattern.rstrip("/") and (denying or pattern.startswith("*")):
        spellings.append(f"**/{pattern}")
    if denying and pattern.startswith("/"):  # Claude Code reads one leading slash as the project's root
        spellings.append(f".{pattern}")
    options = []
    for spelling in spellings:
        fixed, wild = _split(spelling)
        base = absolute(fixed, root, home)
        # A link inside the project must not stretch an allow rule to wherever it points.
        bases = {base, os.path.realpath(base)} if denying or fixed.startswith(("/", "~")) else {base}
        options += [re.escape(base.rstrip("/")) + _translate(wild) for base in bases]
    return re.compile(f"(?:{'|'.join(options)})(?:/.*)?", re.DOTALL)


def absolute(path: str, root: str, home: str) -> str:
    """A path from a rule, made absolute without following links."""
    if path == "~" or path.startswith("~/"):
        path = home + path[1:]
    return os.path.normpath("/" + os.path.join(root, path).lstrip("/"))


def _split(pattern: str) -> tuple[str, list[str]]:
    """The folder before the first wildcard, and the names from there on."""
    if "*" not in pattern:
        return pattern, []
    cut = pattern.rfind("/", 0, pattern.index("*")) + 1
    return pattern[:cut], pattern[cut:].rstrip("/").split("/")


def _translate(names: list[str]) -> str:
    return "".join(
        "(?:/[^/]+)*" if name == "**" else "/" + "[^/]*".join(map(re.escape, re.split(r"\*+", name))) for name in names
    )
