"""Lists of tools in skills, subagents and hooks. They only select calls; what may run is the policy's to say."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from keepwarm.agent.extension import ToolCall
from keepwarm.config.load import Config
from keepwarm.errors import ConfigError
from keepwarm.permissions.patterns import parse_rule, rules_for
from keepwarm.permissions.policy import Access, Mode, Policy
from keepwarm.permissions.rules import permits


def covers(rules: Iterable[str], call: ToolCall, config: Config, base: Path | None = None) -> bool:
    """Whether all of a call is on the list. What touches nothing outside the session always is."""
    access = _in_full(call)
    valid = _valid(rules)
    whole_tool = any(not rule.pattern for rule in rules_for(valid, access))
    return access.kind == "free" or whole_tool or permits(valid, access, base or config.root)


def catches(rules: Iterable[str], call: ToolCall, config: Config, mode: Mode = "ask", base: str = "") -> bool:
    """Whether any part of a call is on the list, read as widely as deny rules are, or is refused in this mode."""
    policy = Policy(config.root, mode, home=config.folders.home, yes=True)
    policy.add(*(parse_rule(text, "deny", base=base) for text in _valid(rules)))
    return policy.judge(_in_full(call)).action == "deny"


def _in_full(call: ToolCall) -> Access:
    """`fetch` declares nothing beforehand, since it has each host judged as it comes up."""
    if call.access.tool != "fetch":
        return call.access
    try:
        host = urlsplit(str(call.arguments.get("url"))).netloc.rpartition("@")[2]
    except ValueError:
        host = ""
    return Access("fetch", "fetch", host)


def _valid(rules: Iterable[str]) -> list[str]:
    """Files written for other agents name tools and patterns that mean nothing here."""
    valid = []
    for rule in rules:
        with suppress(ConfigError):
            valid.append(parse_rule(rule).text)
    return valid
