"""What a provider and model can do. Behaviour follows these fields, never a name."""

import tomllib
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from keepwarm.errors import ConfigError, nearest
from keepwarm.prompt.cost import Price
from keepwarm.prompt.entries import Json
from keepwarm.prompt.gate import merged
from keepwarm.prompt.head import Dialect, Markers, Replay
from keepwarm.prompt.retract import StandIns

_CLAUDE_PLANS = ("claude", "claude.ai", "claude-code", "claude-max", "claude-pro")
NO_CLAUDE_PLAN = (
    "Anthropic does not allow other tools to use a Claude plan (Free, Pro or Max), so Keepwarm has no such sign-in. "
    "Use an API key with `keepwarm login anthropic`, or Claude on bedrock, vertex or foundry."
)
LARGE_WINDOW = "[1m]"  # after a name, in Claude Code's files. Here a model always has its profile's window.

Seconds = Annotated[float, Meta(gt=0)]
Tokens = Annotated[int, Meta(gt=0)]
Retries = Annotated[int, Meta(ge=0, le=1000)]

_OF_THE_MAKER = ("base_url", "url_variable", "key_variables", "model", "nicknames", "tiers")  # never taken by `like`


class OffPeak(Struct, frozen=True, forbid_unknown_fields=True):
    share: float  # of the price
    peak_days: tuple[int, ...]  # Monday is 0
    peak_hours: tuple[int, ...]  # UTC


class Tier(Struct, frozen=True, forbid_unknown_fields=True):
    """A class of service, with its own price and its own waits."""

    body: Json  # asks for it
    share: Annotated[float, Meta(gt=0)] = 1  # of the price
    idle_timeout: Seconds | None = None
    busy_retries: Retries | None = None


class WebSearch(Struct, frozen=True, forbid_unknown_fields=True):
    tool: Json  # as it is declared
    fee: Annotated[float, Meta(ge=0)] | None = None  # dollars for one search


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    """docs/providers.md explains each field."""

    dialect: Dialect = "chat"
    route: str = "key"  # one of route.ROUTES
    base_url: str = ""
    url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    token_variable: str = ""  # holds a bearer token, where that is not sent as a key is
    cloud_variables: tuple[str, ...] = ()  # the cloud's own credentials; withheld only in a session that may use them
    chosen_by: tuple[str, ...] = ()  # variables that select this provider where nothing else selects one
    on_plan: bool = False  # paid for by a subscription, so its prices are only what the API would have cost
    region: str = ""
    region_variables: tuple[str, ...] = ()
    project: str = ""  # at Google Cloud
    self_hosted: bool = False  # needs no key, and may sit behind a router
    model: str = ""
    nicknames: dict[str, str] = field(default_factory=dict)  # a short name in lower case, and the model that it means
    like: str = ""  # the built-in provider whose models these are
    without: tuple[str, ...] = ()  # the fields of that provider's that do not hold here
    deployments: dict[str, str] = field(default_factory=dict)  # a name that the user gave, and the model behind it
    window: Tokens = 128_000
    max_output: Tokens = 32_000
    output_field: str = "max_tokens"
    least_output: int = 1
    vision: bool = True
    idle_timeout: Seconds = 300  # without a byte
    content_timeout: Seconds = 1800  # with nothing but pings
    busy_retries: Retries = 15  # the waits come to over four minutes
    headers: dict[str, str] = field(default_factory=dict)
    body: Json = field(default_factory=dict)
    pin_body: Json = field(default_factory=dict)
    parser_hint: str = ""

    # These make a session's style, so they reach only sessions that begin after they are set.
    display_body: Json = field(default_factory=dict)  # asks to be shown the reasoning
    apply_patch: bool = False  # declare that tool, as the model is trained on it
    tool_fields: Json = field(default_factory=dict)
    system_as_message: bool = False
    alternate_roles: bool = False
    search: WebSearch | None = None

    markers: Markers = "none"
    least_cached: int = 1024
    lifetime: Seconds | None = None  # None where it is unknown, or ends by eviction
    long_lifetime: Seconds | None = None
    long_body: Json = field(default_factory=dict)  # asks for the long lifetime, where markers do not
    images_reset_cache: bool = False  # whether a prompt has any image is part of its messages' cache key
    zero_reads_hint: str = ""

    replay: Replay = "tool"
    bound_reasoning: bool = False  # a signature holds only while all before it is unchanged
    foreign_reasoning: Json = field(default_factory=dict)  # stands in for the reasoning of another model
    foreign_call: Json = field(default_factory=dict)
    upstream_call: Json = field(default_factory=dict)  # the same at a gateway, tried only after a refusal
    effort_body: Json = field(default_factory=lambda: {"reasoning_effort": "$effort"})
    efforts: dict[str, Json] = field(default_factory=dict)  # a body for each level, in place of `effort_body`
    effort_item: Json = field(default_factory=dict)  # appended to change the effort without a break
    effort_headers: dict[str, str] = field(default_factory=dict)  # go with a request that holds such an item

    price: Price | None = None
    off_peak: OffPeak | None = None
    regional_share: Annotated[float, Meta(gt=0)] = 1  # of the price, unless the region is "global"
    tiers: dict[str, Tier] = field(default_factory=dict)
    service_tier: str = ""  # the one of `tiers` in use
    catalogue: str = ""  # the provider's id in genai-prices, for models without a price here

    @property
    def offers_long_lifetime(self) -> bool:
        return bool(self.long_lifetime or self.long_body) or self.markers in ("two", "four")

    @property
    def stand_ins(self) -> StandIns:
        return StandIns(self.foreign_reasoning, self.foreign_call)

    def full_name(self, name: str) -> str:
        """The model that a nickname means at this provider. Any other name is given back as it is."""
        plain = name.removesuffix(LARGE_WINDOW)
        return self.nicknames.get(plain.lower(), plain if self.dialect == "messages" else name)

    def makers_name(self, model: str) -> str:
        """What the model's maker calls it. A cloud adds a prefix or a date, or lets the user name it."""
        if not self.like:
            return model
        name = self.deployments.get(model, model)
        return name.rpartition(f"{self.like}.")[2].partition("@")[0]


@cache
def built_in() -> dict[str, Json]:
    return tomllib.loads(Path(__file__).with_name("profiles.toml").read_text(encoding="utf-8"))


def profile(provider: str, model: str, overrides: dict[str, Json]) -> Profile:
    """The provider's defaults, then its patterns for the model, then the same from the user."""
    known = built_in() | overrides
    if provider not in known and provider.lower() in _CLAUDE_PLANS:
        raise ConfigError(NO_CLAUDE_PLAN)
    if provider not in known:
        raise ConfigError(f"Unknown provider {provider!r}.{nearest(provider, known)} Use one of: {', '.join(known)}.")
    ours = built_in().get(provider, {})
    users = overrides.get(provider, {})
    fields: Json = {}
    try:
        name = msgspec.convert(model or users.get("model") or ours.get("model", ""), str)
        inherited = _inherited(ours | users, name)
        for table in (*inherited, *_tables(ours, name), *_tables(users, name)):
            if "price" in table:
                # A price that replaces another does not inherit its steps or its discount.
                fields.pop("price", None)
                fields.pop("off_peak", None)
                fields.pop("regional_share", None)
            fields = merged(fields, table)
        return msgspec.convert(fields, Profile)
    except msgspec.ValidationError as error:
        raise ConfigError(f"Wrong setting under [providers.{provider}]: {error}. See docs/providers.md.") from None


def _inherited(provider: Json, model: str) -> list[Json]:
    """What the maker's profile says of a model that this provider serves too."""
    naming = msgspec.convert({key: provider[key] for key in ("like", "deployments") if key in provider}, Profile)
    if not naming.like:
        return []
    if naming.like not in built_in():
        raise msgspec.ValidationError(f"like names {naming.like!r}, which is no built-in provider")
    tables = _tables(built_in()[naming.like], naming.makers_name(model))
    not_shared = {*_OF_THE_MAKER, *msgspec.convert(provider.get("without", ()), tuple[str, ...])}
    return [{key: value for key, value in table.items() if key not in not_shared} for table in tables]


def _tables(provider: Json, model: str) -> list[Json]:
    """A provider's own fields, then those of each pattern that matches the model."""
    patterns = msgspec.convert(provider.get("models", {}), dict[str, Json])
    own = {key: value for key, value in provider.items() if key != "models"}
    matching = [table for pattern, table in patterns.items() if fnmatchcase(model.lower(), pattern.lower())]
    return [own, *matching]
