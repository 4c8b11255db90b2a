"""Prediction without a tokenizer: the provider's cache simulator, over estimated tokens."""

from keepwarm.bench.caches import simulator
from keepwarm.bench.caches.base import ReceivedPrompt
from keepwarm.bench.offline import simulator_for
from keepwarm.bench.predict.base import Prediction
from keepwarm.dialects.base import Completion
from keepwarm.dialects.chat import ChatDialect
from keepwarm.prompt.entries import Reply
from keepwarm.providers.endpoint import Endpoint
from keepwarm.wire.blocks import Json, blocks


class Estimated:
    """Its clock stands still. An entry that has expired is then a miss to explain, as with the other predictors."""

    def __init__(self, endpoint: Endpoint) -> None:
        name, setup = simulator_for(endpoint), endpoint.setup
        self.method = f"estimated tokens and the {name} simulator"
        self._setup, self._cache = setup, simulator(name)
        self._pending = ReceivedPrompt(setup.dialect, {}, ())

    async def predict(self, body: Json) -> Prediction:
        self._pending = ReceivedPrompt(self._setup.dialect, body, blocks(body, self._setup.dialect))
        usage = self._cache.read(self._pending)
        return Prediction(usage.prompt, usage.read)

    def answered(self, completion: Completion) -> None:
        # The caches that keep a reply too are all behind Chat Completions.
        reply = ChatDialect().replied(Reply(completion.parts), self._setup) if self._setup.dialect == "chat" else []
        self._cache.store(self._pending, blocks({"messages": reply}, "chat"))

    async def close(self) -> None:
        pass
