"""Rules on their own: checking those in the settings, and applying those of a skill."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from keepwarm.errors import ConfigError
from keepwarm.permissions.access import Access
from keepwarm.permissions.paths import Paths
from keepwarm.permissions.patterns import parse_rule, rules_for


def check_rule(text: str, source: str = "") -> None:
    """Raise ConfigError if the rule cannot be understood."""
    parse_rule(text, source=source)


def permits(rules: Iterable[str], access: Access, root: Path) -> bool:
    """Whether a skill's `allowed-tools` cover the whole call. An entry that is no rule covers nothing."""
    valid = []
    for text in rules:
        with suppress(ConfigError):
            valid.append(parse_rule(text))
    relevant = rules_for(valid, access)
    if not relevant:
        return False
    paths = Paths(root, Path.home(), rules=valid)
    if access.kind == "read" or access.kind == "edit":
        whole_tool = any(not rule.pattern for rule in relevant)
        is_guarded = paths.guard(access.subject, access.kind)
        return paths.allows(access.kind, access.subject) or (whole_tool and not is_guarded)
    if access.kind == "shell":
        from keepwarm.permissions.commands import CommandCheck  # loads the parser

        check = CommandCheck(access.subject, [access.cwd or paths.root], paths, relevant)
        return check.matched and not check.findings.concerns
    return any(rule.matches(access.subject.lower()) for rule in relevant)
