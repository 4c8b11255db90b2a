"""Showing the price, and a cheaper way, before the cache goes cold."""

from keepwarm.agent import questions
from keepwarm.agent.views import Quote
from keepwarm.ui.chat import Chat
from keepwarm.ui.commands import sessions
from keepwarm.ui.meter import duration

LARGE = 30_000  # tokens; an expired session below this is not worth a question


async def agreed(chat: Chat, cause: str, quote: Quote | None, action: str) -> bool:
    """Whether to go on. If the user takes a cheaper way, that has been done."""
    if quote is None:
        return True
    agent = chat.agent
    answer = await agent.ask(questions.about_cold_start(cause, action, quote, agent.cache.expired))
    if not (answer and answer.allow):
        chat.screen.say("Cancelled.", "dim")
        return False
    if answer.choice == questions.COMPACT_FIRST:
        chat.doing = "Compacting"
        await agent.compact()
    elif answer.choice == questions.NEW_SESSION_FIRST:
        await sessions.new(chat, "")
    return True


async def goes_on_after_expiry(chat: Chat) -> bool:
    cache = chat.agent.cache
    if not cache.expired or chat.agent.context.in_use < LARGE:
        return True
    cause = f"The cache expired {duration(-(cache.warm_for or 0))} ago"
    return await agreed(chat, cause, chat.agent.quote(), "Send it")
