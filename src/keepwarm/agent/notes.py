"""Telling the model what has changed, at the end of the conversation."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from keepwarm.agent import facts
from keepwarm.prompt.entries import Note
from keepwarm.prompt.history import Rewrite
from keepwarm.providers.endpoint import filled

if TYPE_CHECKING:
    from keepwarm.agent.agent import Agent


class Notes:
    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._waiting: list[str] = []
        agent.runner.entered |= facts.entered(agent.config.root, agent.history)

    def tell(self, text: str | None) -> None:
        """Say something once, before the next request."""
        if text and text.strip() and text not in self._waiting:
            self._waiting.append(text)

    def forget(self) -> None:
        """Drop what was waiting to be said: a rewind has made it untrue."""
        self._waiting.clear()

    def update(self) -> None:
        agent, history = self._agent, self._agent.history
        agent.place.limit, agent.place.vision = agent.upkeep.result_limit, agent.link.endpoint.profile.vision
        for fact in self._facts():
            told = history.told(fact.topic)
            if told != fact.value and told != history.clean(fact.value):
                history.note(fact)
        self.tell("\n".join(agent.place.jobs.ended()))
        while self._waiting:
            history.note(self._waiting[0])
            del self._waiting[0]

    def restate(self) -> None:
        """Say again what a rewrite has just removed."""
        if isinstance(self._agent.history.branch[-1], Rewrite):
            self.update()

    def _facts(self) -> Iterator[Note]:
        agent, history, place = self._agent, self._agent.history, self._agent.place
        yield from facts.present(agent.config, agent.settings, history, place.cwd, place.policy, agent.options.clock())
        yield from facts.nested(place.root, agent.runner.entered | {place.cwd}, history, place.policy)
        yield from facts.lasting(history)
        for extension in agent.extensions:
            yield from extension.facts()
        effort, item = agent.settings.effort, agent.link.endpoint.profile.effort_item
        if item and effort:
            differs = effort != history.setup.effort
            yield Note(f"Reasoning effort: {effort}", "effort", effort * differs, filled(item, {"effort": effort}))
