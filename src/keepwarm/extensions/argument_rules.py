"""Claude Code's rules on one argument of a call, such as Skill(deploy). The policy sees only a call's subject."""

from fnmatch import fnmatchcase

from keepwarm.agent.extension import Doubt, Extension, ToolCall
from keepwarm.config.load import Config
from keepwarm.config.rules import ArgumentRule
from keepwarm.config.settings import Settings
from keepwarm.tools.outcome import Refusal


class ArgumentRules(Extension):
    """Only deny and ask rules have any work to do: skills and subagents need no approval."""

    def __init__(self, config: Config, settings: Settings) -> None:
        self._rules = [rule for rule in config.claude.argument_rules if rule.effect != "allow"]

    async def before_tool(self, call: ToolCall) -> Doubt | None:
        matching = [rule for rule in self._rules if _matches(rule, call)]
        for rule in matching:
            if rule.effect == "deny":
                reason = f"The rule {rule.label} forbids this."
                raise Refusal("rule", reason, f"Refused. {reason} Go on without it, or tell the user.")
        return Doubt(f"The rule {matching[0].label} says that this needs approval.") if matching else None


def _matches(rule: ArgumentRule, call: ToolCall) -> bool:
    if call.name != rule.tool:
        return False
    given = call.arguments.get(rule.argument)
    if rule.tool == "subagent":
        given = given or "general-purpose"
    if given is None:
        return False
    value = str(given).lower().removeprefix("/")
    if rule.tool == "shell" and value == "1":  # the tool takes this for true
        value = "true"
    return fnmatchcase(value, rule.pattern.lower())
