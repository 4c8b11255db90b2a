"""What every predictor does."""

from typing import Protocol

from msgspec import Struct

from keepwarm.dialects.base import Completion
from keepwarm.errors import KeepwarmError
from keepwarm.wire.blocks import Json


class Unpredictable(KeepwarmError):
    """A request could not be rendered as its model would receive it."""


class Prediction(Struct, frozen=True):
    prompt: int
    read: int


class Predictor(Protocol):
    method: str  # how it counts, in words that follow "Predicted from"

    async def predict(self, body: Json) -> Prediction:
        """Called before the request is sent."""

    def answered(self, completion: Completion) -> None:
        """The request last predicted was answered, so the cache now holds it."""

    async def close(self) -> None: ...
