"""The line that is always in view: mode, model, context, hit rate, money and warmth."""

from math import ceil

from rich.text import Text

from keepwarm.agent.agent import Agent
from keepwarm.agent.bill import dollars
from keepwarm.ui.rows import ACCENT, clipped, plain

_MODES = {"ask": "bold", "accept-edits": "bold magenta", "plan": "bold cyan", "readonly": "bold blue"}


class Meter:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._as_of: object = None
        self._figures: list[Text] = []

    def rows(self, width: int) -> list[Text]:
        agent = self._agent
        # Adding up takes longer as a session grows, so it is not done for every frame.
        now = len(agent.session.exchanges), agent.history.next_id, agent.setup, agent.budget
        if now != self._as_of:
            self._as_of = now
            self._figures = self._added_up()
        rows = [plain(agent.mode, _MODES[agent.mode])]
        if agent.approves_all:
            rows[0] += plain(" --yes", "red")
        model = plain(f"{agent.setup.model} {agent.settings.effort}".strip(), "dim")
        for part in (model, *self._rung(), *self._figures, *self._warmth()):
            if rows[-1].cell_len + 3 + part.cell_len <= width:
                rows[-1] += plain(" · ", "dim") + part
            else:
                rows.append(clipped(part, width))
        return rows

    def _added_up(self) -> list[Text]:
        bill = self._agent.bill
        context = self._agent.context
        last = self._agent.cache.last
        nearly_full = context.in_use > context.limit * 0.8
        parts = [plain(f"{brief(context.in_use)}/{brief(context.window)}", ACCENT if nearly_full else "dim")]
        if last:
            rate = last.usage.hit_rate
            parts.append(plain("hit unmeasured" if rate is None else f"hit {rate:.0%}", "dim"))
        if bill.on_plan:
            if bill.usage.prompt is not None:
                parts.append(plain(f"{brief(bill.usage.prompt)} in, {brief(bill.usage.output or 0)} out"))
            parts.append(plain(dollars(bill.cost, bill.on_plan, bill.charged), "dim"))
        elif bill.requests:
            money = plain(dollars(bill.cost))
            if bill.cost is not None and bill.uncached_cost is not None and bill.uncached_cost > bill.cost:
                money += plain(f" saved {dollars(bill.uncached_cost - bill.cost)}", "green")
            parts.append(money)
        if (left := self._agent.budget_left) is not None:
            parts.append(plain(f"{dollars(left)} left", "dim" if left else "red"))
        return parts

    def _warmth(self) -> list[Text]:
        cache = self._agent.cache
        if cache.last is None:
            return []
        if cache.cold:
            return [plain("cold", "blue")]
        if cache.warm_for is None:
            return []
        parts = [plain(f"warm {duration(cache.warm_for)}", ACCENT)]
        renewals = self._agent.renewals
        if renewals and (renewals.going_on or renewals.done):
            parts.append(plain(f"renewed {renewals.done}/{renewals.most}", "dim"))
        return parts

    def _rung(self) -> list[Text]:
        rung = self._agent.rung
        return [plain(f"rung {rung.number}/{rung.of}", "dim")] if rung else []


def brief(tokens: int) -> str:
    if tokens >= 999_500:
        return f"{tokens / 1e6:.3g}M"
    return f"{tokens / 1e3:.0f}k" if tokens >= 10_000 else f"{tokens / 1e3:.1f}k"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{ceil(seconds)}s"
    return f"{seconds / 60:.0f}m" if seconds < 7_200 else f"{seconds / 3_600:.0f}h"
