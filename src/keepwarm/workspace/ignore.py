"""Patterns in .gitignore syntax, matched as git does: against one entry, and the last line that matches decides.

wcmatch reads each glob. Libraries for whole .gitignore files also match a pattern against the folders above a path,
which disagrees with git once `!` is used.
"""

import re

from msgspec import Struct


class _Line(Struct, frozen=True):
    expression: str
    excepts: bool  # It began with `!`.
    by_path: bool  # Otherwise it is matched against the entry's name, at any depth.
    only_folders: bool


class Patterns:
    """The lines of one file."""

    def __init__(self, lines: tuple[str, ...]) -> None:
        self._rules = [rule for rule in map(_rule, lines) if rule]
        self._names = self._any_of(by_path=False)
        self._paths = self._any_of(by_path=True)

    def verdict(self, path: str) -> bool | None:
        """True if matched, False if excepted with `!`, None if no line applies. A folder's path ends in a slash."""
        name = path[path.rfind("/", 0, -1) + 1 :]
        matches = self._names.match(name), self._paths.match(path)
        numbers = [int(match.lastgroup.removeprefix("rule")) for match in matches if match and match.lastgroup]
        if not numbers:
            return None
        return not self._rules[max(numbers)].excepts

    def _any_of(self, *, by_path: bool) -> re.Pattern[str]:
        """One expression for all rules, last first: trying them in turn would be most of the cost of a walk."""
        choices = []
        for number, rule in reversed(list(enumerate(self._rules))):
            if rule.by_path == by_path:
                ending = "(?<=/)" if rule.only_folders else ""
                choices.append(f"{rule.expression}{ending}(?P<rule{number}>)")
        return re.compile("|".join(choices) or "(?!)")


def _rule(line: str) -> _Line | None:
    glob = re.sub(r"(?<!\\) +$", "", line.removeprefix("!"))
    if line.startswith("#") or not glob.strip("/"):
        return None
    from wcmatch.glob import DOTGLOB, FORCEUNIX, GLOBSTAR, translate

    body = glob.strip("/")
    if body.endswith("/**"):
        body += "/*"  # what is in the folder, and not the folder itself
    expressions, _ = translate(body, flags=GLOBSTAR | DOTGLOB | FORCEUNIX)
    return _Line(expressions[0], line.startswith("!"), by_path="/" in glob[:-1], only_folders=glob.endswith("/"))
