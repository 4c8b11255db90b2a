"""/context, the commands that make room in it, and /btw, which stays out of it."""

from collections import Counter
from typing import TYPE_CHECKING

from keepwarm.agent import asides
from keepwarm.agent.bill import dollars
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import Note, Reply, Result, User
from keepwarm.ui.commands import cold
from keepwarm.ui.menu import Choice
from keepwarm.ui.rows import ACCENT, plain, table

if TYPE_CHECKING:
    from keepwarm.ui.chat import Chat

_KINDS = {User: "your messages", Note: "notes and summaries", Reply: "replies and calls"}


async def show(chat: "Chat", _: str) -> None:
    agent, head = chat.agent, chat.agent.history.head
    sizes = Counter(
        {"system text and tools": head.shared_tokens, "map and instructions": head.tokens - head.shared_tokens}
    )
    for entry in agent.history.entries:
        if isinstance(entry, Result):
            kind = (
                "folded results"
                if entry.folded
                else f"results of {agent.toolbox.as_shown(agent.history.call_of(entry))[0]}"
            )
        else:
            kind = _KINDS[type(entry)]
        sizes[kind] += entry.tokens
    used, total, longest = agent.link.in_use, sizes.total(), max(min(chat.screen.width - 42, 30), 1)
    rows = [
        (
            plain(kind),
            f"{size * used / total:,.0f}",
            f"{size / total:.0%}",
            plain("■" * round(size / total * longest), ACCENT),
        )
        for kind, size in sizes.most_common()
    ]
    chat.screen.gap()
    chat.screen.print(table(["estimated", "tokens", "share", ""], rows, right=(1, 2)))
    window, plan = agent.upkeep.window, agent.upkeep.foldable()
    said = f"{used:,} of {window:,} tokens in use ({used / window:.0%}). Room is made at {agent.upkeep.limit:,}."
    chat.screen.say(said + (f" /fold would take out about {plan.saved:,}." if plan else ""), "dim")


async def compact(chat: "Chat", focus: str) -> None:
    chat.doing = "Compacting"
    if not (chat.agent.link.last and await chat.agent.upkeep.compact(focus)):
        chat.screen.say("There is too little to compact.", "dim")


async def fold(chat: "Chat", _: str) -> None:
    link, plan = chat.agent.link, chat.agent.upkeep.foldable()
    if plan is None:
        chat.screen.say("Nothing is old enough to fold: the newest steps are always kept whole.", "dim")
        return
    price = "nothing, as the cache is cold" if link.expired else dollars(link.premium(plan.rewritten))
    title = f"Folding takes about {plan.saved:,} tokens out of every later request. Once, predicted: {price}."
    if await chat.screen.ask(title, [Choice("Fold", words=("y", "yes")), Choice("Cancel", words=("n", "no"))]) == 0:
        chat.agent.upkeep.fold(plan, "as you asked", link.expired)


async def refresh(chat: "Chat", _: str) -> None:
    why = "The map is at the start of the prompt (the model can also just search)"
    if await cold.agreed(chat, why, chat.agent.controls.quote(), "Refresh it"):
        before = chat.agent.history.head
        chat.agent.controls.refresh()
        if chat.agent.history.head != before:
            chat.screen.say("The map is up to date.", "dim")


async def aside(chat: "Chat", question: str) -> None:
    if not question:
        raise KeepwarmError("Give the question too, as in /btw what does this flag do?")
    if chat.agent.link.last is None:
        raise KeepwarmError("There is no conversation to ask about yet. Send it as a message.")
    if not chat.agent.busy and not await cold.goes_on_after_expiry(chat):
        return
    chat.transcript.markdown(await asides.aside(chat.agent.link, question) or "The model gave no answer.")
    chat.screen.say("On the side: neither the question nor the answer is in the conversation.", "dim")
