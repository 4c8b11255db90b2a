"""Prediction in the model's own tokens."""

from keepwarm.bench.caches.base import floor
from keepwarm.bench.caches.deepseek import DeepSeek
from keepwarm.bench.predict.base import Prediction
from keepwarm.bench.predict.renderers import Rendered, Renderer
from keepwarm.dialects.base import Completion
from keepwarm.prompt.entries import Thought
from keepwarm.sequences import common_start
from keepwarm.wire.blocks import Json


class Counted:
    """An engine's rule: the prefix shared with the last prompt and its reply. The final token is always computed."""

    def __init__(self, renderer: Renderer) -> None:
        self.method, self._renderer = renderer.method, renderer
        self._pending: list[int] = []
        self._last: list[int] = []
        self._output = 0
        self._thoughts: list[str] = []

    async def predict(self, body: Json) -> Prediction:
        rendered = await self._renderer.render(body)
        self._pending = rendered.tokens
        return Prediction(len(rendered.tokens), min(self._read(rendered), len(rendered.tokens) - 1))

    def answered(self, completion: Completion) -> None:
        self._last, self._output = self._pending, completion.usage.output or 0
        self._thoughts = [part.text.strip() for part in completion.parts if isinstance(part, Thought)]

    async def close(self) -> None:
        await self._renderer.close()

    def _read(self, rendered: Rendered) -> int:
        # The reply's last token was sampled, but never run through the model.
        return common_start(self._last, rendered.tokens) + max(self._replayed(rendered) - 1, 0)

    def _replayed(self, rendered: Rendered) -> int:
        """Tokens of the last reply that follow the last prompt here. It opens with its reasoning, so that must too."""
        follows = rendered.tokens[: len(self._last)] == self._last and len(rendered.tokens) > len(self._last)
        has_reasoning = all(thought in rendered.text for thought in self._thoughts)
        return self._output if follows and has_reasoning else 0


class WholeUnits(Counted):
    """DeepSeek's rule: the longest stored unit that is wholly a prefix, floored to the block."""

    def __init__(self, renderer: Renderer) -> None:
        super().__init__(renderer)
        self._units: list[list[int]] = []

    def answered(self, completion: Completion) -> None:
        self._units += [self._pending, self._pending[: common_start(self._last, self._pending)]]
        super().answered(completion)

    def _read(self, rendered: Rendered) -> int:
        lengths = [len(unit) for unit in self._units if rendered.tokens[: len(unit)] == unit]
        if reply := self._replayed(rendered):
            lengths.append(len(self._last) + reply)
        return floor(max(lengths, default=0), DeepSeek().step)
