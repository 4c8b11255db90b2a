"""The session's limit on cost. It is checked before each request, so the last one may go past it."""

from msgspec import Struct

from keepwarm.agent.bill import dollars
from keepwarm.agent.turn import TurnFailed
from keepwarm.errors import ConfigError
from keepwarm.providers import prices
from keepwarm.providers.profile import Profile
from keepwarm.store.records import FrontEnd
from keepwarm.store.session import StoredSession


class _Remedy(Struct, frozen=True):
    """How the user goes on."""

    with_more: str
    without_limit: str


_REMEDIES: dict[FrontEnd, _Remedy] = {
    "terminal": _Remedy("raise the limit with /budget USD, and send a message", "/budget off lifts it."),
    "headless": _Remedy(
        "start it again with --continue and a higher --max-cost", "Continue the session without --max-cost."
    ),
    "library": _Remedy("resume the session with a higher max_cost", "Resume the session without max_cost."),
    "editor": _Remedy(
        "raise the setting budget.session, and open the session again",
        "Remove the setting budget.session, and open the session again.",
    ),
}


class Budget:
    """A subagent shares its parent's, as its requests are in the parent's session."""

    def __init__(self, limit: float | None, session: StoredSession, front_end: FrontEnd) -> None:
        self.limit = limit
        self._session = session
        self._remedy = _REMEDIES[front_end]

    @property
    def left(self) -> float | None:
        """Dollars. None without a limit, or where what has been spent is unknown."""
        if self.limit is None:
            return None
        spent = self._spent()
        return None if spent is None else max(self.limit - spent, 0)

    def require_price(self, provider: str, model: str, profile: Profile) -> None:
        """Raises ConfigError if there is a limit, and this model's requests could not be counted against it."""
        if self.limit is not None and prices.price_of(profile, model) is None:
            raise ConfigError(
                f"A limit on cost needs a price, and none is known for {provider}/{model}. "
                f"Give one under [providers.{provider}] (docs/providers.md), or leave the limit out."
            )

    def allow_request(self) -> None:
        """Raises TurnFailed unless one more request may be sent."""
        if self.limit is None:
            return
        spent = self._spent()
        if spent is None:
            cause = "the cost of an earlier request is unknown, so the limit on cost cannot be kept"
            raise TurnFailed("budget", f"Stopped: {cause}. {self._remedy.without_limit}")
        if spent >= self.limit:
            cause = f"the session has cost {dollars(spent)}, and its limit is {dollars(self.limit)}"
            raise TurnFailed("budget", f"Stopped: {cause}. Nothing is lost: {self._remedy.with_more}.")

    def _spent(self) -> float | None:
        """A request whose cache reads were not reported counts as if it had none. Gemini leaves a 0 out."""
        spent = 0.0
        for exchange in self._session.exchanges:
            if exchange.inherited or exchange.interrupted:
                continue
            cost = exchange.uncached_cost if exchange.cost is None else exchange.cost
            if cost is None:
                return None
            spent += cost
        return spent
