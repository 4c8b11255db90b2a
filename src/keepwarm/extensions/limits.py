"""Lists of tools in skills, subagents and hooks. They only select calls; what may run is the policy's to say."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from keepwarm.errors import ConfigError
from keepwarm.permissions.patterns import parse_rule, rules_for
from keepwarm.permissions.policy import Access, Mode, Policy
from keepwarm.permissions.rules import permits
from keepwarm.prompt.entries import Json
from keepwarm.tools.base import Workplace


def covers(rules: Iterable[str], arguments: Json, access: Access, place: Workplace) -> bool:
    """Whether all of a call is on the list. What touches nothing outside the session always is."""
    access, valid = _in_full(arguments, access), _valid(rules)
    whole_tool = any(not rule.pattern for rule in rules_for(valid, access))
    return access.kind == "free" or whole_tool or permits(valid, access, place.root)


def catches(rules: Iterable[str], arguments: Json, access: Access, place: Workplace, mode: Mode = "ask") -> bool:
    """Whether any part of a call is on the list, read as widely as deny rules are, or is refused in this mode."""
    policy = Policy(place.root, mode, [], _valid(rules), [], place.home, lambda: False, yes=True)
    return policy.judge(_in_full(arguments, access)).action == "deny"


def _in_full(arguments: Json, access: Access) -> Access:
    """`fetch` declares nothing beforehand, since it has each host judged as it comes up."""
    if access.tool != "fetch":
        return access
    try:
        return Access("fetch", "fetch", urlsplit(str(arguments.get("url"))).netloc.rpartition("@")[2])
    except ValueError:
        return Access("fetch", "fetch", "")


def _valid(rules: Iterable[str]) -> list[str]:
    """Files written for other agents name tools and patterns that mean nothing here."""
    valid = []
    for rule in rules:
        with suppress(ConfigError):
            valid.append(parse_rule(rule).text)
    return valid
