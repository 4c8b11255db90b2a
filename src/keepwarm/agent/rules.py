"""Showing and changing the permission rules of a running session."""

import fnmatch
import os
import shutil
from collections.abc import Iterable

from keepwarm.agent.views import RuleInForce
from keepwarm.config import trust
from keepwarm.config.load import Config
from keepwarm.errors import ConfigError
from keepwarm.permissions.patterns import strictest
from keepwarm.permissions.policy import Effect, Policy, Rule, parse_rule


def in_force(config: Config, policy: Policy) -> list[RuleInForce]:
    """Each once, although the policy may hold it for several folders."""
    grants = trust.granted(config.folders, config.root)
    listed = (RuleInForce(rule.effect, rule.text, rule.source, _is_saved(rule, grants)) for rule in policy.rules)
    return list(dict.fromkeys(listed))


def add(config: Config, policy: Policy, effect: Effect, text: str) -> None:
    rule = parse_rule(text, effect)
    if rule.is_for_another_agent:
        raise ConfigError(f"There is no tool {rule.name} here, so that rule would do nothing. Check its spelling.")
    saved = trust.granted(config.folders, config.root).rules(effect)
    trust.save_rules(config.folders, config.root, effect, [*saved, text])
    policy.add(rule)


def remove(config: Config, policy: Policy, effect: Effect, text: str) -> None:
    """A rule that is not one of the saved ones is lifted for this session only: the user's files are not changed."""
    saved = trust.granted(config.folders, config.root).rules(effect)
    if text in saved:
        trust.save_rules(config.folders, config.root, effect, [other for other in saved if other != text])
    policy.remove(*(rule for rule in policy.rules if (rule.effect, rule.text) == (effect, text)))


def overruling(policy: Policy, text: str) -> Rule | None:
    """A restriction that plainly covers all that this allow rule names, and so wins over it."""
    allowed = parse_rule(text)
    alike = [rule for rule in policy.rules if rule.name == allowed.name]
    if allowed.name in ("shell", "fetch"):
        return strictest(rule for rule in alike if rule.matches(allowed.pattern))
    return strictest(rule for rule in alike if not rule.pattern)


def _is_saved(rule: Rule, grants: trust.Grants) -> bool:
    return not rule.source and rule.text in grants.rules(rule.effect)


def idle_warning(rule: Rule, config: Config, tools: Iterable[str]) -> str:
    """For a restriction such as `rm` or `.env`, which is read as a tool's name and so guards nothing. Else empty."""
    if rule.pattern or not rule.restricts or rule.name.startswith("mcp__"):
        return ""
    if rule.name in ("shell", "read", "edit", "fetch") or fnmatch.filter(tools, rule.name):
        return ""
    if shutil.which(rule.name, path=config.command_env.get("PATH")):
        meant = f"For the command, write shell({rule.name} *)."
    elif "." in rule.name or os.path.lexists(config.root / rule.name):
        meant = f"For the path, write read({rule.name}) or edit({rule.name})."
    else:
        return ""  # It may name a tool that only some sessions have.
    return f"The {rule.effect} rule {rule.text} does nothing, as no tool has that name. {meant}"
