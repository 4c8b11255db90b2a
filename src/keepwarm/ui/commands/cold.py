"""Showing the price, and a cheaper way, before the cache goes cold."""

from typing import TYPE_CHECKING

from keepwarm.agent.bill import dollars
from keepwarm.agent.controls import Quote
from keepwarm.ui.commands import sessions
from keepwarm.ui.menu import Choice
from keepwarm.ui.meter import duration

if TYPE_CHECKING:
    from keepwarm.ui.chat import Chat

LARGE = 30_000  # tokens; an expired session below this is not worth a question


async def agreed(chat: "Chat", what: str, quote: Quote | None, action: str) -> bool:
    """Whether to go on. If the user takes a cheaper way, that has been done."""
    if quote is None:
        return True
    agent = chat.agent
    head = round(agent.history.head.tokens * agent.link.scale)
    anew = dollars(None if quote.cost is None else quote.cost * min(head / max(quote.tokens, 1), 1))
    compacting = "later requests carry less" if agent.link.expired else "the summary is read from the warm cache"
    choices = [
        Choice(action, words=("y", "yes")),
        Choice("Compact first".ljust(25), compacting),
        Choice("Start a new session first", f"about {head:,} tokens, {anew}"),
        Choice("Cancel", words=("n", "no")),
    ]
    price = f"about {quote.tokens:,} tokens, {dollars(quote.cost)} (predicted)"
    picked = await chat.screen.ask(f"{what}, so the next request starts cold: {price}.", choices)
    if picked == 1:
        chat.doing = "Compacting"
        await agent.upkeep.compact()
    elif picked == 2:
        await sessions.new(chat, "")
    elif picked != 0:
        chat.screen.say("Cancelled.", "dim")
        return False
    return True


async def goes_on_after_expiry(chat: "Chat") -> bool:
    link = chat.agent.link
    if not link.expired or link.in_use < LARGE:
        return True
    what = f"The cache expired {duration(-(link.warm_for or 0))} ago"
    return await agreed(chat, what, chat.agent.controls.quote(), "Send it")
