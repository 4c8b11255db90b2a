"""The agent's face for benchmarks that play a recorded conversation.

The caller appends the recorded entries itself, and no tool runs. The requests, folds, compactions and lifetimes
between those entries are the agent's own.
"""

from collections.abc import Sequence

from keepwarm.agent.parts import AgentParts, Blueprint
from keepwarm.config.load import Layer
from keepwarm.prompt.history import History
from keepwarm.providers.profile import Profile
from keepwarm.store.records import Exchange, Source


class Playback:
    def __init__(self, plan: Blueprint) -> None:
        self._parts = AgentParts(plan)

    @property
    def history(self) -> History:
        return self._parts.history

    @property
    def profile(self) -> Profile:
        return self._parts.client.endpoint.profile

    @property
    def exchanges(self) -> Sequence[Exchange]:
        return self._parts.session.exchanges

    async def step(self, turn: int, long: bool | None) -> None:
        """Make a turn's next request. `long` says which lifetime it asks for; None leaves that to the settings."""
        client = self._parts.client
        if long is not None:
            client.long = long and bool(self.profile.long_lifetime)
        elif client.last is None or client.turn_id != turn:
            self._parts.lifetime.choose()
        client.turn_id = turn
        await self._parts.window.tend()
        await client.step()

    async def side_request(self, source: Source) -> None:
        """A renewal is made only where it would be due."""
        client = self._parts.client
        renewal_due = client.lifetime is not None and 0 < (client.cache.warm_for or 0) < client.lifetime / 2
        if client.last and (renewal_due or source != "keepalive"):
            await client.fork(source, "A side request, whose words were not stored.")

    async def compact(self) -> None:
        await self._parts.window.compact()

    def choose(self, chosen: Layer) -> None:
        self._parts.reconfiguration.choose(chosen)

    def close(self) -> None:
        self._parts.session.close()
