"""Which paths need a question, and which rules answer it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from keepwarm.permissions.patterns import Rule, absolute, parse_rule, path_pattern
from keepwarm.workspace.secrets import is_secret

Use = Literal["read", "edit"]

# Why a path is guarded. Each completes the sentence "PATH ...".
SECRET = "probably holds a secret"
SETTINGS = "is part of Keepwarm's own settings"
GIT = "is part of git's own files"
OUTSIDE = "is outside the project"


def within(path: str, folder: str) -> bool:
    """Whether a normalised path is the folder or lies under it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def resolve(path: str) -> str:
    """Follow links. A name with a NUL can name no file, so it stays as it is."""
    return os.path.normpath(path) if "\0" in path else os.path.realpath(path)


class Paths:
    """The project's bounds and the path rules. Paths are absolute, and judged both as spelled and as resolved."""

    def __init__(self, root: Path, home: Path, protected: Sequence[Path], allow: Sequence[str], deny: Sequence[str]):
        self.root = os.path.realpath(root)
        self.home = str(home)
        folders = map(os.path.realpath, protected)
        self._protected = [folder for folder in folders if folder == self.root or not within(self.root, folder)]
        self.allow, self.deny = allow, deny

    def show(self, path: str) -> str:
        """A path as the user would write it."""
        return os.path.normpath(path).removeprefix(self.root + "/")

    def guard(self, path: str) -> str:
        """Why touching this path needs approval in every mode, or nothing."""
        real = resolve(path)
        spellings = {self.show(path), self.show(real)}
        names = {name for spelling in spellings for name in spelling.lower().split("/")}
        if any(map(is_secret, spellings)):
            return SECRET
        hooks = any(s.lower().endswith((".claude/settings.json", ".claude/settings.local.json")) for s in spellings)
        if self._is_protected(real) or hooks or names & {".keepwarm", ".mcp.json"}:
            return SETTINGS
        if ".git" in names:
            return GIT
        return "" if within(real, self.root) else OUTSIDE

    def denial(self, use: Use, path: str) -> Rule | None:
        """The rule that forbids this. What may not be read may not be edited either: an edit shows the text."""
        rules = [rule for rule in map(parse_rule, self.deny) if rule.name == use or _hides(rule)]
        spellings = {os.path.normpath(path), resolve(path)} if rules else ()
        return next((rule for rule in rules if any(self._matches(rule, each, True) for each in spellings)), None)

    def allows(self, use: Use, path: str) -> bool:
        """Whether a rule allows this. A guarded path needs a rule that is plainly about such a path."""
        guard, real = self.guard(path), resolve(path)
        for rule in map(parse_rule, self.allow):
            if rule.name == use and self._matches(rule, real, False):
                named = absolute(rule.pattern.replace("**/", "").replace("*", "x"), self.root, self.home)
                stem = absolute(rule.pattern.replace("*", ""), self.root, self.home)
                if not guard or guard in (self.guard(named), self.guard(stem)):
                    return True
        return False

    def hides(self, path: str) -> bool:
        """Whether a search must leave this file's content out. Costs one stat unless a rule or a link is involved."""
        real = resolve(path) if os.path.islink(path) else path
        if is_secret(self.show(path)) or is_secret(self.show(real)) or self._is_protected(real):
            return not self.allows("read", path) or self.denial("read", path) is not None
        return self.denial("read", path) is not None

    def rule_for(self, use: Use, path: str) -> str:
        """The rule that allows just this path, or nothing where that should be decided each time."""
        guard, shown = self.guard(path), self.show(resolve(path))
        risky = guard == SECRET or (use == "edit" and guard in (SETTINGS, GIT))
        folder_too_wide = within(self.home, resolve(path)) or within(self.root, resolve(path))
        if risky or folder_too_wide or "*" in shown or shown != shown.strip() or shown.startswith("~"):
            return ""
        return f"{use}({shown})"

    def _is_protected(self, path: str) -> bool:
        return any(within(path, folder) for folder in self._protected)

    def _matches(self, rule: Rule, path: str, denying: bool) -> bool:
        return not rule.pattern or bool(path_pattern(rule.pattern, self.root, self.home, denying).fullmatch(path))


def _hides(rule: Rule) -> bool:
    return rule.name == "read" and bool(rule.pattern)
