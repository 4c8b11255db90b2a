"""What the doctor finds: a row for each request, and a miss on some of them."""

from typing import Literal

from msgspec import Struct

from keepwarm.doctor.tariffs import Tariff
from keepwarm.prompt.usage import Usage

Cause = Literal[
    "model",
    "settings",
    "tools",
    "system",
    "history",
    "markers",
    "lookback",
    "expiry",
    "declared",
    "provider",
    "unknown",
]
_UNAVOIDABLE = ("expiry", "declared", "provider", "unknown")


class Miss(Struct, frozen=True, kw_only=True):
    """A prefix that was paid for again."""

    request: int = 0
    cause: Cause
    path: str | None = None
    offset: int | None = None  # UTF-8 bytes within the value at `path`
    tokens: int = 0
    cost_usd: float | None = None  # over what reading them would have cost
    measured: bool = True  # by the provider's counts; otherwise predicted from the bodies
    parent: int | None = None
    culprit: str  # a key of culprits.ADVICE
    detail: str = ""  # never any logged text
    lead: str = ""  # the unchanged text just before the difference
    before: str = ""
    after: str = ""

    @property
    def avoidable(self) -> bool:
        return self.cause not in _UNAVOIDABLE


class Row(Struct, frozen=True, kw_only=True):
    """One request that was answered."""

    request: int
    cold: bool  # the first of its chain
    time: float | None
    model: str
    tariff: Tariff
    usage: Usage
    cost: float | None
    long: float = 0  # the share of its writes that asked for the long lifetime
    idle: float | None = None  # seconds since its prefix was last used
    miss: Miss | None = None
    opens_turn: bool = False
    source: str = "turn"
    project: str = ""
    front_end: str = ""
