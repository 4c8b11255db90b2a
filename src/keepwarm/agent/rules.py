"""Showing and changing the permission rules of a running session."""

from keepwarm.agent.views import RuleInForce
from keepwarm.config import trust
from keepwarm.config.load import Config
from keepwarm.errors import ConfigError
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


def _is_saved(rule: Rule, grants: trust.Grants) -> bool:
    return not rule.source and rule.text in grants.rules(rule.effect)
