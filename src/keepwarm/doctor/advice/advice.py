"""One thing to change."""

from typing import Literal

from msgspec import Struct

AdviceKind = Literal["lifetime", "pauses", "model", "fault", "unexplained", "head", "unused_tools", "results", "policy"]


class RentPaid(Struct, frozen=True):
    """By all the results of one file or command."""

    name: str  # logged text
    calls: int
    cost_usd: float


class Advice(Struct, frozen=True, kw_only=True):
    kind: AdviceKind
    agent: str  # empty for a request log, which names none
    title: str
    saving_usd: float  # predicted; negative only for the policy
    at_most: bool = False  # it is the most that the change could save
    setting: str  # what to do, in that agent's own terms
    basis: str  # what the prediction assumes
    rent: tuple[RentPaid, ...] = ()
    cost_usd: float | None = None  # for the policy: the whole bill under it
    misses: int | None = None  # for the policy: steps that would have needed text which it had folded
