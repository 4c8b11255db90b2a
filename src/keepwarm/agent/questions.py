"""Asking the user. Every question is worded here and goes through `Questions.ask`; a front end only draws it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from copy import copy

from msgspec.structs import replace

from keepwarm.agent.bill import dollars
from keepwarm.agent.views import FoldQuote, Quote, ShownCall
from keepwarm.providers.profile import Profile
from keepwarm.tools.question import DISMISSED, Answer, Change, Field, Inquiry, Kind, Option, Question

Approve = Callable[[Question], Awaitable[Answer]]

CALLS_AND_PLANS: frozenset[Kind] = frozenset({"call", "plan"})
COMPACT_FIRST = "compact"
NEW_SESSION_FIRST = "new"
ACCEPT_EDITS = "accept-edits"
TRY_AGAIN = "again"

_YES = ("y", "yes")
BULLET = "  • "  # before each item of a list in a question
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
        other._kinds = self._kinds - {"inquiry"}  # the user has not seen its work, so it decides for itself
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


def about_inquiry(call_id: str, call: ShownCall, inquiry: Inquiry) -> Question:
    """The model's own question. An answer without feedback leaves the matter to the model."""
    options = [
        Option(choice.label, Answer(True, feedback=choice.label, choice=str(number)), choice.detail)
        for number, choice in enumerate(inquiry.choices, 1)
    ]
    if options:
        label = "Several of these, or something else…" if inquiry.several else "Something else…"
        options.append(Option(label, Answer(True), prompt="Your answer"))
    options.append(Option("Let the model decide", Answer(True)))
    options.append(Option("Stop here, and answer in a message", DISMISSED))
    field = None if inquiry.choices else Field()  # a front end without fields still has the options
    return Question(
        "inquiry",
        call_id,
        call.name,
        call.arguments,
        inquiry.text,
        title="Your answer",
        options=tuple(options),
        field=field,
    )


def about_trust(wanted: list[str]) -> Question:
    """`wanted` is what the project would set or start, a line each."""
    heading = "This project's own files ask for things that can run programs or redirect your requests:"
    reason = "\n".join([heading, *(BULLET + line for line in wanted)])
    options = (
        Option("No, go on without them", Answer(False), words=_NO),
        Option("Yes, from now on", Answer(True), words=_YES),
    )
    return Question("trust", "", "", {}, reason, title="Trust this project?", options=options)


def about_provider(profiles: Mapping[str, Profile]) -> Question:
    """The answer's `choice` is the provider's name."""
    options = []
    # Hosted ones first, so that a plan shows without scrolling.
    for name, profile in sorted(profiles.items(), key=lambda item: item[1].self_hosted):
        detail = profile.model
        if profile.self_hosted:
            detail = "a server of your own"
        elif profile.on_plan:
            detail = "Continue with ChatGPT: a Plus or Pro plan, and no key"
        options.append(Option(name.ljust(10), Answer(True, choice=name), detail, (name,)))
    return Question("account", "", "", {}, title="Which provider?", options=tuple(options))


def about_key(provider: str, profile: Profile, origin: str, complaint: str = "") -> Question:
    """`origin` is where the key will go. `complaint` is what was wrong with the last answer."""
    hints = [f"It is sent only to {origin}."] if origin else []
    if profile.like:
        hints.append("The cloud's own credentials need no login here: see docs/accounts.md.")
    elif profile.key_variables:
        hints.append(f"Or leave, and export {profile.key_variables[0]}.")
    if provider == "anthropic":
        hints.append("Anthropic does not allow a Claude plan in other tools.")
    title = f"Your {provider} API key\n{' '.join(hints)}".strip()
    return Question("account", "", "", {}, complaint, title=title, field=Field(hidden=True))


def about_address(default: str) -> Question:
    return Question("account", "", "", {}, title="The server's address", field=Field(default))


def about_model(default: str) -> Question:
    return Question("account", "", "", {}, title="Model", field=Field(default))


def about_sign_in(who: str, link: str) -> Question:
    title = (
        "Waiting for the browser\n"
        "If it runs on another machine, it ends on a page that does not load. Paste that page's address here."
    )
    reason = f"To sign in to {who}, open this address:"
    return Question("account", "", "", {}, reason, title=title, field=Field(may_go_unanswered=True), link=link)


def about_wrong_paste() -> Question:
    title = "That address has no answer in it\nPaste the whole of the last one, which begins with http://127.0.0.1."
    return Question("account", "", "", {}, title=title, field=Field(may_go_unanswered=True))


def about_refused_credentials(provider: str, profile: Profile, reason: str) -> Question:
    options = [Option("Sign in again…" if profile.on_plan else "Enter a key…", Answer(True), words=_YES)]
    if profile.like and not profile.on_plan:
        options.append(Option("Try again", Answer(True, choice=TRY_AGAIN), "once you have signed in to the cloud"))
    options.append(_STOP_HERE)
    title = f"Log in to {provider} again, and go on?"
    return Question("account", "", "", {}, reason, title=title, options=tuple(options))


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
