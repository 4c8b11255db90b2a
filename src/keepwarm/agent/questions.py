"""Asking the user. Every question is worded here and goes through `Questions.ask`; a front end only draws it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from copy import copy

from msgspec.structs import replace

from keepwarm.agent.bill import dollars
from keepwarm.agent.views import FoldQuote, Quote, ShownCall
from keepwarm.tools.question import DISMISSED, Answer, Change, Kind, Option, Question

Approve = Callable[[Question], Awaitable[Answer]]

CALLS_AND_PLANS: frozenset[Kind] = frozenset({"call", "plan"})
COMPACT_FIRST = "compact"
NEW_SESSION_FIRST = "new"
ACCEPT_EDITS = "accept-edits"

_YES = ("y", "yes")
_NO = ("n", "no")
_STOP_HERE = Option("No, stop here", DISMISSED, words=_NO)
_CANCEL = Option("Cancel", Answer(False), words=_NO)


class Questions:
    """Puts questions to whoever can answer them, one at a time."""

    def __init__(self, approve: Approve | None, kinds: frozenset[Kind]) -> None:
        self._approve = approve
        self._kinds = kinds
        self._floor = asyncio.Lock()

    def can_ask(self, kind: Kind) -> bool:
        return self._approve is not None and kind in self._kinds

    async def ask(self, question: Question) -> Answer | None:
        """None if there is nobody to ask."""
        if not self.can_ask(question.kind):
            return None
        async with self.alone() as ask:
            return await ask(question)

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[Approve]:
        """Wait for earlier questions, for a caller whose own they may settle. Check `can_ask` first."""
        assert self._approve
        async with self._floor:
            yield self._approve

    def for_subagent(self, label: str, call: str) -> "Questions":
        """The same user and queue. Front ends know only the parent's call, so each question is filed under that."""
        approve = self._approve
        if approve is None:
            return self

        async def relabelled(question: Question) -> Answer:
            return await approve(replace(question, call=call, reason=f"For {label}: {question.reason}"))

        other = copy(self)
        other._approve = relabelled
        return other


def about_call(
    call_id: str,
    call: ShownCall,
    reason: str,
    rules: tuple[str, ...] = (),
    change: Change | None = None,
    *,
    offer_mode: bool = False,
) -> Question:
    """`rules` would allow such a call for good. `offer_mode` says that accept-edits would let it run unasked."""
    options = [Option("Yes", Answer(True), words=_YES)]
    if rules:
        always = Answer(True, always=True)
        options.append(Option("Yes, always in this project", always, ", ".join(rules), ("a", "always")))
    options.append(Option("No, and say what to do instead…", Answer(False), prompt="What should the model do instead?"))
    options.append(_STOP_HERE)
    if offer_mode:  # It goes last, so that a number which means no in other approvals never means yes in this one.
        accept = Answer(True, choice=ACCEPT_EDITS)
        options.append(Option("Yes, and accept edits for this session", accept, words=("e", "edits")))
    title = "Run this command?" if call.name == "shell" else "Allow this call?"
    return Question("call", call_id, call.name, call.arguments, reason, rules, change, title, tuple(options))


def about_plan(call_id: str, call: ShownCall, plan: str) -> Question:
    options = (
        Option("Yes, and ask before each change", Answer(True), words=_YES),
        Option("Yes, and accept edits", Answer(True, always=True)),
        Option("No, amend it…", Answer(False), prompt="What should change in the plan?"),
        _STOP_HERE,
    )
    return Question("plan", call_id, call.name, call.arguments, plan, title="Carry out this plan?", options=options)


def about_trust(wanted: list[str]) -> Question:
    """`wanted` is what the project would set or start, a line each."""
    heading = "This project's own files ask for things that can run programs or redirect your requests:"
    reason = "\n".join([heading, *(f"  • {line}" for line in wanted)])
    options = (
        Option("No, go on without them", Answer(False), words=_NO),
        Option("Yes, from now on", Answer(True), words=_YES),
    )
    return Question("trust", "", "", {}, reason, title="Trust this project?", options=options)


def about_cold_start(cause: str, action: str, quote: Quote, expired: bool) -> Question:
    """Offers the cheaper ways too. The answer's `choice` says which, if the user took one."""
    compacting = "later requests carry less" if expired else "the summary is read from the warm cache"
    anew = f"about {quote.head_tokens:,} tokens, {dollars(quote.head_cost)}"
    options = (
        Option(action, Answer(True), words=_YES),
        Option("Compact first", Answer(True, choice=COMPACT_FIRST), compacting),
        Option("Start a new session first", Answer(True, choice=NEW_SESSION_FIRST), anew),
        _CANCEL,
    )
    price = f"about {quote.tokens:,} tokens, {dollars(quote.cost)} (predicted)"
    return Question("price", "", "", {}, title=f"{cause}, so the next request starts cold: {price}.", options=options)


def about_fold(quote: FoldQuote) -> Question:
    price = "nothing, as the cache is cold" if quote.free else dollars(quote.cost)
    title = f"Folding takes about {quote.saved:,} tokens out of every later request. Once, predicted: {price}."
    return Question("price", "", "", {}, title=title, options=(Option("Fold", Answer(True), words=_YES), _CANCEL))
