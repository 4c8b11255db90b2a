"""/context, the commands that make room in it, and /btw, which stays out of it."""

from collections import Counter

from keepwarm.agent import questions
from keepwarm.agent.agent import Agent
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import Note, Reply, Result, User
from keepwarm.ui.chat import Chat
from keepwarm.ui.commands import cold
from keepwarm.ui.rows import ACCENT, plain, table

_KINDS = {User: "your messages", Note: "notes and summaries", Reply: "replies and calls"}


async def show(chat: Chat, _: str) -> None:
    agent, sizes = chat.agent, _sizes(chat.agent)
    context, total = agent.context, sizes.total()
    longest_bar = max(min(chat.screen.width - 42, 30), 1)
    rows = []
    for kind, size in sizes.most_common():
        share = size / total
        bar = plain("■" * round(share * longest_bar), ACCENT)
        rows.append((plain(kind), f"{share * context.in_use:,.0f}", f"{share:.0%}", bar))
    chat.screen.gap()
    chat.screen.print(table(["estimated", "tokens", "share", ""], rows, right=(1, 2)))
    said = f"{context.in_use:,} of {context.window:,} tokens in use ({context.in_use / context.window:.0%})."
    said += f" Room is made at {context.limit:,}."
    if quote := agent.fold_quote():
        said += f" /fold would take out about {quote.saved:,}."
    chat.screen.say(said, "dim")


def _sizes(agent: Agent) -> Counter[str]:
    """Estimated tokens, by the kind of thing that takes them."""
    history = agent.history
    sizes: Counter[str] = Counter()
    sizes["system text and tools"] = history.head.shared_tokens
    sizes["map and instructions"] = history.head.tokens - history.head.shared_tokens
    for entry in history.entries:
        if not isinstance(entry, Result):
            kind = _KINDS[type(entry)]
        elif entry.folded:
            kind = "folded results"
        else:
            kind = f"results of {agent.shown(history.call_of(entry)).name}"
        sizes[kind] += entry.tokens
    return sizes


async def compact(chat: Chat, focus: str) -> None:
    chat.doing = "Compacting"
    if not await chat.agent.compact(focus):
        chat.screen.say("There is too little to compact.", "dim")


async def fold(chat: Chat, _: str) -> None:
    quote = chat.agent.fold_quote()
    if quote is None:
        chat.screen.say("Nothing is old enough to fold: the newest steps are always kept whole.", "dim")
        return
    answer = await chat.agent.ask(questions.about_fold(quote))
    if answer and answer.allow:
        chat.agent.fold()


async def refresh(chat: Chat, _: str) -> None:
    why = "The map is at the start of the prompt (the model can also just search)"
    if await cold.agreed(chat, why, chat.agent.quote(), "Refresh it"):
        before = chat.agent.history.head
        chat.agent.refresh()
        if chat.agent.history.head != before:
            chat.screen.say("The map is up to date.", "dim")


async def aside(chat: Chat, question: str) -> None:
    if not question:
        raise KeepwarmError("Give the question too, as in /btw what does this flag do?")
    if chat.agent.cache.last is None:
        raise KeepwarmError("There is no conversation to ask about yet. Send it as a message.")
    if not chat.agent.busy and not await cold.goes_on_after_expiry(chat):
        return
    chat.transcript.markdown(await chat.agent.aside(question) or "The model gave no answer.")
    chat.screen.say("On the side: neither the question nor the answer is in the conversation.", "dim")
