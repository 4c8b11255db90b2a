"""What a provider should read from its cache, worked out before each request is sent."""

from collections.abc import Callable

from keepwarm.bench.predict.base import Predictor, Unpredictable
from keepwarm.bench.predict.counted import Counted, WholeUnits
from keepwarm.bench.predict.estimated import Estimated
from keepwarm.bench.predict.renderers import DeepSeekEncoder, EngineTemplate
from keepwarm.errors import ConfigError
from keepwarm.providers.endpoint import Endpoint

METHODS = ("auto", "deepseek", "engine", "estimate")


async def predictor(endpoint: Endpoint, method: str, tell: Callable[[str], None]) -> Predictor:
    """`auto` takes the most exact method that works here, and tells why if it has to estimate after all."""
    if method != "auto":
        return await _named(endpoint, method)
    try:
        return await _named(endpoint, _most_exact(endpoint))
    except ConfigError as error:
        tell(f"The prediction is an estimate. {error}")
        return Estimated(endpoint)


def _most_exact(endpoint: Endpoint) -> str:
    if endpoint.setup.provider == "deepseek":
        return "deepseek"
    return "engine" if endpoint.profile.self_hosted else "estimate"


async def _named(endpoint: Endpoint, method: str) -> Predictor:
    if method == "estimate":
        return Estimated(endpoint)
    if endpoint.setup.dialect != "chat":
        raise ConfigError(f"The {method} predictor reads only Chat Completions. Use --predictor estimate.")
    if method == "deepseek":
        return WholeUnits(DeepSeekEncoder(endpoint.setup.model))
    engine = EngineTemplate(endpoint)
    try:
        await engine.render({"model": endpoint.setup.model, "messages": [{"role": "user", "content": "Hello"}]})
    except Unpredictable as error:
        await engine.close()
        raise ConfigError(f"{error} The engine predictor needs llama.cpp's own address.") from None
    return Counted(engine)
