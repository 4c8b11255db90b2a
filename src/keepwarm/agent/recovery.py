"""Getting a reply in spite of a refused request: making room, or taking out what the provider will not take."""

from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import BreakDeclared, Emit
from keepwarm.agent.notes import Notes
from keepwarm.agent.window import ContextWindow
from keepwarm.dialects.base import Completion
from keepwarm.errors import KeepwarmError
from keepwarm.prompt import retract
from keepwarm.providers.failures import ProviderError

_MOST_RECOVERIES = 5  # of one request


class Recovery:
    def __init__(self, client: ModelClient, window: ContextWindow, notes: Notes, emit: Emit) -> None:
        self._client = client
        self._history = client.session.history
        self._window = window
        self._notes = notes
        self._emit = emit

    async def request(self) -> Completion:
        """The next reply. Raises KeepwarmError once there is nothing left to try."""
        attempt = 0
        while True:
            self._notes.restate()
            try:
                return await self._client.step()
            except ProviderError as error:
                await self._recover(error, attempt)
            attempt += 1

    async def _recover(self, error: ProviderError, attempt: int) -> None:
        """Returns if the request is worth sending again."""
        may_retry = attempt < _MOST_RECOVERIES
        if error.kind == "overflow":
            if may_retry and await self._window.make_room(error.window, attempt):
                return
            raise KeepwarmError(f"{error} Nothing more can go: the model needs a larger window.") from None
        if may_retry and error.kind == "refused" and self._retract(str(error)):
            return
        raise error

    def _retract(self, refusal: str) -> bool:
        """Take out what the provider refused. True if there is still something to answer."""
        last, bound = self._client.last, self._client.endpoint.profile.bound_reasoning
        plan = retract.plan(self._history.entries, last.known if last else 0, refusal, bound=bound)
        if plan is None:
            return False
        self._history.rewrite(plan.rewrite)
        message = f"Removed {plan.what} from the conversation. {self._history.clean(refusal)}"
        self._emit(BreakDeclared("retract", message))
        return not plan.ends_turn
