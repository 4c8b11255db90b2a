"""How a call ends. Front ends go by these types, and never by the words that the model gets."""

import re
from typing import Literal

from msgspec import Struct

from keepwarm.errors import ToolError

Outcome = Literal["ran", "failed", "refused", "interrupted"]
# "unattended" means that the call needed approval, and nobody was there to give it.
Refuser = Literal["rule", "mode", "hook", "user", "unattended"]


class Refusal(ToolError):
    """A call may not run. `reason` is for the user, and `message` for the model."""

    def __init__(self, by: Refuser, reason: str, message: str) -> None:
        super().__init__(message)
        self.by: Refuser = by
        self.reason = reason


class Refused(Struct, frozen=True):
    """A call that was refused, as a turn's result lists it."""

    tool: str
    reason: str


def cause_of(error: ToolError) -> str:
    """An error gives its cause and then a remedy. The remedy is the model's, so the user sees only the cause."""
    return re.split(r"(?<=[.?]) (?=[A-Z])|\n", str(error), maxsplit=1)[0]


class Unwritten(ToolError):
    """A write was held back, lest it lose work. The model can confirm it later without sending its text again."""

    def __init__(self, path: str, message: str) -> None:
        super().__init__(message)
        self.path = path
