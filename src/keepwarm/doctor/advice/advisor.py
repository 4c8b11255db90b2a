"""Ranking what would have saved the most."""

from functools import cached_property

from keepwarm.doctor.advice.advice import Advice
from keepwarm.doctor.advice.agents import settings_of
from keepwarm.doctor.advice.habits import HabitCosts
from keepwarm.doctor.advice.lifetimes import LifetimeCosts
from keepwarm.doctor.advice.replay import PolicyCosts
from keepwarm.doctor.advice.results import ResultCosts
from keepwarm.doctor.findings import Row

LEAST_SHARE = 0.02  # of the bill; advice worth less is left out
_MOST_OPEN = 256  # conversations of one log that may still go on


class _AgentCosts:
    def __init__(self, agent: str) -> None:
        self.habits = HabitCosts(agent)
        self.results = ResultCosts(agent)
        self.lifetime = LifetimeCosts(agent, subagents=False)
        self.subagents_lifetime = LifetimeCosts(agent, subagents=True)
        self.subagents_apart = bool(settings_of(agent).subagents_long)


class Advisor:
    """Takes each request as it comes. Ask for its findings only after the last."""

    def __init__(self) -> None:
        self._bill = 0.0
        self._agents: dict[str, _AgentCosts] = {}
        self._policy = PolicyCosts()
        self._open: dict[int | None, list[Row]] = {}  # the requests of each conversation, by the last of them

    def add(self, row: Row) -> None:
        self._bill += row.cost or 0
        if row.price is None or row.parts is None:
            return
        if row.agent not in self._agents:
            self._agents[row.agent] = _AgentCosts(row.agent)
        costs = self._agents[row.agent]
        costs.habits.add(row, row.price)
        if costs.subagents_apart and row.source == "subagent":
            costs.subagents_lifetime.add(row, row.price)
        else:
            costs.lifetime.add(row, row.price)
        if row.agent == "Keepwarm":  # its sessions have been through its policy already
            return
        conversation = self._open.pop(row.extends, [])
        conversation.append(row)
        self._open[row.request] = conversation
        if len(self._open) > _MOST_OPEN:
            self._close(self._open.pop(next(iter(self._open))))

    def end_session(self) -> None:
        branches_first = sorted(self._open.values(), key=lambda rows: -rows[0].request)
        for conversation in branches_first:
            self._close(conversation)
        self._open = {}
        for costs in self._agents.values():
            costs.results.end_session()

    def _close(self, conversation: list[Row]) -> None:
        costs = self._agents[conversation[0].agent]
        costs.habits.add_unused_tools(conversation)
        costs.results.add(conversation)
        self._policy.add(conversation)

    @cached_property
    def savings(self) -> list[Advice]:
        """Every change in the user's own agents that is predicted to save anything, the largest saving first."""
        self.end_session()
        found: list[Advice] = []
        for costs in self._agents.values():
            for source in (costs.lifetime, costs.subagents_lifetime, costs.habits, costs.results):
                found += source.advice()
        return _ranked([advice for advice in found if advice.saving_usd > 0])

    @cached_property
    def advice(self) -> list[Advice]:
        """Those that are worth a mention, and what Keepwarm's policy would have cost, whatever that is."""
        worthwhile = [advice for advice in self.savings if advice.saving_usd >= LEAST_SHARE * self._bill]
        return _ranked([*worthwhile, *self._policy.advice(self._bill)])

    def other_lifetimes(self) -> dict[str, float]:
        """The predicted bill under each lifetime that was not used throughout."""
        bills: dict[str, float] = {}
        for costs in self._agents.values():
            for lifetime in (costs.lifetime, costs.subagents_lifetime):
                for name, change in lifetime.change.items():
                    bills[name] = bills.get(name, self._bill) + change
        return bills

    def expiry_remedy(self, agent: str) -> str:
        """Only what is predicted to cost less than the misses did."""
        costs = self._agents.get(agent)
        if costs is None:
            return "None can be weighed without the model's prices."
        for advice in self.savings:
            is_long = advice.kind == "lifetime" and advice.setting == settings_of(agent).long
            if advice.agent == agent and (is_long or advice.kind == "pauses"):
                return f"{advice.title}. {advice.setting}"
        return "None is predicted to cost less than these misses did."


def _ranked(advice: list[Advice]) -> list[Advice]:
    return sorted(advice, key=lambda each: -each.saving_usd)
