"""Taking in a finished reply, and judging what it leaves to do."""

from msgspec import Struct

from keepwarm.agent.client import ModelClient
from keepwarm.agent.events import Emit, Notice, Replied, Retrying
from keepwarm.agent.turn import Turn, TurnFailed
from keepwarm.agent.window import ContextWindow
from keepwarm.dialects import tags
from keepwarm.dialects.base import Completion
from keepwarm.errors import KeepwarmError
from keepwarm.prompt import retract
from keepwarm.prompt.entries import Call

_MOST_CONTINUATIONS = 5  # of one reply
_MOST_PAUSES = 10  # likewise
_MOST_EMPTY = 2  # replies in a row that are asked for again
_LONGEST_QUOTE = 200  # characters
_CONTINUE = "Your reply was cut off by the output limit. Go on from exactly where it stopped."
_WAS_EMPTY = "Your reply was empty. Go on with the task or, if it is done, give your answer."
_LOST_CALL = "The reply announced a tool call, but held none."
_PARSER_HINT = "Turn on the server's tool call parser for this model, or choose a model that it can parse."


class RunCalls(Struct, frozen=True):
    calls: tuple[Call, ...]


class AskAgain(Struct, frozen=True):
    note: str = ""  # for the model


class Paused(Struct, frozen=True):
    """The provider goes on with its reply if that comes back with nothing after it."""


class Answered(Struct, frozen=True):
    """The model has said all that it means to."""


Next = RunCalls | AskAgain | Paused | Answered


class Replies:
    def __init__(self, client: ModelClient, window: ContextWindow, emit: Emit, *, may_raise_limit: bool) -> None:
        """An output limit that the user has set is never raised."""
        self._client = client
        self._history = client.session.history
        self._window = window
        self._emit = emit
        self._may_raise_limit = may_raise_limit

    async def take(self, completion: Completion, turn: Turn) -> Next:
        self._check(completion, turn)
        if completion.lost_call and completion.text:
            if not turn.empty_replies:
                turn.empty_replies += 1
                self._emit(Retrying(1, 0, _LOST_CALL))
                return AskAgain()
            # Some servers end every reply so. To fail here would make them useless.
            self._emit(Notice(f"{_LOST_CALL} Its text is taken as the answer, so the work may be unfinished."))
        profile = self._client.endpoint.profile
        parts = retract.signed(completion.parts, profile.foreign_call)
        paused = completion.stop == "paused"
        has_calls = any(isinstance(part, Call) for part in parts)
        reply = None
        if completion.text or has_calls or paused:
            reply = self._history.reply(parts, profile.replay, paused=paused and not has_calls)
        if reply is None:
            return await self._nothing_said(completion, turn)

        text = self._history.clean(completion.shown) if completion.text else ""
        turn.text = turn.text + text if turn.continuations else text
        turn.empty_replies = 0
        self._emit(Replied(text))
        self._show_sources(completion)
        if reply.calls:
            turn.continuations = 0
            return RunCalls(reply.calls)
        if paused:
            return self._paused(turn)
        if completion.stop in ("length", "window"):
            await self._allow_continuation(completion, turn)
            return AskAgain(_CONTINUE)
        turn.continuations = 0
        return Answered()

    def _check(self, completion: Completion, turn: Turn) -> None:
        """Fail the turn on a reply of which nothing may run or enter the history."""
        if completion.stop == "refusal":
            turn.text = ""
            said = self._history.clean(" ".join(completion.text.split()))[:_LONGEST_QUOTE]
            after = f' after "{said}"' if said else ""
            message = f"The provider stopped the reply as a refusal{after}, so nothing of it was run or kept."
            raise TurnFailed("refusal", f"{message} Put the request another way.")
        if self._is_unparsed_call(completion):
            turn.text = ""
            hint = self._client.endpoint.profile.parser_hint or _PARSER_HINT
            cause = "The model wrote a tool call as text: the server's tool call parser is missing or did not read it"
            raise KeepwarmError(f"{cause}. Nothing was run. {hint}")

    def _is_unparsed_call(self, completion: Completion) -> bool:
        declared = [tool.name for tool in self._history.head.tools]
        if not declared or any(isinstance(part, Call) for part in completion.parts):
            return False
        return completion.stop == "unparsed" or tags.bare_call(completion.text) in declared

    async def _nothing_said(self, completion: Completion, turn: Turn) -> AskAgain:
        """The reply had at most reasoning, which cannot be sent back alone."""
        if completion.stop == "length":
            self._raise_limit(turn)
            return AskAgain()
        if completion.stop == "window":
            await self._allow_continuation(completion, turn)
            return AskAgain()
        if not turn.continuations:
            turn.text = ""  # what it said before its calls is no answer
        if turn.empty_replies == _MOST_EMPTY:
            raise KeepwarmError(
                f"The model's reply was empty {_MOST_EMPTY + 1} times in a row. Send a message to go on, "
                "or choose another model."
            )
        turn.empty_replies += 1
        self._emit(Retrying(turn.empty_replies, 0, "The model's reply was empty."))
        return AskAgain(_WAS_EMPTY if turn.empty_replies == _MOST_EMPTY else "")

    def _raise_limit(self, turn: Turn) -> None:
        """Asking again under the same limit would only buy the same reasoning again."""
        client = self._client
        limit = turn.max_output or client.max_output
        raised = min(2 * limit, client.window - client.in_use)
        spent = f"The model spent its whole output limit of {limit:,} tokens on reasoning."
        if turn.max_output or raised <= limit or not self._may_raise_limit:
            raise TurnFailed("max_tokens", f"{spent} Raise max_output, or lower the effort.")
        turn.max_output = raised
        self._emit(Retrying(1, 0, f"{spent} For this turn the limit is now {raised:,}."))

    def _paused(self, turn: Turn) -> Paused:
        if turn.continuations >= _MOST_PAUSES:
            raise KeepwarmError(f"The provider paused one reply {_MOST_PAUSES} times to search. Ask for less.")
        turn.continuations += 1
        if turn.text and not turn.text.endswith("\n"):
            turn.text += "\n\n"
        return Paused()

    async def _allow_continuation(self, completion: Completion, turn: Turn) -> None:
        if turn.continuations >= _MOST_CONTINUATIONS:
            message = "The reply keeps reaching the output limit. Raise max_output, or ask for less."
            raise TurnFailed("max_tokens", message)
        if completion.stop == "window" and not await self._window.make_room(None, turn.continuations):
            message = "The reply reached the end of the window, and nothing more can go: the model needs a larger one."
            raise TurnFailed("max_tokens", message)
        turn.continuations += 1

    def _show_sources(self, completion: Completion) -> None:
        """Nobody approves a search, so this is where the user learns what went out."""
        lines = [f"Web search: {query}" for query in completion.queries]
        if completion.searches and not lines:
            lines.append("Searched the web.")
        lines += [f"A web search failed: {error}." for error in completion.search_errors]
        for source in completion.sources:
            lines.append(f"Source: {source.title} ({source.url})" if source.title else f"Source: {source.url}")
        if lines:
            told = "\n".join(" ".join(line.split()) for line in lines)
            self._emit(Notice(self._history.clean(told)))
