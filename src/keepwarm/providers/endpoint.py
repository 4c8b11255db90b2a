"""Settings and a profile, resolved into the one model that a session talks to."""

from collections.abc import Mapping
from string import Template
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.config.settings import Settings
from keepwarm.dialects import DIALECTS
from keepwarm.errors import ConfigError
from keepwarm.prompt.cost import DEFAULT_RATIOS, Price
from keepwarm.prompt.entries import Json
from keepwarm.prompt.gate import merged
from keepwarm.prompt.head import Setup
from keepwarm.providers.prices import price_of
from keepwarm.providers.profile import Profile, built_in, profile
from keepwarm.version import __version__

_ROUTER_HEADERS = {"X-Session-ID": "$session", "X-SMG-Routing-Key": "$session"}
_OURS = ("model", "messages", "input", "system", "instructions", "tools", "stream")


class NoProvider(ConfigError):
    """Nothing says which provider to use, or its key is missing."""


class Endpoint(Struct, frozen=True):
    profile: Profile  # with the settings applied
    setup: Setup
    url: str
    headers: dict[str, str]

    def __repr__(self) -> str:
        return f"Endpoint({self.setup.provider}/{self.setup.model})"  # the headers hold the key

    @property
    def ratios(self) -> Price:
        """What to weigh decisions with."""
        price = price_of(self.profile, self.setup.model)
        return price if price and price.input else DEFAULT_RATIOS


def resolve(settings: Settings, env: Mapping[str, str], *, session: str = "", project: str = "") -> Endpoint:
    """`session` and `project` are the ids that routers and caches are given."""
    for name in settings.providers:
        profile(name, "", settings.providers)  # a mistake in any of them shows now, not when it is first used
    provider = settings.provider or _provider_with_key(env)
    found = _applied(profile(provider, settings.model, settings.providers), settings)
    model = settings.model or found.model
    if not model:
        raise ConfigError(f"{provider} has no default model. Name one with --model, or set KEEPWARM_MODEL.")
    values = {"session": session, "project": project, "effort": settings.effort, "pin": settings.pin}
    fields = found.body
    for more in (_effort(found, settings.effort, model), found.pin_body if settings.pin else {}, settings.body):
        fields = merged(fields, more)
    if taken := [name for name in _OURS if name in fields]:
        raise ConfigError(f"The body field {taken[0]!r} is Keepwarm's own to write. Remove it from your settings.")
    setup = Setup(found.dialect, model, found.markers, provider, settings.effort, filled(fields, values))
    wire = DIALECTS[found.dialect]
    headers = {"User-Agent": f"keepwarm/{__version__}", "Content-Type": "application/json"}
    headers |= wire.headers(_key(provider, found, settings, env))
    headers |= filled((_ROUTER_HEADERS if found.self_hosted else {}) | found.headers | settings.headers, values)
    for name, value in headers.items():
        if not (name.replace("-", "").replace("_", "").isalnum() and (name + value).isascii() and value.isprintable()):
            raise ConfigError(
                f"The {name!r} header has a character that HTTP cannot carry. Check it, and the key, for a stray one."
            )
    url = _base_url(provider, found, settings, env) + wire.path
    return Endpoint(found, setup, url, {name.lower(): value.strip() for name, value in headers.items()})


def filled(template: Any, values: Mapping[str, str]) -> Any:
    if isinstance(template, dict):
        return {key: filled(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [filled(item, values) for item in template]
    return Template(template).safe_substitute(values) if isinstance(template, str) else template


def key_variables(settings: Settings) -> set[str]:
    """Every variable that may hold a provider's key, whichever provider is in use."""
    tables = [*built_in().values(), *settings.providers.values()]
    named = {name for table in tables for name in table.get("key_variables", ())}
    return named | {"KEEPWARM_API_KEY", "KEEPWARM_HEADERS", "KEEPWARM_PROVIDERS", "ANTHROPIC_AUTH_TOKEN"}


def _applied(found: Profile, settings: Settings) -> Profile:
    window = settings.context.window or found.window
    return replace(
        found,
        window=window,
        max_output=settings.max_output or min(found.max_output, window // 4),
        markers=settings.cache.markers or found.markers,
        lifetime=settings.cache.lifetime or found.lifetime,
        replay=settings.reasoning.replay or found.replay,
        idle_timeout=settings.network.idle_timeout or found.idle_timeout,
    )


def _provider_with_key(env: Mapping[str, str]) -> str:
    hosted = {name: table["key_variables"] for name, table in built_in().items() if not table.get("self_hosted")}
    for name, variables in hosted.items():
        if any(env.get(variable) for variable in variables):
            return name
    usual = ", ".join(variables[0] for variables in hosted.values())
    raise NoProvider(
        f"No provider is set, and no key is in the environment. Export one of {usual}; "
        "or name a local server, as in --provider llamacpp. `keepwarm demo` needs neither."
    )


def _key(provider: str, found: Profile, settings: Settings, env: Mapping[str, str]) -> str:
    key = (settings.api_key or next(filter(None, map(env.get, found.key_variables)), "")).strip()
    if not key and found.key_variables and not found.self_hosted:
        raise NoProvider(
            f"No API key for {provider}. Export {found.key_variables[0]} or KEEPWARM_API_KEY, "
            "or choose another provider with --provider."
        )
    return key


def _base_url(provider: str, found: Profile, settings: Settings, env: Mapping[str, str]) -> str:
    url = (settings.base_url or env.get(found.url_variable) or found.base_url).strip().rstrip("/")
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError(
            f"{provider} needs an address such as http://127.0.0.1:8080/v1, but base_url is {url or 'not set'}. "
            "Set base_url in config.toml, or KEEPWARM_BASE_URL."
        )
    return url


def _effort(found: Profile, effort: str, model: str) -> Json:
    if effort and found.efforts and effort not in found.efforts:
        raise ConfigError(f"{model} has no effort {effort!r}. Use one of: {', '.join(found.efforts)}.")
    return found.efforts.get(effort, found.effort_body) if effort else {}
