"""Running the real agent with nothing outside the process: a clock that is set, and a server that is called."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from keepwarm.agent import system
from keepwarm.agent.options import Options
from keepwarm.bench.loopback import Incoming
from keepwarm.bench.server import Server
from keepwarm.config.load import Layer
from keepwarm.config.settings import ContextSettings, Settings
from keepwarm.dialects import DIALECTS
from keepwarm.dialects.base import Completion
from keepwarm.errors import ConfigError
from keepwarm.prompt.cost import Price
from keepwarm.providers import failures
from keepwarm.providers.endpoint import Endpoint, resolve
from keepwarm.providers.prices import price_of
from keepwarm.providers.transport import Post
from keepwarm.workspace.repomap import repo_map

# Nothing is ever sent to this address: it only lets an endpoint be resolved without the user's own.
NOWHERE: Layer = {"base_url": "http://simulated.invalid/v1", "api_key": "simulated", "network.stream": False}
DATE_LINE = "Today's date: 2026-01-05"
_MORNING = (2026, 1, 5, 8, 0, 0, 0, 0, -1)  # local time, so that midnight is as far off in every zone
_OWN_SIMULATOR = ("anthropic", "deepseek", "qwen", "gemini", "kimi", "glm", "vllm", "sglang", "llamacpp")


class Clock(Struct):
    now: float

    def __call__(self) -> float:
        return self.now

    @classmethod
    def fixed_morning(cls) -> "Clock":
        return cls(time.mktime(_MORNING))


class Target(Struct, frozen=True):
    """The model that a simulation stands in for, as its built-in profile describes it."""

    provider: str
    model: str
    dialect: str
    window: int
    cache: str  # the name of its simulator
    price: Price

    @classmethod
    def of(cls, provider: str, model: str = "", cache: str | None = None) -> "Target":
        endpoint = resolve(Settings(provider, model, NOWHERE["api_key"], NOWHERE["base_url"]), {})
        setup = endpoint.setup
        price = price_of(endpoint.profile, setup.model)
        if price is None:
            raise ConfigError(
                f"No price is known for {setup.model}, so costs cannot be compared. Name a hosted model; "
                "--cache still chooses any simulator."
            )
        return cls(
            provider, setup.model, setup.dialect, endpoint.profile.window, cache or simulator_for(endpoint), price
        )

    @property
    def settings(self) -> Layer:
        """For an agent with `reproducible` options, which bring their own map."""
        return NOWHERE | {"provider": self.provider, "model": self.model, "context.map_tokens": 0}


class Direct:
    """A transport that hands each request to a server in this process, after `rewrite` has had it."""

    def __init__(self, server: Server, rewrite: Callable[[bytes], bytes] = lambda body: body) -> None:
        self._server, self._rewrite = server, rewrite

    async def send(self, post: Post) -> Completion:
        endpoint = post.endpoint
        path, headers = urlsplit(endpoint.url).path, endpoint.headers | post.headers
        response = self._server.respond(Incoming("POST", path, headers, self._rewrite(post.body), 0))
        text = "".join([response.body] if isinstance(response.body, str) else response.body)
        if response.status != 200:
            raise failures.from_response(endpoint.setup.provider, response.status, response.headers, text)
        decoder = DIALECTS[endpoint.setup.dialect].decoder(post.on_delta)
        decoder.whole(json.loads(text))
        return decoder.completion()

    async def close(self) -> None:
        pass


def reproducible(root: Path, scratch: Path, transport: Direct, clock: Clock) -> Options:
    """Options under which nothing of the machine, the folder or the day reaches a request."""
    drawn = repo_map(
        root, scratch / "map", ContextSettings().map_tokens, seconds=600
    )  # a busy machine must not cut it short
    return Options(
        yes=True,
        static=system.STATIC.replace(sys.platform, "linux"),
        session_text=f"Project root: /project\n\n{DATE_LINE}\n\nProject map, which may be out of date:\n{drawn}",
        transport=transport,
        clock=clock,
    )


def simulator_for(endpoint: Endpoint) -> str:
    """The name of the simulator that is closest to this endpoint's cache."""
    provider = endpoint.setup.provider
    if provider == "openai":
        return "openai-automatic" if endpoint.setup.markers == "none" else "openai"
    return provider if provider in _OWN_SIMULATOR else "natural"
