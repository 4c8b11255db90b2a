"""The transport of a live run: it predicts, keeps to the budget, sends and records."""

import json
import time

import msgspec

from keepwarm.bench.arguments import tell
from keepwarm.bench.live import progress
from keepwarm.bench.live.results import Measurement
from keepwarm.bench.predict.base import Prediction, Predictor, Unpredictable
from keepwarm.dialects.base import Completion
from keepwarm.errors import KeepwarmError
from keepwarm.prompt.usage import Usage
from keepwarm.providers import prices
from keepwarm.providers.endpoint import Endpoint
from keepwarm.providers.transport import Http, Post
from keepwarm.wire.blocks import Json, compact
from keepwarm.wire.tokens import estimate


class MeasuringTransport:
    def __init__(self, predictor: Predictor, budget: float) -> None:
        self.requests: list[Measurement] = []
        self.question = 0
        self.spent = 0.0  # what the provider did not count is taken to be uncached
        self.answering = True  # the last request was answered
        self._predictor = predictor
        self._budget = budget
        self._http = Http()
        self._replied: float | None = None

    async def send(self, post: Post) -> Completion:
        self.answering = False
        predicted = await self._predicted(json.loads(post.body))
        size = predicted.prompt if predicted else estimate(post.body.decode())
        uncached = _cost(post.endpoint, Usage(prompt=size, read=0, written=size, output=0)) or 0
        if self.spent + uncached > self._budget:
            raise KeepwarmError(f"The next request could pass the budget of ${self._budget:g}. Raise --budget.")
        idle = None if self._replied is None else round(time.monotonic() - self._replied, 2)

        completion = await self._http.send(post)

        self._replied = time.monotonic()
        self.answering = True
        if predicted:
            self._predictor.answered(completion)
        cost = _cost(post.endpoint, completion.usage)
        if cost is None:
            self.spent += _cost(post.endpoint, _filled_in(completion, size)) or 0
        else:
            self.spent += cost
        measurement = Measurement(
            question=self.question,
            source=post.headers["x-cache-source"],
            predicted_prompt=predicted.prompt if predicted else None,
            predicted_read=predicted.read if predicted else None,
            usage=completion.usage,
            adds_up=_adds_up(completion),
            idle=idle,
            cost_usd=cost,
        )
        self.requests.append(measurement)
        progress.row(measurement)
        return completion

    async def close(self) -> None:
        await self._http.close()
        await self._predictor.close()

    async def _predicted(self, body: Json) -> Prediction | None:
        try:
            return await self._predictor.predict(body)
        except Unpredictable as error:  # no reason to throw away a repeat that has been paid for
            tell(f"This request has no prediction. {error}")
            return None


def _cost(endpoint: Endpoint, usage: Usage) -> float | None:
    return prices.cost(endpoint.profile, endpoint.setup.model, usage, long=False, at=time.time())


def _filled_in(completion: Completion, size: int) -> Usage:
    usage = completion.usage
    output = usage.output or estimate(compact(msgspec.to_builtins(completion.parts)))
    return Usage(usage.prompt or size, usage.read or 0, usage.written, output)


def _adds_up(completion: Completion) -> bool | None:
    """Most providers count no misses. All that can be wrong then is that the hits exceed the prompt."""
    usage, missed = completion.usage, (completion.reported or {}).get("prompt_cache_miss_tokens")
    if usage.prompt is None or usage.read is None:
        return None
    if isinstance(missed, int):
        return usage.read + missed == usage.prompt
    return usage.read + (usage.written or 0) <= usage.prompt
