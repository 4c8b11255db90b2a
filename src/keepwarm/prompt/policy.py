"""The context policy: when to fold, and when to compact. The loop and the benchmarks both run it.

Before each request, `decide` looks at the history, the prices and the state of the cache:

1. A context past its limit must shrink. A fold is tried first, as it destroys nothing; otherwise it is compacted.
2. Under the policy `keep`, or in a small context, nothing else is done.
3. Where a fold would cost the model the reasoning of its present turn, it is put off, up to 200,000 tokens.
4. A cold cache makes a fold free, so one is made.
5. Otherwise a fold waits until the rent spent on what it would remove is twice its price, or within a turn four times.
   Folding sooner would cost a little less, but the model would more often need what was folded.
"""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.prompt import cost, fold
from keepwarm.prompt.cost import Price
from keepwarm.prompt.entries import Reply
from keepwarm.prompt.history import History

ROOM_WON = 0.9  # a forced fold that leaves the context fuller than this share of the limit would soon be forced again
_PATIENCE_BETWEEN_TURNS = 2  # times the price of a fold
_PATIENCE_WITHIN_A_TURN = 4
_LONGEST_BOUND_CONTEXT = 200_000  # tokens; by here other agents would have summarised, and lost the reasoning too
_SPARED_SHARE = 0.5  # of the room, once fewer steps are spared; more would force a fold at every step
_USABLE = 0.95  # of the window, as our count of tokens is an estimate

Why = Literal["window", "cold", "rent", "asked"]


class Conditions(Struct, frozen=True, kw_only=True):
    """All that the policy knows besides the history. Tokens are as the provider counts them."""

    in_use: int
    window: int
    limit: int  # see `limit`
    price: Callable[[], Price]  # asked only when a fold is weighed, as a listed price is slow to look up
    scale: float = 1  # the provider's tokens for each one that we estimate
    thrifty: bool = True  # false for the policy `keep`
    cold: bool = False  # the next request will find nothing cached, whatever is done
    long: bool = False  # requests ask for the long cache lifetime
    bound: bool = False  # the model's reasoning does not outlive a change before it


class FoldNow(Struct, frozen=True):
    plan: fold.Fold
    why: Why


class CompactNow(Struct, frozen=True):
    pass


class NoRoom(Struct, frozen=True):
    """The head alone nearly fills the window, and nothing can be taken from it."""


Decision = FoldNow | CompactNow | NoRoom | None


def limit(window: int, max_output: int, compact_at: float) -> int:
    """The largest prompt that leaves room for a reply, and after it for a summary request."""
    return int(min(window * compact_at, window * _USABLE - max_output))


def decide(history: History, now: Conditions) -> Decision:
    if now.in_use > now.limit:
        return _make_room(history, now)
    if not now.thrifty or now.in_use < fold.Rails.within(now.window).least_context:
        return None
    if now.bound and now.in_use <= _LONGEST_BOUND_CONTEXT and _turn_holds_reasoning(history):
        return None
    plan = foldable(history, now)
    if plan is None:
        return None
    if now.cold:
        return FoldNow(plan, "cold")
    return FoldNow(plan, "rent") if _pays(plan, now, _is_within_turn(history)) else None


def foldable(history: History, now: Conditions) -> fold.Fold | None:
    """The fold that the rails allow, whether or not it pays."""
    return fold.plan(history, fold.Rails.within(now.window), now.scale, bound=now.bound)


def _make_room(history: History, now: Conditions) -> Decision:
    target = now.limit * ROOM_WON
    if history.head.tokens > target:
        return NoRoom()
    plan = fold.plan(history, _rails_that_fit(history, now, target), now.scale, bound=now.bound)
    if plan and now.in_use - plan.saved < target:
        return FoldNow(plan, "window")
    return CompactNow()


def _rails_that_fit(history: History, now: Conditions, target: float) -> fold.Rails:
    """Where the spared steps alone would overfill the window, fewer are spared: a compaction would keep fewer still."""
    rails = fold.Rails.within(now.window)
    room = target / now.scale - history.head.tokens
    if fold.spared_tokens(history, rails) <= room:
        return rails
    while rails.spared_steps > 1 and fold.spared_tokens(history, rails) > room * _SPARED_SHARE:
        rails = replace(rails, spared_steps=rails.spared_steps - 1)
    return rails


def _pays(plan: fold.Fold, now: Conditions, within_turn: bool) -> bool:
    rent_paid = cost.rent(now.price(), plan.rent)
    price = cost.premium(now.price(), plan.rewritten, now.long)
    patience = _PATIENCE_WITHIN_A_TURN if within_turn else _PATIENCE_BETWEEN_TURNS
    return plan.rent > 0 and rent_paid >= patience * price


def _is_within_turn(history: History) -> bool:
    """Whether the model is in the middle of its work: its last reply made calls."""
    newest = next((entry for entry in reversed(history.entries) if isinstance(entry, Reply)), None)
    return newest is not None and bool(newest.calls)


def _turn_holds_reasoning(history: History) -> bool:
    """A turn's steps end with the last reply that made no call."""
    for entry in reversed(history.entries):
        if isinstance(entry, Reply):
            if not entry.calls:
                return False
            if entry.thoughts:
                return True
    return False
