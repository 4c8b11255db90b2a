"""Keeping the context within its window: carrying out what the context policy decides, and saying what it cost."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.agent.bill import dollars
from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import BreakDeclared, Emit, Notice
from keepwarm.agent.extension import Compaction, Extension
from keepwarm.agent.views import ContextSize, FoldQuote
from keepwarm.config.settings import ContextSettings
from keepwarm.errors import KeepwarmError
from keepwarm.prompt import compact, cost, fold, policy
from keepwarm.prompt.compact import Sizes
from keepwarm.prompt.entries import Reply
from keepwarm.prompt.history import Rewrite
from keepwarm.prompt.policy import ROOM_WON
from keepwarm.prompt.tokens import estimate
from keepwarm.providers.failures import ProviderError
from keepwarm.tools.base import LONGEST_RESULT

_LEAST_SUMMARY = 100  # tokens
_SMALLEST_WINDOW = 8_000  # that is guessed from a refusal which states none
_WHY: dict[policy.Why, str] = {
    "window": "to fit the window",
    "cold": "while the cache is cold anyway",
    "rent": "as their rent has outgrown the price",
    "asked": "as you asked",
}


class _Compacted(Struct, frozen=True):
    rewrite: Rewrite | None  # None if there is nothing to take out
    message: str  # for the user


class _NoSummary(Exception):
    """Why what the model wrote cannot stand for the conversation."""

    def __init__(self, why: str, written: str | None = None) -> None:
        super().__init__(why)
        self.written = written  # kept beside the pruned turns, if it may still be of use


class ContextWindow:
    def __init__(
        self, client: ModelClient, settings: ContextSettings, emit: Emit, extensions: Sequence[Extension]
    ) -> None:
        self._client = client
        self._extensions = extensions
        self._history = client.session.history
        self._settings = settings
        self._emit = emit

    @property
    def limit(self) -> int:
        return policy.limit(self._client.window, self._client.max_output, self._settings.compact_at)

    @property
    def size(self) -> ContextSize:
        head = round(self._history.head.tokens * self._client.scale)
        return ContextSize(self._client.in_use, head, self.limit, self._client.window)

    @property
    def result_limit(self) -> int:
        """Characters in one result."""
        return min(LONGEST_RESULT, max(self._client.window // 2, 1_000))

    @property
    def takes_images(self) -> bool:
        return self._client.endpoint.profile.vision

    @property
    def message_limit(self) -> float:
        """Estimated tokens in one message of the user's."""
        usable = self._client.window * 0.7 / self._client.scale - self._history.head.tokens
        return max(usable / 2, 200)

    @property
    def step_limit(self) -> float:
        """Estimated tokens in all the results of one reply."""
        free = self.limit * ROOM_WON - self._client.in_use
        return max(self.limit / 2, free) / self._client.scale

    async def tend(self) -> None:
        """Called once before each request."""
        match policy.decide(self._history, self._conditions()):
            case policy.FoldNow(plan, why):
                self._fold(plan, why)
            case policy.CompactNow():
                await self.compact()
            case policy.NoRoom():
                raise KeepwarmError(
                    f"Tools, instructions and map take about {self._history.head.tokens:,} of the window's "
                    f"{self._client.window:,} tokens, which leaves no room to work in. "
                    "Raise context.window, or shorten AGENTS.md and start a new session."
                )

    def saved_if_cold(self) -> int:
        """The tokens that the policy would fold now, if the cache had expired."""
        decision = policy.decide(self._history, replace(self._conditions(), cold=True))
        return decision.plan.saved if isinstance(decision, policy.FoldNow) else 0

    def fold_quote(self) -> FoldQuote | None:
        """None if nothing is old enough to fold."""
        plan = self._foldable()
        if plan is None:
            return None
        return FoldQuote(plan.saved, self._price_of(plan), free=self._client.cache.cold)

    def fold_now(self) -> bool:
        """Fold whether or not it pays. False if nothing is old enough."""
        plan = self._foldable()
        if plan:
            self._fold(plan, "asked")
        return plan is not None

    async def compact(self, focus: str = "", *, shrink: int = 0, asked: bool = False) -> bool:
        """Replace the older part by a summary, or else prune it. Each `shrink` halves what is kept.

        False if there was nothing to take out.
        """
        client, history = self._client, self._history
        compaction = Compaction(asked, focus)
        for extension in self._extensions:
            await extension.before_compaction(compaction)
        before = client.in_use
        sizes = Sizes.within(history, self.limit / client.scale, shrink)
        outcome = await self._compaction(sizes, focus, may_summarise=shrink < 2)
        rewrite = outcome.rewrite
        if rewrite is None:
            return False
        history.rewrite(rewrite)
        price = client.premium(client.in_use - history.head.tokens * client.scale)
        change = f"about {before:,} tokens to {client.in_use:,}"
        self._emit(BreakDeclared("compact", f"{outcome.message}: {change}. Predicted: {dollars(price)}.", price))
        for extension in self._extensions:
            await extension.after_compaction(compaction, rewrite.summary.text if rewrite.summary else "")
        return True

    async def make_room(self, stated: int | None, attempt: int) -> bool:
        """The server found the prompt too long, and perhaps `stated` its window. False if nothing more can go."""
        client = self._client
        learned = False
        if stated:
            learned = self._learn(stated)
        elif attempt == 0:
            learned = self.learn_from_refusal(client.in_use)
        if learned and client.in_use <= self.limit:
            return True  # it was the room asked for the reply that did not fit
        plan = self._foldable() if attempt == 0 and stated else None
        if plan and client.in_use - plan.saved < min(self.limit * ROOM_WON, client.in_use / 2):
            self._fold(plan, "window")
            return True
        return await self.shrink(attempt)

    async def shrink(self, attempt: int) -> bool:
        """Compact, and keep less at each attempt. False if nothing more can go."""
        return await self.compact(shrink=attempt) or await self.compact(shrink=attempt + 1)

    def learn_from_refusal(self, tokens: int) -> bool:
        """A prompt of this many tokens was too long, so the window is no larger. True if that is news."""
        return tokens >= _SMALLEST_WINDOW and self._learn(tokens)

    def _learn(self, window: int) -> bool:
        if window >= self._client.window:
            return False
        self._client.learned_window = window
        self._emit(Notice(f"The server holds at most {window:,} tokens. Set context.window to say so in advance."))
        return True

    def _conditions(self) -> policy.Conditions:
        client = self._client
        return policy.Conditions(
            in_use=client.in_use,
            window=client.window,
            limit=self.limit,
            price=lambda: client.endpoint.ratios,
            scale=client.scale,
            thrifty=self._settings.policy == "thrifty",
            cold=client.cache.cold,
            long=client.long,
            bound=client.endpoint.profile.bound_reasoning,
        )

    def _foldable(self) -> fold.Fold | None:
        return policy.foldable(self._history, self._conditions())

    def _price_of(self, plan: fold.Fold) -> float | None:
        return self._client.premium(0 if self._client.cache.cold else plan.rewritten)

    def _fold(self, plan: fold.Fold, why: policy.Why) -> None:
        once, price = self._price_of(plan), self._client.price
        self._history.rewrite(plan.rewrite)
        saving, money = None, "cost unknown"
        if price:
            saving = cost.rent(price, plan.saved)
            money = f"{dollars(once)} once, then {dollars(saving)} less on each request"
        message = f"Folded {plan.results} old results ({plan.saved:,} tokens) {_WHY[why]}. Predicted: {money}."
        self._emit(BreakDeclared("fold", message, once, saving))

    async def _compaction(self, sizes: Sizes, focus: str, may_summarise: bool) -> _Compacted:
        history = self._history
        bound = self._client.endpoint.profile.bound_reasoning
        trial = compact.summarised(history, "", sizes, bound=bound)
        if trial is None or trial.summary is None:
            return _Compacted(trial, "Cut down the largest entries to fit the window")
        try:
            if not may_summarise:
                raise _NoSummary("it was still too long")
            summary = await self._summary(focus, sizes.summary)
        except _NoSummary as problem:
            pruned = compact.pruned(history, problem.written, sizes, bound=bound)
            return _Compacted(pruned, f"No summary could be made ({problem}), so the oldest turns were pruned")
        return _Compacted(compact.summarised(history, summary, sizes, bound=bound), "Compacted")

    async def _summary(self, focus: str, longest: float) -> str:
        request = f"{compact.ASK}\nFocus on: {focus}" if focus else compact.ASK
        try:
            completion = await self._client.fork("compaction", request)
        except ProviderError as error:
            if error.kind in ("credentials", "spent"):
                raise  # The next request would fail in the same way, so pruning would lose the turns for nothing.
            raise _NoSummary(self._history.clean(str(error)).rstrip(".")) from None
        summary = self._history.clean(completion.text)
        if not summary:
            raise _NoSummary("the model wrote none")
        if completion.stop in ("refusal", "unparsed", "paused"):
            raise _NoSummary("the model did not finish one")
        if completion.stop != "done" or estimate(summary) > longest:
            raise _NoSummary("the model's was too long")
        # A few words and a call are more likely "let me check" than a summary.
        if Reply(completion.parts).calls and estimate(summary) < _LEAST_SUMMARY:
            raise _NoSummary("the model called a tool instead", summary)
        return summary
