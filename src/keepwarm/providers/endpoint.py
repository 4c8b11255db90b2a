"""Settings and a profile, resolved into the one model that a session talks to."""

from collections.abc import Mapping
from string import Template
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError
from keepwarm.prompt.cost import DEFAULT_RATIOS, Price
from keepwarm.prompt.entries import Json
from keepwarm.prompt.gate import merged
from keepwarm.prompt.head import Setup
from keepwarm.providers.prices import price_of
from keepwarm.providers.profile import Profile, built_in, profile
from keepwarm.providers.route import Account, Route, route_for
from keepwarm.providers.route import NoProvider as NoProvider
from keepwarm.version import __version__

_ROUTER_HEADERS = {"X-Session-ID": "$session", "X-SMG-Routing-Key": "$session"}
_OURS = ("model", "messages", "input", "system", "instructions", "tools", "stream")


class Endpoint(Struct, frozen=True):
    profile: Profile  # with the settings applied
    setup: Setup
    route: Route
    headers: dict[str, str]  # those that every request starts with, before the route prepares it

    def __repr__(self) -> str:
        return f"Endpoint({self.setup.provider}/{self.setup.model})"  # the headers hold the key

    @property
    def url(self) -> str:
        return self.route.url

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
    route = route_for(Account(provider, model, found, settings, env))
    return Endpoint(found, setup, route, _headers(route, found, settings, values))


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
        content_timeout=settings.network.idle_timeout or found.content_timeout,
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


def _headers(route: Route, found: Profile, settings: Settings, values: Mapping[str, str]) -> dict[str, str]:
    headers = {"User-Agent": f"keepwarm/{__version__}", "Content-Type": "application/json"} | route.headers
    if found.self_hosted:
        headers |= filled(_ROUTER_HEADERS, values)
    headers |= filled(found.headers | settings.headers, values)
    for name, value in headers.items():
        plain_name = name.isascii() and name.replace("-", "").replace("_", "").isalnum()
        if not (plain_name and value.isascii() and value.isprintable()):
            raise ConfigError(
                f"The {name!r} header has a character that HTTP cannot carry. Check it, and the key, for a stray one."
            )
    return {name.lower(): value.strip() for name, value in headers.items()}


def _effort(found: Profile, effort: str, model: str) -> Json:
    if effort and found.efforts and effort not in found.efforts:
        raise ConfigError(f"{model} has no effort {effort!r}. Use one of: {', '.join(found.efforts)}.")
    return found.efforts.get(effort, found.effort_body) if effort else {}
