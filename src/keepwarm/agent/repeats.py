"""Noticing a model that goes round in circles."""

import re
from collections.abc import Sequence

from keepwarm.errors import KeepwarmError
from keepwarm.prompt.entries import Call, Result

_WARN_AT, _STOP_AT = 4, 12


class Repeats:
    """Counts the steps in a row in which every call, with its result, has been seen before in the turn."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self._idle = 0

    def check(self, calls: Sequence[Call], results: Sequence[Result]) -> str | None:
        """A note for the model, if it is time for one. Raises if it is time to stop."""
        texts = (re.sub(r"recall\(\d+", "", result.text) for result in results)  # each cut has a reference of its own
        step = {hash((call.name, call.arguments, text)) for call, text in zip(calls, texts, strict=True)}
        self._idle = self._idle + 1 if step <= self._seen else 0
        self._seen |= step
        if self._idle >= _STOP_AT:
            raise KeepwarmError(
                f"Stopped: the model repeated the same calls with the same results {self._idle} times. "
                "Continue the session with a hint."
            )
        if self._idle == _WARN_AT:
            return (
                "You are repeating the same calls and getting the same results. Try another way, or stop and say why."
            )
        return None
