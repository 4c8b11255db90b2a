"""/cost, /budget and /cache."""

import re
from itertools import groupby

from keepwarm.agent.bill import Bill, count, dollars, percent
from keepwarm.agent.views import as_typed
from keepwarm.display import counted
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import User
from keepwarm.store.records import Exchange
from keepwarm.ui.chat import Chat
from keepwarm.ui.meter import duration
from keepwarm.ui.rows import clipped, one_line, plain, table

_RECENT = 20  # requests


async def cost(chat: Chat, _: str) -> None:
    screen, exchanges = chat.screen, _own(chat)
    if not exchanges:
        return
    rows = []
    for turn, group in groupby(exchanges, lambda exchange: exchange.turn):
        message = chat.agent.history.node(turn)
        title = one_line(as_typed(message)) if isinstance(message, User) else "(between turns)"
        room = max(screen.width - 52, 8)  # what the figures leave
        figures = map(plain, _figures(Bill.of(group)))
        rows.append([clipped(plain(title), room), *figures])
    bill = Bill.of(exchanges)
    rows.append([plain(cell, "bold") for cell in ("session", *_figures(bill))])
    screen.gap()
    screen.print(table(["turn", "calls", "tokens in", "cached", "out", "cost"], rows, right=range(1, 6)))
    if bill.cost is None or bill.uncached_cost is None:
        screen.say("The cost is unknown: a model has no price, or its provider gave no counts.", "dim")
    else:
        saved = bill.uncached_cost - bill.cost
        outcome = f"saved {dollars(saved)}" if saved >= 0 else f"has so far cost {dollars(-saved)} more to fill"
        screen.say(f"The cache {outcome}: without it, the same work would cost {dollars(bill.uncached_cost)}.", "dim")
    if bill.on_plan:
        screen.say("Requests on your plan are not charged. Their dollars are what the API would have cost.", "dim")
    if bill.on_plan and bill.charged:
        screen.say(f"The other requests are charged: {dollars(bill.charged)}.", "dim")
    if bill.interrupted:
        screen.say(f"Left out: {counted(bill.interrupted, 'interrupted request')}, with no counts.", "dim")


async def budget(chat: Chat, given: str) -> None:
    agent = chat.agent
    amount = re.fullmatch(r"\$?(\d{1,9}(?:\.\d*)?|\.\d+)", given)
    if given == "off":
        agent.set_budget(None)
    elif amount and float(amount[1]) > 0:
        agent.set_budget(float(amount[1]))
    elif given:
        raise KeepwarmError("Give the session's limit in US dollars, as in /budget 2.50, or /budget off.")
    if agent.budget is None:
        chat.screen.say("This session has no limit on its cost. /budget USD sets one.", "dim")
        return
    left = "what it has cost is unknown" if agent.budget_left is None else f"{dollars(agent.budget_left)} is left"
    chat.screen.say(f"This session's limit is {dollars(agent.budget)}, and {left}.", "dim")


async def cache(chat: Chat, which: str) -> None:
    numbered = list(enumerate(_own(chat), 1))
    if not numbered:
        return
    shown = []
    for number, exchange in numbered:
        is_recent = number > len(numbered) - _RECENT
        if which == "all" or is_recent or exchange.broke or exchange.miss:
            shown.append(_row(number, exchange))
    chat.screen.gap()
    chat.screen.print(table(["#", "for", "tokens in", "cached", "cost", ""], shown, right=(0, 2, 3, 4)))
    left = chat.agent.cache.warm_for
    if left is None:
        state = "This provider states no lifetime for its cache."
    else:
        state = f"The cache should stay warm for {duration(left)}." if left > 0 else "The cache has expired."
    if len(shown) < len(numbered):
        state += " /cache all lists every request."
    chat.screen.say(state, "dim")


def _own(chat: Chat) -> list[Exchange]:
    exchanges = [exchange for exchange in chat.agent.session.exchanges if not exchange.inherited]
    if not exchanges:
        chat.screen.say("This session has made no request yet.", "dim")
    return exchanges


def _figures(bill: Bill) -> list[str]:
    usage = bill.usage
    money = dollars(bill.cost if bill.requests else None)
    return [str(bill.requests), count(usage.prompt), percent(usage.hit_rate), count(usage.output), money]


def _row(number: int, exchange: Exchange) -> list[str]:
    figures = [count(exchange.usage.prompt), percent(exchange.usage.hit_rate), dollars(exchange.cost)]
    return [str(number), exchange.agent or exchange.source, *figures, _remark(exchange)]


def _remark(exchange: Exchange) -> str:
    if exchange.interrupted:
        return "interrupted"
    if exchange.broke:
        price = "" if exchange.break_cost is None else f", {dollars(exchange.break_cost)} predicted"
        return f"break: {exchange.broke.cause}{price}"
    if exchange.miss:
        return f"miss: {exchange.miss}" + (f" after {duration(exchange.idle)}" if exchange.idle else "")
    return "first request" if exchange.idle is None else ""
