"""The session's limit on cost. It is checked before each request, so the last one may go past it."""

from keepwarm.agent.bill import Bill, dollars
from keepwarm.agent.turn import TurnFailed
from keepwarm.errors import ConfigError
from keepwarm.providers import prices
from keepwarm.providers.endpoint import Endpoint
from keepwarm.store.session import StoredSession


class Budget:
    """A subagent shares its parent's, as its requests are in the parent's session."""

    def __init__(self, limit: float | None, session: StoredSession) -> None:
        self._limit = limit
        self._session = session

    @property
    def left(self) -> float | None:
        """Dollars. None without a limit, or where what has been spent is unknown."""
        if self._limit is None:
            return None
        spent = Bill.of(self._session.exchanges).cost
        return None if spent is None else max(self._limit - spent, 0)

    def require_price(self, endpoint: Endpoint) -> None:
        """Raises ConfigError if there is a limit, and this model's requests could not be counted against it."""
        setup = endpoint.setup
        if self._limit is not None and prices.price_of(endpoint.profile, setup.model) is None:
            raise ConfigError(
                f"A limit on cost needs a price, and none is known for {setup.provider}/{setup.model}. "
                f"Give one under [providers.{setup.provider}] (docs/providers.md), or leave --max-cost out."
            )

    def allow_request(self, endpoint: Endpoint) -> None:
        """Raises unless one more request may be sent."""
        if self._limit is None:
            return
        self.require_price(endpoint)
        left = self.left
        if left is None:
            raise TurnFailed(
                "budget",
                "Stopped: the cost of an earlier request is unknown, so the limit on cost cannot be kept. "
                "Continue the session without --max-cost.",
            )
        if left <= 0:
            spent = dollars(Bill.of(self._session.exchanges).cost)
            raise TurnFailed(
                "budget",
                f"Stopped: the session has cost {spent}, and its limit is {dollars(self._limit)}. "
                "Nothing is lost: start it again with --continue and a higher --max-cost.",
            )
