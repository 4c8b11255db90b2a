"""Settings and a profile, resolved into the one model that a session talks to."""

from collections.abc import Mapping
from string import Template
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from keepwarm.config.credentials import store_in
from keepwarm.config.folders import Folders
from keepwarm.config.settings import Settings
from keepwarm.dialects import DIALECTS
from keepwarm.dialects.base import OWN_FIELDS
from keepwarm.errors import ConfigError
from keepwarm.prompt.cost import DEFAULT_RATIOS, Price
from keepwarm.prompt.entries import Json
from keepwarm.prompt.gate import merged
from keepwarm.prompt.head import Setup, Style
from keepwarm.providers.names import check_nickname
from keepwarm.providers.prices import price_of
from keepwarm.providers.profile import Profile, built_in, profile
from keepwarm.providers.route import Account, Route, first_set, route_for
from keepwarm.providers.route import NoProvider as NoProvider
from keepwarm.version import __version__

_OFF = ("", "0", "false", "no", "off")
_ROUTER_HEADERS = {"X-Session-ID": "$session", "X-SMG-Routing-Key": "$session"}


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

    def options(self, max_output: int, *, stream: bool, long: bool) -> Json:
        """The fields of one request that are no part of its prompt."""
        dialect = DIALECTS[self.profile.dialect]
        fields: Json = {self.profile.output_field: dialect.output_limit(self.setup, max_output)}
        if stream:
            fields |= dialect.streaming
        if long:
            fields |= self.profile.long_body
        return fields


def resolve(settings: Settings, env: Mapping[str, str], *, session: str = "", project: str = "") -> Endpoint:
    """`session` and `project` are the ids that routers and caches are given."""
    for name in settings.providers:
        profile(name, "", settings.providers)  # a mistake in any of them shows now, not when it is first used
    provider = settings.provider or default_provider(env)
    model = _model(provider, settings)
    found = profile(provider, model, settings.providers)
    found = _applied(_in_tier(provider, found, settings), settings)
    found = replace(found, region=found.region or first_set(env, *found.region_variables))
    if not model:
        raise ConfigError(f"{provider} has no default model. Name one with --model, or set KEEPWARM_MODEL.")
    values = {"session": session, "project": project, "effort": settings.effort, "pin": settings.pin}
    fields = filled(_fields(found, settings, model), values)
    setup = Setup(found.dialect, model, found.markers, provider, settings.effort, fields, _style(found, settings))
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
    named |= {table["token_variable"] for table in tables if table.get("token_variable")}
    return named | {"KEEPWARM_API_KEY", "KEEPWARM_HEADERS", "KEEPWARM_PROVIDERS", "ANTHROPIC_AUTH_TOKEN"}


def cloud_variables(settings: Settings, env: Mapping[str, str]) -> set[str]:
    """The variables with a cloud's own credentials, if requests may go to that cloud. Otherwise they are the user's."""
    providers = [settings.provider or found_provider(env), *(entry.partition(":")[0] for entry in settings.fallback)]
    tables = [built_in().get(name, {}) | settings.providers.get(name, {}) for name in providers]
    return {name for table in tables for name in table.get("cloud_variables", ())}


def _model(provider: str, settings: Settings) -> str:
    """Its full name, by which its patterns and its price are found."""
    found = profile(provider, "", settings.providers)
    name = settings.model or found.model
    if not settings.base_url:  # a proxy may have names of its own
        check_nickname(provider, found, name)
    return found.full_name(name)


def _fields(found: Profile, settings: Settings, model: str) -> Json:
    fields = merged(found.body, _effort(found, settings.effort, model))
    if settings.pin:
        fields = merged(fields, found.pin_body)
    if found.service_tier:
        fields = merged(fields, found.tiers[found.service_tier].body)
    fields = merged(fields, settings.body)
    for name in OWN_FIELDS:
        if name in fields:
            raise ConfigError(f"The body field {name!r} is Keepwarm's own to write. Remove it from your settings.")
    return fields


def _style(found: Profile, settings: Settings) -> Style:
    written_by_user = found.body | settings.body
    return Style(
        fields={name: value for name, value in found.display_body.items() if name not in written_by_user},
        tool_fields=found.tool_fields,
        search_tool=found.search.tool if found.search and settings.web.search else {},
        system_as_message=found.system_as_message,
        alternate_roles=found.alternate_roles,
    )


def _in_tier(provider: str, found: Profile, settings: Settings) -> Profile:
    """The profile with the waits of the service tier, which may also have been asked for through `body`."""
    given = settings.body.items()
    in_body = (name for name, tier in found.tiers.items() if tier.body.items() <= given)
    name = next(in_body, "") or settings.service_tier or found.service_tier
    if name in ("", "default"):
        return replace(found, service_tier="")
    if name not in found.tiers:
        known = ", ".join(["default", *found.tiers])
        raise ConfigError(f"{provider} has no service tier {name!r}. Set service_tier to one of: {known}.")
    tier = found.tiers[name]
    return replace(
        found,
        service_tier=name,
        idle_timeout=tier.idle_timeout or found.idle_timeout,
        busy_retries=found.busy_retries if tier.busy_retries is None else tier.busy_retries,
    )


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


def default_provider(env: Mapping[str, str]) -> str:
    """For settings that name none."""
    if provider := found_provider(env):
        return provider
    usual = ", ".join(table["key_variables"][0] for table in _plain_providers().values())
    raise NoProvider(
        f"No provider is set, and no key is in the environment. Run `keepwarm login`; export one of {usual}; "
        "or name a local server, as in --provider llamacpp. `keepwarm demo` needs none of that."
    )


def found_provider(env: Mapping[str, str]) -> str:
    """The first with a key in the environment, or else a stored credential, or else a cloud that variables name."""
    for name, table in _plain_providers().items():
        if first_set(env, *table["key_variables"]):
            return name

    store = store_in(Folders.of(env))
    for name, table in built_in().items():
        stored = None if table.get("self_hosted") else store.get(name)
        if stored and stored.is_usable:
            return name

    clouds = {name: table for name, table in built_in().items() if "chosen_by" in table}
    for name, table in clouds.items():
        if any(first_set(env, variable).lower() not in _OFF for variable in table["chosen_by"]):
            return name
    for name, table in clouds.items():
        switched_off = first_set(env, *table["chosen_by"])
        if not switched_off and first_set(env, *table.get("key_variables", ()), table.get("token_variable", "")):
            return name
    return ""


def _plain_providers() -> dict[str, Json]:
    """The hosted providers that take a plain key: neither clouds nor plans."""
    return {name: table for name, table in built_in().items() if not (table.get("self_hosted") or "like" in table)}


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
