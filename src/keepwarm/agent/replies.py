"""Taking in a finished reply, and judging what it leaves to do."""

from msgspec import Struct

from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import Emit, Notice, Replied
from keepwarm.agent.turn import Turn, TurnFailed
from keepwarm.agent.window import ContextWindow
from keepwarm.dialects.base import Completion
from keepwarm.prompt.entries import Call

_MOST_CONTINUATIONS = 5  # of one reply
_CONTINUE = "Your reply was cut off by the output limit. Go on from exactly where it stopped."


class RunCalls(Struct, frozen=True):
    calls: tuple[Call, ...]


class AskAgain(Struct, frozen=True):
    note: str  # for the model


class Answered(Struct, frozen=True):
    """The model has said all that it means to."""


Next = RunCalls | AskAgain | Answered


class Replies:
    def __init__(self, client: ModelClient, window: ContextWindow, emit: Emit) -> None:
        self._client = client
        self._window = window
        self._emit = emit

    async def take(self, completion: Completion, turn: Turn) -> Next:
        reply = self._client.session.history.reply(completion.parts, self._client.endpoint.profile.replay)
        text = reply.text if reply else ""
        turn.text = turn.text + text if turn.continuations else text
        self._emit(Replied(text))
        if reply and reply.calls:
            turn.continuations = 0
            return RunCalls(reply.calls)
        if completion.stop in ("length", "window"):
            return await self._continued(completion, turn)
        turn.continuations = 0
        return self._answered(completion, turn)

    async def _continued(self, completion: Completion, turn: Turn) -> AskAgain:
        if turn.continuations == _MOST_CONTINUATIONS:
            message = "The reply keeps reaching the output limit. Raise max_output, or ask for less."
            raise TurnFailed("max_tokens", message)
        if completion.stop == "window":
            await self._window.make_room(None, turn.continuations)
        turn.continuations += 1
        return AskAgain(_CONTINUE)

    def _answered(self, completion: Completion, turn: Turn) -> Answered:
        if completion.stop == "refusal" and not turn.text:
            raise TurnFailed("refusal", "The provider declined to answer. Put the request another way.")
        if completion.stop == "refusal":
            turn.stop_reason = "refusal"
            self._emit(Notice("The provider stopped this reply as a refusal."))
        elif not turn.text:
            self._emit(Notice("The model's reply was empty."))
        return Answered()
