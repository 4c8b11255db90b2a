"""The line that is always in view: mode, model, context, hit rate, money and warmth."""

from math import ceil

from rich.text import Text

from keepwarm.agent.agent import Agent
from keepwarm.agent.bill import Bill, dollars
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
        if (now := (len(agent.session.exchanges), agent.history.next_id, agent.upkeep.window)) != self._as_of:
            self._as_of, self._figures = now, self._added_up()
        mode, model = agent.place.policy.mode, f"{agent.link.endpoint.setup.model} {agent.settings.effort}".strip()
        rows = [plain(mode, _MODES[mode]) + plain(" --yes" * agent.options.yes, "red")]
        for part in (plain(model, "dim"), *self._figures, *self._warmth()):
            if rows[-1].cell_len + 3 + part.cell_len <= width:
                rows[-1] += plain(" · ", "dim") + part
            else:
                rows.append(clipped(part, width))
        return rows

    def _added_up(self) -> list[Text]:
        agent, bill = self._agent, Bill.of(self._agent.session.exchanges)
        used, last = agent.link.in_use, agent.link.last
        nearly_full = used > agent.upkeep.limit * 0.8
        parts = [plain(f"{brief(used)}/{brief(agent.upkeep.window)}", ACCENT if nearly_full else "dim")]
        if last:
            rate = last.usage.hit_rate
            parts.append(plain("hit unmeasured" if rate is None else f"hit {rate:.0%}", "dim"))
        if bill.requests:
            money = plain(dollars(bill.cost))
            if bill.cost is not None and bill.uncached_cost is not None and bill.uncached_cost > bill.cost:
                money += plain(f" saved {dollars(bill.uncached_cost - bill.cost)}", "green")
            parts.append(money)
        return parts

    def _warmth(self) -> list[Text]:
        link = self._agent.link
        if link.last is None:
            return []
        if link.expired or self._agent.history.declared_since(link.last.known) in ("reconfigure", "rebuild"):
            return [plain("cold", "blue")]
        if (left := link.warm_for) is None:
            return []
        return [plain(f"warm {duration(left)}", ACCENT)]


def brief(tokens: int) -> str:
    if tokens >= 999_500:
        return f"{tokens / 1e6:.3g}M"
    return f"{tokens / 1e3:.0f}k" if tokens >= 10_000 else f"{tokens / 1e3:.1f}k"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{ceil(seconds)}s"
    return f"{seconds / 60:.0f}m" if seconds < 7_200 else f"{seconds / 3_600:.0f}h"
