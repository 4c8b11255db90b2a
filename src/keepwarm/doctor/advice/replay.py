"""What Keepwarm's context policy would have made of other agents' conversations.

Each conversation is built again as a Keepwarm history, from filler of the recorded sizes, and `policy.decide` says
when to fold. The recorded counts are then lessened by what has been folded. So the head, the pauses, the
misses and the steps stay the other agent's own, and only the folding is ours.

A step that edits a file whose latest text has been folded is a miss. It costs one more request, to read that text
again. Other uses of folded text cannot be seen in a transcript, so the true number may be higher.
"""

import heapq
import random
from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePosixPath

from msgspec import Struct

from keepwarm.doctor.advice.advice import Advice
from keepwarm.doctor.advice.results import result_tokens
from keepwarm.doctor.findings import Row
from keepwarm.doctor.tool_use import CHARACTERS_A_TOKEN, ToolUse
from keepwarm.prompt import cost, policy
from keepwarm.prompt.cost import Price
from keepwarm.prompt.entries import Call, Part, Result, Text, Thought
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.history import History
from keepwarm.prompt.tokens import estimate
from keepwarm.prompt.usage import Usage

# A decision looks at the whole history. So only so much is replayed, and a long history is not put to the policy at
# every step. A fold may then come a few steps late.
MOST_REQUESTS = 2_500
LONGEST_CONVERSATION = 800
_ENTRIES_A_SKIP = 20
_RECALL = 50  # tokens that the model writes to ask for folded text
_WORD = "word "
_TOKENS_A_WORD = estimate(_WORD * 1000) / 1000


class _Candidate(Struct, frozen=True, order=True):
    priority: float
    number: int  # settles a tie
    cost: float
    rows: list[Row]


class PolicyCosts:
    """Holds a sample of the conversations, in which each one's chance goes with its cost (priority sampling)."""

    def __init__(self) -> None:
        self._random = random.Random(0)
        self._sample: list[_Candidate] = []
        self._held = 0  # requests in the sample
        self._threshold = 0.0  # the highest priority that was dropped from it
        self._requests = 0
        self._cost = 0.0

    def add(self, rows: list[Row]) -> None:
        paid = _paid(rows)
        self._requests += len(rows)
        self._cost += paid
        priority = paid / (1 - self._random.random())
        if priority <= self._threshold:
            return
        candidate = _Candidate(priority, self._requests, paid, rows[:LONGEST_CONVERSATION])
        heapq.heappush(self._sample, candidate)
        self._held += len(candidate.rows)
        while self._held > MOST_REQUESTS:
            dropped = heapq.heappop(self._sample)
            self._held -= len(dropped.rows)
            self._threshold = dropped.priority

    def advice(self, bill: float) -> Iterator[Advice]:
        if not self._sample:
            return
        weights = 0.0
        saved = 0.0
        misses = 0.0
        for candidate in self._sample:
            replay = _Replay(candidate.rows)
            weight = max(candidate.cost, self._threshold)  # it also stands for those that were dropped
            weights += weight
            replayed = _paid(candidate.rows) or 1
            saved += weight * replay.saving / replayed
            misses += weight * replay.misses / replayed
        saving = self._cost * saved / weights
        scope = "the one request" if self._held == 1 else f"all {self._held:,} requests"
        doubt = ""
        if self._held < self._requests:
            scope = f"a sample of {self._held:,} of the {self._requests:,} requests, and scaled up"
            doubt = " A sample's saving can be off by half, so try a shorter period too."
        yield Advice(
            kind="policy",
            agent="Keepwarm",
            title="Keepwarm's policy of folding stale output",
            saving_usd=saving,
            setting='Run these tasks with Keepwarm, where context.policy = "thrifty" is the default.',
            basis=f"Simulated on {scope}, with the same steps and pauses.{doubt} "
            "Its effect on the tasks is not measured.",
            cost_usd=bill - saving,
            misses=round(self._cost * misses / weights),
        )


class _HeldText(Struct):
    """A call that may have shown the model a file."""

    about: str  # its path or command
    result: int  # the entry's id
    tokens: int
    recalled: bool = False


class _Replay:
    def __init__(self, rows: list[Row]) -> None:
        self.saving = 0.0
        self.misses = 0
        self._profile = rows[0].tariff.rules.profile
        self._window = max(self._profile.window, *(row.usage.prompt or 0 for row in rows))
        self._head = rows[0].head
        self._history = History(Head(_filler(self._head)), Setup("messages", "", self._profile.markers))
        self._history.user(_filler((rows[0].usage.prompt or 0) - self._head))
        self._texts: list[_HeldText] = []
        self._unasked = 0  # requests since the policy was last asked
        self._removed = 0  # tokens that the recorded context has, and ours has not
        for before, row in pairwise(rows):
            if row.price:
                self._read_again(before, row, row.price)
                self._append(before, row)
                self._request(row, row.price)

    def _append(self, before: Row, row: Row) -> None:
        """The reply to one request, and all else that entered before the next."""
        history = self._history
        sizes = result_tokens(row, before)
        rest = (row.usage.prompt or 0) - (before.usage.prompt or 0) - sum(sizes)
        parts: list[Part] = [Thought("reasoning", {})] if self._profile.bound_reasoning else []
        calls = []
        for number, use in enumerate(row.results):
            given = max(min(len(use.arguments) / CHARACTERS_A_TOKEN, rest), 0)
            rest -= given
            calls.append(Call(f"call_{row.request}_{number}", "tool", f'{{"content":"{_filler(given)}"}}'))
        reply = history.reply([*parts, Text(_filler(rest)), *calls], "always")
        assert reply
        for call, use, tokens in zip(reply.calls, row.results, sizes, strict=True):
            result = history.result(Result(call.id, _filler(tokens)))
            self._remember(use, result)
        if row.opens_turn or not calls:
            if calls:
                history.reply([Text(_WORD)])
            history.user(_WORD)

    def _remember(self, use: ToolUse, result: Result) -> None:
        if not use.edited_files():
            subject = use.subject()
            self._texts.append(_HeldText(subject.path or subject.command[:500], result.id, result.tokens))

    def _read_again(self, before: Row, row: Row, price: Price) -> None:
        """Pay for a miss, if the reply to `before` edited a file whose text was folded by then."""
        lacking = 0
        for path in {path for use in row.results for path in use.edited_files()}:
            name = PurePosixPath(path).name
            text = next((text for text in reversed(self._texts) if name in text.about), None)
            if text and not text.recalled and self._is_folded(text):
                text.recalled = True
                lacking += text.tokens
        if not lacking:
            return
        held = max((before.usage.prompt or 0) - self._removed, 0)
        extra = Usage(prompt=held + lacking, read=held, written=lacking, output=_RECALL)
        self.saving -= _cost(price, extra, row.long)
        self._removed -= lacking
        self.misses += 1

    def _is_folded(self, text: _HeldText) -> bool:
        entry = next((entry for entry in self._history.entries if entry.id == text.result), None)
        return entry is None or entry.tokens < text.tokens

    def _fold(self, row: Row, price: Price) -> int:
        """Fold if the policy says so. Returns the tokens that must then be written again."""
        is_cold = row.miss is not None and row.miss.cause in ("expiry", "model")
        self._unasked += 1
        patience = len(self._history.entries) // _ENTRIES_A_SKIP
        if not is_cold and self._unasked <= (patience // 4 if row.opens_turn else patience):
            return 0
        self._unasked = 0
        conditions = policy.Conditions(
            in_use=(row.usage.prompt or 0) - self._removed,
            window=self._window,
            limit=2 * self._window,  # the recorded agent found room, so nothing is forced
            price=lambda: price,
            cold=is_cold,
            long=row.long > 0.5,
            bound=self._profile.bound_reasoning,
        )
        decision = policy.decide(self._history, conditions)
        if not isinstance(decision, policy.FoldNow):
            return 0
        self._history.rewrite(decision.plan.rewrite)
        self._removed += decision.plan.saved
        return decision.plan.rewritten

    def _request(self, row: Row, price: Price) -> None:
        recorded = row.usage
        prompt = recorded.prompt or 0
        rewritten = self._fold(row, price)
        if not self._removed and not rewritten:
            return
        ours = max(prompt - self._removed, self._head, 1)
        # Where the recorded request missed, ours misses too. Both keep what they had of the head.
        kept_head = min(recorded.read or 0, self._head)
        read = max(min((recorded.read or 0) - self._removed, ours - rewritten), kept_head)
        written = recorded.written
        if written:
            never_cached = prompt - (recorded.read or 0) - written
            written = max(ours - read - never_cached, 0)
        usage = Usage(prompt=ours, read=read, written=written, output=recorded.output)
        self.saving += (row.cost or 0) - _cost(price, usage, row.long)


def _paid(rows: list[Row]) -> float:
    return sum(row.cost or 0 for row in rows)


def _cost(price: Price, usage: Usage, long: float) -> float:
    parts = cost.split(price, usage, long=long)
    return parts.total if parts else 0


def _filler(tokens: float) -> str:
    """No context is near the cap, but a damaged count may be."""
    return _WORD * min(max(round(tokens / _TOKENS_A_WORD), 1), 300_000)
