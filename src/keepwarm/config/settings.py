"""Every setting. The manual's table is generated from these descriptions."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from keepwarm.permissions.policy import Mode
from keepwarm.prompt.head import Markers, Replay


def _about(text: str, **limits: Any) -> Meta:
    return Meta(description=text, **limits)


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """None stands for the model's profile."""


class ContextSettings(Section, frozen=True):
    window: Annotated[int, _about("Tokens that the model can hold.", ge=1_000)] | None = None
    policy: Annotated[Literal["thrifty", "keep"], _about("Fold when that pays, or only to fit the window.")] = "thrifty"
    compact_at: Annotated[float, _about("Share of the window at which room is made.", gt=0, le=1)] = 0.85
    map_tokens: Annotated[int, _about("Size of the repository map; 0 leaves it out.", ge=0)] = 500


class CacheSettings(Section, frozen=True):
    markers: Annotated[Markers, _about("Where cache markers go.")] | None = None
    ttl: Annotated[Literal["auto", "5m", "1h"], _about("The short or long lifetime; `auto` goes by your pauses.")] = (
        "auto"
    )
    lifetime: Annotated[float, _about("Seconds that the short entry really lives.", gt=0)] | None = None
    keepalive: Annotated[bool, _about("Renew the cache during long tools and approvals, where that pays.")] = True
    idle_renewals: Annotated[
        Literal["auto"] | Annotated[int, Meta(ge=0, le=100)],
        _about("Renewals after a turn, while a terminal or editor stays open; `auto` goes by your pauses."),
    ] = "auto"


class CheckSettings(Section, frozen=True):
    command: Annotated[str, _about("Runs whenever the model stops. A failure goes back to it.")] = ""
    tries: Annotated[int, _about("Runs of the check in one turn.", ge=1)] = 3
    timeout: Annotated[float, _about("Seconds after which the check counts as failed.", gt=0, le=1e6)] = 600


class BudgetSettings(Section, frozen=True):
    session: (
        Annotated[float, _about("US dollars at which a session stops, subagents included.", gt=0, le=1e9)] | None
    ) = None


class SubagentSettings(Section, frozen=True):
    model: Annotated[str, _about("For subagents that name no model, or one that the provider lacks.")] = ""


class ReasoningSettings(Section, frozen=True):
    replay: Annotated[Replay, _about("Which replies are sent back with their reasoning.")] | None = None


class NetworkSettings(Section, frozen=True):
    idle_timeout: Annotated[float, _about("Seconds that a stream may go without content.", gt=0)] | None = None
    retries: (
        Annotated[int, _about("Further attempts after a failure that may clear: 5, or 15 on overload.", ge=0, le=20)]
        | None
    ) = None
    stream: Annotated[bool, _about("Ask for streamed replies.")] = True


class WebSettings(Section, frozen=True):
    search: Annotated[bool, _about("Give new sessions the provider's own web search, which has a fee.")] = False


class PermissionSettings(Section, frozen=True):
    allow: Annotated[list[str], _about("Rules for calls that run unasked.")] = field(default_factory=list)
    ask: Annotated[list[str], _about("Rules for calls that are always asked about.")] = field(default_factory=list)
    deny: Annotated[list[str], _about("Rules for calls that never run. Deny wins.")] = field(default_factory=list)
    sandbox: Annotated[bool, _about("In `accept-edits`, run commands unasked in a sandbox if there is one.")] = True


class SkillSettings(Section, frozen=True):
    restrict: (
        Annotated[
            bool,
            _about(
                "Let `allowed-tools` in another agent's skill refuse other calls. On under `-p` and in the library."
            ),
        ]
        | None
    ) = None


class OtherAgentSettings(Section, frozen=True):
    home: Annotated[bool, _about("Read `~/.claude`, `~/.claude.json`, `~/.codex` and `~/.agents`.")] = True
    managed: Annotated[str, _about("The folder of Claude Code's managed settings, if not the system's.")] = ""


class TerminalSettings(Section, frozen=True):
    suggestions: Annotated[bool, _about("Suggest the next prompt, at the price of one cached request a turn.")] = False
    bell: Annotated[bool, _about("Ring when Keepwarm needs you.")] = True


class Settings(Section, frozen=True):
    provider: Annotated[str, _about("Who serves the model. By default, the first with a key or a login.")] = ""
    model: Annotated[str, _about("The model's name at that provider.")] = ""
    api_key: Annotated[str, _about("The key. The vendor's usual variable and `keepwarm login` work too.")] = ""
    base_url: Annotated[str, _about("As in the vendor's SDK: it ends in `/v1`, but not for `anthropic`.")] = ""
    effort: Annotated[str, _about("Reasoning effort, in the provider's own levels.")] = ""
    max_output: Annotated[int, _about("Tokens in one reply.", gt=0)] | None = None
    language: Annotated[str, _about("The language to answer in.")] = ""
    mode: Annotated[Mode, _about("What runs without asking.")] = "ask"
    pin: Annotated[str, _about("The one upstream that OpenRouter may use.")] = ""
    service_tier: Annotated[str, _about("`flex` is OpenAI's half-price tier, which may wait for minutes.")] = ""
    fallback: Annotated[
        list[str], _about("`PROVIDER:MODEL`s to go on with if the model is overloaded or at its limit.")
    ] = field(default_factory=list)
    ladder: Annotated[
        list[str], _about("`EFFORT`, `MODEL@EFFORT` or `MODEL@` for each rung. A failed check moves one up.")
    ] = field(default_factory=list)
    headers: Annotated[dict[str, str], _about("Extra HTTP headers.")] = field(default_factory=dict)
    body: Annotated[dict[str, Any], _about("Extra fields for each request's body.")] = field(default_factory=dict)
    providers: Annotated[dict[str, dict[str, Any]], _about("Changes to profiles, and new ones.")] = field(
        default_factory=dict
    )
    hooks: Annotated[dict[str, list[dict[str, Any]]], _about("Commands to run at each event.")] = field(
        default_factory=dict
    )
    permissions: PermissionSettings = field(default_factory=PermissionSettings)
    context: ContextSettings = field(default_factory=ContextSettings)
    cache: CacheSettings = field(default_factory=CacheSettings)
    check: CheckSettings = field(default_factory=CheckSettings)
    budget: BudgetSettings = field(default_factory=BudgetSettings)
    subagents: SubagentSettings = field(default_factory=SubagentSettings)
    reasoning: ReasoningSettings = field(default_factory=ReasoningSettings)
    network: NetworkSettings = field(default_factory=NetworkSettings)
    terminal: TerminalSettings = field(default_factory=TerminalSettings)
    web: WebSettings = field(default_factory=WebSettings)
    skills: SkillSettings = field(default_factory=SkillSettings)
    other_agents: OtherAgentSettings = field(default_factory=OtherAgentSettings)


def keys(section: type[Section] = Settings, prefix: str = "") -> dict[str, Any]:
    """Each dotted key, with its annotation."""
    found: dict[str, Any] = {}
    for name, kind in section.__annotations__.items():
        if isinstance(kind, type) and issubclass(kind, Section):
            found |= keys(kind, f"{prefix}{name}.")
        else:
            found[prefix + name] = kind
    return found


def variable(key: str) -> str:
    return "KEEPWARM_" + key.upper().replace(".", "_")
