"""Simulators of providers' prompt caches. A simulator's public fields are its assumptions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec import Struct, ValidationError, convert, field
from msgspec.structs import FieldInfo, fields

from keepwarm.bench.caches.automatic import Gemini, Glm, Kimi, OpenAIAutomatic, Prefix, QwenImplicit
from keepwarm.bench.caches.base import ReceivedPrompt, Simulator, TokenCounts
from keepwarm.bench.caches.deepseek import DeepSeek
from keepwarm.bench.caches.engines import LlamaCpp, Ollama, SGLang, Vllm
from keepwarm.bench.caches.marked import Anthropic, OpenAI, Qwen
from keepwarm.bench.caches.router import OpenRouter
from keepwarm.errors import ConfigError
from keepwarm.wire.blocks import Block


class Natural(Struct):
    """Anthropic's rules for Messages and wherever there is a `cache_control`; else the longest common prefix."""

    _marked: Anthropic = field(default_factory=Anthropic)
    _automatic: Prefix = field(default_factory=Prefix)

    def read(self, prompt: ReceivedPrompt) -> TokenCounts:
        return self._choose(prompt).read(prompt)

    def store(self, prompt: ReceivedPrompt, reply: Sequence[Block]) -> None:
        self._choose(prompt).store(prompt, reply)

    def _choose(self, prompt: ReceivedPrompt) -> Simulator:
        marked = prompt.dialect == "messages" or any(block.marker == "cache_control" for block in prompt.blocks)
        return self._marked if marked else self._automatic


SIMULATORS: dict[str, type[Any]] = {
    "natural": Natural,
    "prefix": Prefix,
    "anthropic": Anthropic,
    "openai": OpenAI,
    "openai-automatic": OpenAIAutomatic,
    "deepseek": DeepSeek,
    "qwen": Qwen,
    "qwen-implicit": QwenImplicit,
    "glm": Glm,
    "gemini": Gemini,
    "kimi": Kimi,
    "openrouter": OpenRouter,
    "vllm": Vllm,
    "sglang": SGLang,
    "llamacpp": LlamaCpp,
    "ollama": Ollama,
}


def simulator(name: str, /, **assumed: object) -> Simulator:
    """An empty cache. `openrouter:NAME` routes to NAME, and takes its assumptions too. Values may be text."""
    known = assumptions(name)
    if unknown := sorted(assumed.keys() - known.keys()):
        raise ConfigError(
            f"The {name} simulator has no assumption {unknown[0]!r}. It has: {', '.join(known) or 'none'}."
        )
    values = {key: _convert(value, known[key]) for key, value in assumed.items()}
    kind, upstream = _parse(name)
    if upstream:
        passed_on = {key: values.pop(key) for key in assumptions(upstream) if key in values}
        values["_upstream"] = partial(simulator, upstream, **passed_on)
    cache: Simulator = kind(**values)
    return cache


def assumptions(name: str) -> dict[str, FieldInfo]:
    """What can be set on a simulator, with types and defaults."""
    kind, upstream = _parse(name)
    own = {info.name: info for info in fields(kind) if not info.name.startswith("_")}
    return own | assumptions(upstream) if upstream else own


def _parse(name: str) -> tuple[type[Any], str]:
    """The simulator's class and, for a router, the name of the simulator behind it."""
    first, _, upstream = name.partition(":")
    kind = SIMULATORS.get(first)
    if kind is None or (upstream and kind is not OpenRouter):
        raise ConfigError(f"There is no cache simulator {name!r}. Choose from: {', '.join(SIMULATORS)}.")
    if kind is OpenRouter:
        return kind, upstream or "natural"
    return kind, ""


def _convert(value: object, info: FieldInfo) -> object:
    try:
        converted = convert(value, info.type, strict=False)
        if not converted >= 0:  # NaN fails this too
            raise ValidationError("Expected 0 or more")
    except ValidationError as error:
        raise ConfigError(f"{info.name} cannot be {value!r}. {error}; the default is {info.default}.") from None
    return converted
