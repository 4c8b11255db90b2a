"""What an agent reports as it works. Every front end consumes these; `--json` prints them, one a line."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from keepwarm.permissions.policy import Mode
from keepwarm.prompt.entries import Json
from keepwarm.prompt.gate import Break
from keepwarm.prompt.history import Cause
from keepwarm.prompt.usage import Usage
from keepwarm.store.records import Exchange, FrontEnd, Source
from keepwarm.tools.outcome import Outcome, Refused, Refuser


class _Event(Struct, frozen=True):
    pass


class TurnStarted(_Event, frozen=True, tag="turn"):
    session: str
    provider: str
    model: str
    mode: Mode


class TextDelta(_Event, frozen=True, tag="text"):
    text: str


class ReasoningDelta(_Event, frozen=True, tag="reasoning"):
    text: str


class Replied(_Event, frozen=True, tag="reply"):
    """A reply is complete and stored."""

    text: str


class Steered(_Event, frozen=True, tag="steer"):
    """What the user typed during the turn has entered the conversation."""

    text: str


class ToolStarted(_Event, frozen=True, tag="tool_start"):
    id: str
    name: str
    arguments: Json


class ToolProgress(_Event, frozen=True, tag="tool_progress"):
    id: str
    text: str


class FileChanged(_Event, frozen=True, tag="file_change"):
    id: str
    path: str
    old: str  # the changed lines, and three on either side
    new: str
    line: int  # where both begin
    created: bool


class ToolEnded(_Event, frozen=True, tag="tool_end"):
    id: str
    name: str
    text: str  # as the model gets it
    error: bool
    outcome: Outcome = "ran"
    for_user: str = ""  # the same without what was written for the model; for a refusal, its reason
    refused_by: Refuser | None = None


class Requested(_Event, frozen=True, tag="request"):
    """One request has been answered."""

    source: Source
    front_end: FrontEnd
    model: str
    agent: str  # the subagent that made it, if any
    usage: Usage
    predicted_read: int | None
    cost_usd: float | None
    latency: float
    idle: float | None
    broke: Break | None
    on_plan: bool = False  # a subscription paid for it, and `cost_usd` is what the API would have charged

    @classmethod
    def of(cls, exchange: Exchange) -> "Requested":
        return cls(
            source=exchange.source,
            front_end=exchange.front_end,
            model=exchange.model,
            agent=exchange.agent,
            usage=exchange.usage,
            predicted_read=exchange.predicted,
            cost_usd=exchange.cost,
            latency=exchange.latency,
            idle=exchange.idle,
            broke=exchange.broke,
            on_plan=exchange.on_plan,
        )


class Retrying(_Event, frozen=True, tag="retry"):
    """The text streamed since the last reply is void."""

    attempt: int
    wait: float
    message: str


def retry_notice(retry: Retrying) -> str:
    when = f"in {retry.wait:g} s" if retry.wait else "now"
    return f"{retry.message} Retry {retry.attempt} {when}."


class BreakDeclared(_Event, frozen=True, tag="break"):
    cause: Cause
    message: str
    cost_usd: float | None = None  # predicted
    saving_usd: float | None = None  # predicted, on each later request


class ModeChanged(_Event, frozen=True, tag="mode"):
    mode: Mode


class CheckStarted(_Event, frozen=True, tag="check_start"):
    command: str
    attempt: int
    tries: int


class Checked(_Event, frozen=True, tag="check"):
    command: str
    attempt: int
    tries: int
    passed: bool
    output: str


class CheckResult(Struct, frozen=True):
    passed: bool
    tries: int  # runs of the check in this turn


class Notice(_Event, frozen=True, tag="notice"):
    message: str


Status = Literal["done", "failed", "interrupted"]
# "stopped" is by the user's refusal or by a hook; "refusal" is the provider's.
StopReason = Literal[
    "finished", "stopped", "max_steps", "max_tokens", "refusal", "check", "budget", "error", "interrupted"
]


class TurnEnded(_Event, frozen=True, tag="result"):
    session: str
    text: str
    cost_usd: float | None
    usage: Usage
    status: Status = "done"
    error: str | None = None
    requests: int = 0
    stop_reason: StopReason = "finished"
    refused: tuple[Refused, ...] = ()
    output: Any = None  # the answer as a value, if it had a schema to fit
    on_plan: bool = False  # a subscription paid for some of it, and `cost_usd` is what the API would have charged
    check: CheckResult | None = None  # None if none was run
    charged_usd: float | None = 0  # the part of `cost_usd` that no subscription paid


Event = (
    TurnStarted
    | TextDelta
    | ReasoningDelta
    | Replied
    | Steered
    | ToolStarted
    | ToolProgress
    | FileChanged
    | ToolEnded
    | Requested
    | Retrying
    | BreakDeclared
    | ModeChanged
    | CheckStarted
    | Checked
    | Notice
    | TurnEnded
)
Emit = Callable[[Event], None]
