"""The lines of a session log, besides the history's own changes. docs/sessions.md describes the format."""

from typing import Annotated, Literal

from msgspec import Meta

from keepwarm.permissions.policy import Mode
from keepwarm.prompt.entries import Value
from keepwarm.prompt.gate import Break
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.history import Change
from keepwarm.prompt.usage import Usage

VERSION = 1

Time = Annotated[float, Meta(ge=0, le=1e11)]  # seconds since 1970, as far as a calendar goes
Source = Literal["turn", "compaction", "keepalive", "aside", "suggestion", "subagent"]
FrontEnd = Literal["terminal", "headless", "library", "editor"]


class Header(Value, frozen=True, tag="session"):
    version: int
    id: str
    time: Time
    root: str
    affinity: str  # what routers know the conversation by; a fork keeps its parent's
    head: Head
    setup: Setup
    ancestors: tuple[str, ...] = ()  # the folders of the sessions that it was forked from, relative to this file


class Choice(Value, frozen=True, tag="choice"):
    """What the session runs with from here on, and resumes with."""

    provider: str
    model: str
    effort: str
    mode: Mode


class Exchange(Value, frozen=True, tag="request", kw_only=True):
    """One request, and what came of it."""

    time: Time
    source: Source
    front_end: FrontEnd
    provider: str
    model: str
    turn: int  # the id of the user's message that it serves
    usage: Usage
    cost: float | None = None
    uncached_cost: float | None = None  # what it would have cost with no cache
    on_plan: bool = False  # a subscription paid for it, so the costs are only what the API would have charged
    predicted: int | None = None  # tokens expected to be read
    latency: float = 0
    idle: float | None = None  # seconds since the cache was last used
    long: bool = False  # asked for the long lifetime
    broke: Break | None = None
    break_cost: float | None = None  # predicted
    miss: str = ""  # why much less was read than predicted: "expiry" or "provider"
    searches: int = 0  # of the web, by the provider. Their fees are in the cost, and the usage adds up several prompts
    dropped_reasoning: int = 0  # blocks of earlier reasoning that the provider says it kept from the model
    interrupted: bool = False
    agent: str = ""  # the subagent that made it; its own log has the rest
    side: bool = False  # nothing will extend it
    inherited: bool = False  # made, and paid for, by the session that this one was forked from

    leaf: int = 0  # the history's node that it was built from
    known: int = 0  # the newest node at the time
    hash: str = ""
    estimate: int = 0  # our own count of its prompt, to calibrate the next

    @property
    def is_step(self) -> bool:
        """Whether it carries this conversation on: it is neither a side request nor a subagent's."""
        return not self.side and not self.agent


Record = Header | Change | Choice | Exchange
