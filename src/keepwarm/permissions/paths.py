"""Which paths need a question, and which rules answer it."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from keepwarm.permissions import globs
from keepwarm.permissions.access import Use
from keepwarm.permissions.patterns import Rule, strictest
from keepwarm.workspace import grants
from keepwarm.workspace.grants import within
from keepwarm.workspace.secrets import is_secret

# Why a path is guarded. Each completes the sentence "PATH ...".
SECRET = "probably holds a secret"
SETTINGS = "is part of Keepwarm's own settings"
GRANTS = "can grant permissions or start programs"
GIT = "is part of git's own files"
OUTSIDE = "is outside the project"


def resolve(path: str) -> str:
    """Follow links. A name with a NUL can name no file, so it stays as it is."""
    return os.path.normpath(path) if "\0" in path else os.path.realpath(path)


class Paths:
    """The project's bounds and the path rules. Paths are absolute, and judged both as spelled and as resolved."""

    def __init__(self, root: Path, home: Path, protected: Sequence[Path] = (), rules: Sequence[Rule] = ()) -> None:
        self.root = os.path.realpath(root)
        self.home = str(home)
        self.rules = rules
        self.folders = [self.root]  # where the model works; all else is outside, except
        self.scratch = ""  # the sandbox's temporary folder
        self.sealed = ""  # a resolved folder that no tool may read or change, whatever the rules say
        self.granting: list[str] = []  # real paths that the settings make able to grant or start something
        own = map(os.path.realpath, protected)
        self._protected = [folder for folder in own if folder == self.root or not within(self.root, folder)]

    def show(self, path: str) -> str:
        """A path as the user would write it."""
        return os.path.normpath(path).removeprefix(self.root + "/")

    def is_inside(self, real: str) -> bool:
        return grants.within_any(real, self.folders) or (bool(self.scratch) and within(real, self.scratch))

    def is_sealed(self, path: str) -> bool:
        return bool(self.sealed) and within(resolve(path), self.sealed)

    def guard(self, path: str, use: Use = "read") -> str:
        """Why this use of a path needs approval in every mode, or nothing."""
        real = resolve(path)
        spellings = {self.show(path), self.show(real)}
        # A folder is judged by what it would hold: one named .env is usually a Python environment.
        within_it = "/file" if os.path.isdir(real) else ""
        if any(is_secret(spelling + within_it) for spelling in spellings):
            return SECRET
        if self._is_protected(real) or any(map(grants.is_settings, spellings)):
            return SETTINGS
        if any(".git" in spelling.lower().split("/") for spelling in spellings):
            return GIT
        if use == "edit" and (any(map(grants.is_definition, spellings)) or self._grants_elsewhere(real)):
            return GRANTS
        return "" if self.is_inside(real) else OUTSIDE

    @property
    def has_restrictions(self) -> bool:
        """Whether any deny or ask rule is about paths."""
        return bool(self.restrictions("edit") or self.restrictions("read"))

    def restrictions(self, use: Use) -> list[Rule]:
        """The deny and ask rules on this use. What may not be read may not be edited either: an edit shows the text."""
        restricting = (rule for rule in self.rules if rule.restricts)
        return [rule for rule in restricting if rule.name == use or (rule.name == "read" and rule.pattern)]

    def restriction(self, use: Use, path: str, *, follow: bool = True) -> Rule | None:
        """The strictest rule against this. Without `follow`, the path is taken as already resolved."""
        rules = self.restrictions(use)
        if not rules:
            return None
        spellings = {os.path.normpath(path), resolve(path)} if follow else {path}
        return strictest(rule for rule in rules if any(self._covers(rule, each) for each in spellings))

    def is_singled_out(self, path: str) -> bool:
        """Whether a deny or ask rule on reading has a pattern that covers this path."""
        rules = [rule for rule in self.restrictions("read") if rule.pattern]
        spellings = {os.path.normpath(path), resolve(path)} if rules else set()
        return any(self._covers(rule, each) for rule in rules for each in spellings)

    def restricted(self, use: Use) -> Callable[[str], bool]:
        """A quick test of whether any of the present rules stands against this use of a resolved path."""
        return globs.any_of((rule.pattern or "//", self._anchors(rule)) for rule in self.restrictions(use))

    def allows(self, use: Use, path: str) -> bool:
        """Whether a rule allows this. A guarded path needs a rule that is plainly about such a path."""
        real = resolve(path)
        allowing = [rule for rule in self.rules if rule.name == use and not rule.restricts]
        covering = [rule for rule in allowing if self._covers(rule, real)]
        if not covering:
            return False
        guard = self.guard(path, use)
        return not guard or any(guard in self._guards_named_by(rule, use) for rule in covering)

    def holds_secret(self, path: str) -> bool:
        """Whether a resolved path is a likely secret or one of Keepwarm's own files, and no rule allows reading it."""
        if self.sealed and within(path, self.sealed):
            return True
        guarded = is_secret(self.show(path)) or self._is_protected(path)
        return guarded and not self.allows("read", path)

    def hides(self, path: str, resolve_folder: Callable[[str], str] = resolve) -> bool:
        """Whether a search must leave this file's content out. A `..` or a link may lie anywhere in its path."""
        folder, name = os.path.split(path)
        real = resolve(path) if os.path.islink(path) else os.path.normpath(os.path.join(resolve_folder(folder), name))
        spellings = {os.path.normpath(path), real}
        return any(self.holds_secret(each) or self.restriction("read", each, follow=False) for each in spellings)

    def rule_for(self, use: Use, path: str) -> str:
        """The rule that allows just this path, or nothing where that should be decided each time."""
        guard, real = self.guard(path, use), resolve(path)
        shown = self.show(real)
        risky = guard == SECRET or (use == "edit" and guard in (SETTINGS, GRANTS, GIT))
        too_wide = within(self.home, real) or within(self.root, real)
        hard_to_spell = shown != shown.strip() or re.search(r"[*%^\0]", shown)
        if risky or too_wide or hard_to_spell:
            return ""
        return f"{use}({globs.escape(shown)})"

    def restricted_folders(self) -> list[str]:
        """The folders under which all lies that the deny and ask rules on paths match."""
        rules = self.restrictions("edit") + self.restrictions("read")
        return [folder for rule in rules for folder in globs.fixed_folders(rule.pattern, self._anchors(rule))]

    def _guards_named_by(self, rule: Rule, use: Use) -> set[str]:
        """The guards on what a pattern spells out, with its wildcards taken as a plain name and as nothing."""
        guards = set()
        for pattern in globs.alternatives(rule.pattern):
            for example in (pattern.replace("**/", "").replace("*", "x"), pattern.replace("*", "")):
                guards.add(self.guard(globs.absolute(example, self._anchors(rule)), use))
        return guards

    def _grants_elsewhere(self, real: str) -> bool:
        places = (place for folder in self.folders for place in grants.places(folder, self.home))
        return grants.within_any(real, self.granting) or grants.within_any(real, places)

    def _is_protected(self, path: str) -> bool:
        return grants.within_any(path, self._protected)

    def _anchors(self, rule: Rule) -> globs.Anchors:
        return globs.Anchors(rule.base or self.root, self.home, rule.slash_base)

    def _covers(self, rule: Rule, path: str) -> bool:
        return not rule.pattern or globs.covers(rule.pattern, self._anchors(rule), path, widely=rule.restricts)
