"""The state of one turn. It is made anew for each, so none of it can outlive its turn."""

import asyncio

from msgspec import Struct, field

from keepwarm.agent.events import CheckResult, StopReason
from keepwarm.agent.repeats import Repeats
from keepwarm.errors import KeepwarmError
from keepwarm.permissions.policy import Rule
from keepwarm.tools.outcome import Refused


class Turn(Struct):
    first_exchange: int = 0  # where its requests begin among the session's
    # Set when the user or a hook says that the turn is to end with this step. A subagent shares its parent's.
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    refused: list[Refused] = field(default_factory=list)  # likewise shared
    granted: list[Rule] = field(default_factory=list)  # by its skills and commands; they end with it
    text: str = ""  # the answer so far
    output: object = None  # the answer as a value, if it had a schema to fit
    continuations: int = 0  # replies in a row that the output limit has cut off
    empty_replies: int = 0  # in a row
    max_output: int | None = None  # once the limit has been raised for this turn
    check: CheckResult | None = None
    repeats: Repeats = field(default_factory=Repeats)


class TurnFailed(KeepwarmError):
    """The turn cannot go on, for a reason that a front end can tell apart."""

    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason: StopReason = reason
