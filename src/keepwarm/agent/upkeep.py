"""Looking after the context before a request: folding when that pays, and making room when it must."""

from functools import partial

from keepwarm.agent.bill import dollars
from keepwarm.agent.events import BreakDeclared, Emit, Notice
from keepwarm.agent.link import Link
from keepwarm.config.settings import Context
from keepwarm.errors import KeepwarmError
from keepwarm.prompt import compact, fold, retract
from keepwarm.prompt.entries import Reply
from keepwarm.prompt.history import History
from keepwarm.prompt.tokens import estimate
from keepwarm.providers import prices
from keepwarm.providers.failures import ProviderError
from keepwarm.tools.base import LONGEST_RESULT

_LONGEST_TAIL = 16_000  # tokens that a compaction keeps as they are
_LEAST_SUMMARY = 100  # tokens
_SMALLEST_WINDOW = 8_000  # that is guessed from a refusal which states none
_ROOM_WON = 0.9  # a forced fold that leaves the context fuller than this share of the limit would soon be forced again


class Upkeep:
    def __init__(self, link: Link, settings: Context, emit: Emit) -> None:
        self._link, self._settings, self._emit = link, settings, emit

    @property
    def window(self) -> int:
        return self._link.window

    @property
    def limit(self) -> int:
        """The largest prompt that leaves room for a reply, and after it for a summary request."""
        return int(min(self.window * self._settings.compact_at, self.window * 0.95 - self._link.max_output))

    @property
    def result_limit(self) -> int:
        """Characters in one result."""
        return min(LONGEST_RESULT, max(self.window // 2, 1_000))

    @property
    def message_limit(self) -> float:
        """Estimated tokens in one message of the user's."""
        return max((self.window * 0.7 / self._link.scale - self._history.head.tokens) / 2, 200)

    @property
    def _history(self) -> History:
        return self._link.session.history

    @property
    def _bound(self) -> bool:
        return self._link.endpoint.profile.bound_reasoning

    def foldable(self) -> fold.Fold | None:
        return fold.plan(self._history, fold.Rails.within(self.window), self._link.scale, bound=self._bound)

    @property
    def step_limit(self) -> float:
        """Estimated tokens in all the results of one reply."""
        return max(self.limit / 2, self.limit * _ROOM_WON - self._link.in_use) / self._link.scale

    async def tend(self) -> None:
        """Called once before each request."""
        in_use = self._link.in_use
        if in_use > self.limit:
            await self._fit(in_use)
        elif self._settings.policy == "thrifty" and in_use >= fold.Rails.within(self.window).least_context:
            self._fold_if_it_pays()

    async def _fit(self, in_use: int) -> None:
        if (head := self._history.head.tokens) > self.limit * _ROOM_WON:
            raise KeepwarmError(
                f"Tools, instructions and map take about {head:,} of the window's {self.window:,} tokens, which leaves "
                "no room to work in. Raise context.window, or shorten AGENTS.md and start a new session."
            )
        plan = self.foldable()
        if plan and in_use - plan.saved < self.limit * _ROOM_WON:
            self.fold(plan, "to fit the window")
        else:
            await self.compact()

    def _fold_if_it_pays(self) -> None:
        link = self._link
        if (self._bound and _turn_holds_reasoning(self._history)) or not (plan := self.foldable()):
            return
        if link.expired or (link.last and self._history.declared_since(link.last.known) == "reconfigure"):
            self.fold(plan, "while the cache is cold anyway", free=True)
        elif plan.pays(link.endpoint.ratios, link.long):
            self.fold(plan, "as their rent has reached the price")

    def fold(self, plan: fold.Fold, why: str, free: bool = False) -> None:
        link = self._link
        self._history.rewrite(plan.rewrite)
        price = prices.price_of(link.endpoint.profile, link.endpoint.setup.model)
        cost, saving = link.premium(0 if free else plan.rewritten), plan.saved * price.reading / 1e6 if price else None
        money = f"{dollars(cost)} once, then {dollars(saving)} less on each request" if price else "cost unknown"
        message = f"Folded {plan.results} old results ({plan.saved:,} tokens) {why}. Predicted: {money}."
        self._emit(BreakDeclared("fold", message, cost, saving))

    async def compact(self, focus: str = "", *, shrink: int = 0) -> bool:
        """Replace the older part by a summary, or else prune it. Each `shrink` halves what is kept.

        False if there was nothing to take out.
        """
        link, history = self._link, self._history
        before = link.in_use
        room = max(self.limit / link.scale - history.head.tokens, 500)
        held = history.tokens - history.head.tokens
        tail = min(_LONGEST_TAIL, room / 6, held / 4) / 2**shrink
        most = (min(room, held) if shrink else room) / 1.5 / 2**shrink
        plan = partial(compact.plan, history, most=most, bound=self._bound)
        rewrite, message = plan("", tail), "Cut down the largest entries to fit the window"
        if rewrite and rewrite.summary:
            summary, problem = await self._summary(focus, room / 3) if shrink < 2 else (None, "it was still too long")
            if problem:
                message = f"No summary could be made ({problem}), so the oldest turns were pruned"
                rewrite = plan(summary, min(most, held) / 2, keep_first=True) or plan(summary, 0, keep_first=True)
            else:
                rewrite, message = plan(summary, tail), "Compacted"
        if rewrite is None:
            return False
        history.rewrite(rewrite)
        cost = link.premium(link.in_use - history.head.tokens * link.scale)
        message += f": about {before:,} tokens to {link.in_use:,}. recall opens the rest. Predicted: {dollars(cost)}."
        self._emit(BreakDeclared("compact", message, cost))
        return True

    async def _summary(self, focus: str, longest: float) -> tuple[str | None, str]:
        """What the model wrote, and why that cannot stand for the conversation, if it cannot."""
        try:
            completion = await self._link.fork("compaction", compact.ASK + (f"\nFocus on: {focus}" if focus else ""))
        except ProviderError as error:
            return None, self._history.clean(str(error)).rstrip(".")
        summary, called = self._history.clean(completion.text), Reply(completion.parts).calls
        if not summary:
            return None, "the model wrote none"
        if completion.stop != "done" or estimate(summary) > longest:
            return None, "the model's was too long"
        # A few words and a call are more likely "let me check" than a summary.
        return summary, "the model called a tool instead" if called and estimate(summary) < _LEAST_SUMMARY else ""

    async def make_room(self, stated: int | None, attempt: int) -> bool:
        """The server found the prompt too long, and perhaps `stated` its window. False if nothing more can go."""
        link = self._link
        guessed = link.in_use if attempt == 0 and link.in_use >= _SMALLEST_WINDOW else None  # it holds less than this
        if (window := stated or guessed) and window < link.window:
            link.learned_window = window
            self._emit(Notice(f"The server holds at most {window:,} tokens. Set context.window to say so in advance."))
            if link.in_use <= self.limit:
                return True  # it was the room asked for the reply that did not fit
        plan = self.foldable() if attempt == 0 and stated else None
        if plan and link.in_use - plan.saved < min(self.limit * _ROOM_WON, link.in_use / 2):
            self.fold(plan, "to fit the window")
            return True
        return await self.compact(shrink=attempt) or await self.compact(shrink=attempt + 1)

    def retract(self, refusal: str) -> bool:
        """Take out what the provider refused. True if the request is worth sending again."""
        last = self._link.last
        plan = retract.plan(self._history.entries, last.known if last else 0, refusal, bound=self._bound)
        if plan:
            self._history.rewrite(plan.rewrite)
            self._emit(
                BreakDeclared("retract", f"Removed {plan.what} from the conversation. {self._history.clean(refusal)}")
            )
        return bool(plan and not plan.ends_turn)


def _turn_holds_reasoning(history: History) -> bool:
    """A turn's steps end with the last reply that made no call."""
    for entry in reversed(history.entries):
        if isinstance(entry, Reply):
            if not entry.calls:
                return False
            if entry.thoughts:
                return True
    return False
