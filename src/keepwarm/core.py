"""The prompt core, for a loop of your own. It does no I/O: you send the bytes, and hand back the answer."""

from collections.abc import Iterable
from typing import Any

from keepwarm.dialects import DIALECTS
from keepwarm.dialects.base import StreamError
from keepwarm.errors import KeepwarmError
from keepwarm.prompt import gate
from keepwarm.prompt.cost import Price
from keepwarm.prompt.entries import Call, Json, Reply, Result
from keepwarm.prompt.head import Head, Replay, Setup, ToolSpec
from keepwarm.prompt.history import History, PrefixError, Rewrite
from keepwarm.prompt.markers import place as markers
from keepwarm.prompt.usage import Usage

__all__ = [
    "Gate",
    "Head",
    "History",
    "PrefixError",
    "Price",
    "Result",
    "Rewrite",
    "Setup",
    "ToolSpec",
    "Usage",
    "markers",
]


class Gate:
    """Builds the requests of one conversation. Each extends the one before, or follows a declared break."""

    def __init__(self, *, replay: Replay = "tool", long: bool = False) -> None:
        """`replay` is which replies keep their reasoning. `long` asks for the one-hour lifetime in the markers."""
        self._gate = gate.Gate({**DIALECTS})
        self._replay = replay
        self._long = long

    def request(self, history: History, **fields: Any) -> bytes:
        """The body to send, with its markers. Raises PrefixError if it would break the prefix undeclared.

        `fields` are those outside the cache's key, such as `max_tokens` and `stream`. The others belong in Setup.
        """
        return self._gate.request(history, fields, long=self._long).body

    def receive(self, history: History, answer: Json | Iterable[Json]) -> tuple[Reply, Usage]:
        """Append the model's reply, given the parsed body of the answer or the parsed events of a whole stream."""
        decoder = DIALECTS[history.setup.dialect].decoder(lambda kind, text: None)
        try:
            if isinstance(answer, dict):
                decoder.whole(answer)
            else:
                for event in answer:
                    decoder.event(event)
            completion = decoder.completion()
        except StreamError as error:
            raise KeepwarmError(f"The provider sent an error, and nothing was appended: {error.payload}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise KeepwarmError(f"The answer is not in the {history.setup.dialect} dialect: {error!r}") from error
        if not decoder.ended:
            raise KeepwarmError("The stream ended before its final event. Send the request again.")
        self._gate.answered()
        parts = completion.parts
        if completion.stop == "refusal":
            parts = tuple(part for part in parts if not isinstance(part, Call))  # they must not be run
        return history.reply(parts, self._replay) or Reply(()), completion.usage
