"""Running the real agent with nothing outside the process: a clock that is set, and a server that is called."""

import json
from collections.abc import Callable
from urllib.parse import urlsplit

from msgspec import Struct

from keepwarm.bench.loopback import Incoming
from keepwarm.bench.server import Server
from keepwarm.config.load import Layer
from keepwarm.dialects import DIALECTS
from keepwarm.dialects.base import Completion
from keepwarm.providers import failures
from keepwarm.providers.endpoint import Endpoint
from keepwarm.providers.transport import Post

# Nothing is ever sent to this address: it only lets an endpoint be resolved without the user's own.
NOWHERE: Layer = {"base_url": "http://simulated.invalid/v1", "api_key": "simulated", "network.stream": False}
_OWN_SIMULATOR = ("anthropic", "deepseek", "qwen", "gemini", "kimi", "glm", "vllm", "sglang", "llamacpp")


class Clock(Struct):
    now: float

    def __call__(self) -> float:
        return self.now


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


def simulator_for(endpoint: Endpoint) -> str:
    """The name of the simulator that is closest to this endpoint's cache."""
    provider = endpoint.setup.provider
    if provider == "openai":
        return "openai-automatic" if endpoint.setup.markers == "none" else "openai"
    return provider if provider in _OWN_SIMULATOR else "natural"
