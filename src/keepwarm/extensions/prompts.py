"""What commands and skills share: a text for the model, and the calls that its authors approve."""

from contextlib import suppress

from keepwarm.agent.extension import Host
from keepwarm.config.rules import claude_rules
from keepwarm.errors import ConfigError
from keepwarm.extensions import templates
from keepwarm.extensions.definitions import Collection, Definition
from keepwarm.permissions.patterns import Rule


class PromptFile(Definition, frozen=True):
    collection: Collection
    allowed: tuple[str, ...] | None  # its allowed-tools

    @property
    def needs_trust_for(self) -> list[str]:
        needs = []
        if self._approvals():
            needs.append(f"the approvals ({', '.join(self.allowed or ())})")
        if templates.embeds_commands(self.body):
            needs.append("the embedded commands")
        return needs

    async def put_in_force(self, arguments: str, host: Host) -> str:
        """Approve its calls until the turn ends, and give its text."""
        if self.collection.trusted:
            host.allow_for_turn(self._approvals())
        return await templates.expanded(self.body or self.description, arguments, self.collection, host)

    def _approvals(self) -> list[Rule]:
        """In Keepwarm's own folders, allowed-tools only ever restricts."""
        if self.collection.is_keepwarms:
            return []
        base = self.collection.base
        rules = []
        for text in self.allowed or ():
            with suppress(ConfigError):  # it is for a tool that we lack
                rules += claude_rules(text, "allow", base, base, f"the allowed-tools of {self.name}")
        return [rule for rule in rules if isinstance(rule, Rule)]
