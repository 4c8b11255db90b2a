"""What the checks of one command line have found against it."""

from msgspec import Struct

from keepwarm.permissions.access import Use
from keepwarm.permissions.patterns import Rule

_LONGEST_QUOTE = 80


class Concern(Struct, frozen=True):
    """One reason to ask."""

    reason: str
    rule: str = ""  # would settle it for good
    containable: bool = True  # running in the sandbox would settle it
    is_met_on_the_way: bool = False  # it is about a file that the command does not name


class Breach(Struct, frozen=True):
    """A deny or ask rule that the command runs into."""

    rule: Rule
    how: str = ""  # as in "it would read customers/list.csv"


class Findings:
    def __init__(self) -> None:
        self.breach: Breach | None = None
        self.concerns: list[Concern] = []

    @property
    def meets_secret(self) -> bool:
        """On its way through a folder or a patch."""
        return any(concern.is_met_on_the_way for concern in self.concerns)

    @property
    def are_containable(self) -> bool:
        """Whether running in the sandbox would settle them all."""
        return not self.breach and all(concern.containable for concern in self.concerns)

    def add(self, concern: Concern) -> None:
        self.concerns.append(concern)

    def run_into(self, rule: Rule | None, how: str = "") -> None:
        """The first deny rule is kept, or else the first ask rule."""
        if not rule:
            return
        if self.breach is None or (self.breach.rule.effect == "ask" and rule.effect == "deny"):
            self.breach = Breach(rule, how)


def would(use: Use, shown: str) -> str:
    verb = "read" if use == "read" else "change"
    return f"it would {verb} {shown}"


def quoted(command: str) -> str:
    """The start of a command, for a message."""
    line = command.partition("\n")[0][:_LONGEST_QUOTE]
    return f"`{line}`" if line == command else f"`{line}…`"
