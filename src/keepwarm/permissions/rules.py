"""Rules on their own: checking those in the settings, and applying those of a skill."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from keepwarm.errors import ConfigError
from keepwarm.permissions.access import Access
from keepwarm.permissions.paths import Paths
from keepwarm.permissions.patterns import matches, parse_rule, rules_for


def check_rule(text: str) -> None:
    """Raise ConfigError if the rule is malformed."""
    parse_rule(text)


def permits(rules: Iterable[str], access: Access, root: Path) -> bool:
    """Whether a skill's `allowed-tools` cover the whole call. An entry that is no rule covers nothing."""
    valid = []
    for text in rules:
        with suppress(ConfigError):
            valid.append(parse_rule(text).text)
    relevant = rules_for(valid, access)
    if not relevant:
        return False
    paths = Paths(root, Path.home(), (), valid, ())
    if access.kind == "read" or access.kind == "edit":
        whole_tool = any(not rule.pattern for rule in relevant)
        return paths.allows(access.kind, access.subject) or (whole_tool and not paths.guard(access.subject))
    if access.kind == "shell":
        from keepwarm.permissions.commands import Review  # loads the parser

        review = Review(access.subject, access.cwd, paths, relevant, ())
        return review.matched and not review.questions
    return any(matches(rule.pattern, access.subject.lower()) for rule in relevant)
