"""Where a request goes, and as whom.

A dialect writes the body and knows nothing of this. The transport asks the provider's route before every attempt, so a
route may refresh a token, sign the request or move a field of the body into the URL. None of that touches the prompt.

To add a route, write a function from an `Account` to a `Route`, list it in `ROUTES`, and name it in a profile.
"""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Protocol
from urllib.parse import urlsplit, urlunsplit

import httpx2
from msgspec import Struct
from msgspec.structs import replace

from keepwarm.config.credentials import CredentialStore, store_in
from keepwarm.config.folders import Folders
from keepwarm.config.settings import Settings
from keepwarm.dialects import DIALECTS
from keepwarm.errors import ConfigError
from keepwarm.providers.profile import Profile

# Each is imported only when a profile names it, so that a cloud's library costs other users nothing.
ROUTES = {
    "key": "keepwarm.providers.route:KeyRoute",
    "chatgpt": "keepwarm.providers.chatgpt.route:PlanRoute",
    "bedrock": "keepwarm.providers.clouds.bedrock:BedrockRoute",
    "vertex": "keepwarm.providers.clouds.vertex:VertexRoute",
    "foundry": "keepwarm.providers.clouds.azure:foundry",
    "azure": "keepwarm.providers.clouds.azure:openai",
}
_WITHOUT_OWN_ADDRESS = ("key", "azure")  # the other routes can make one, from a region or a resource


class NoProvider(ConfigError):
    """Nothing says which provider to use, or its key is missing."""


class Outgoing(Struct, frozen=True):
    """One HTTP request, as it is about to leave."""

    url: str
    headers: dict[str, str]  # names in lower case
    body: bytes

    def __repr__(self) -> str:
        return f"Outgoing({len(self.body)} bytes)"  # the headers hold the credentials

    def with_headers(self, headers: Mapping[str, str]) -> "Outgoing":
        return replace(self, headers=self.headers | {name.lower(): value for name, value in headers.items()})


class Route(Protocol):
    """Making a route must be cheap and must not use the network: it is done whenever settings are resolved."""

    url: str  # where requests go, unless `prepare` changes it
    headers: dict[str, str]  # those that never change; the user's own are laid over them
    remedy: str  # what mends a refusal of its credentials, unless they are a plain key

    async def prepare(self, request: Outgoing) -> Outgoing:
        """The request to send in place of this one. Raises ProviderError if there are no credentials to be had."""

    async def renew(self, refused: Outgoing) -> bool:
        """The provider answered this prepared request with 401. True if the next will carry new credentials."""


class Account(Struct, frozen=True):
    """All that a route is made from."""

    provider: str
    model: str
    profile: Profile
    settings: Settings
    env: Mapping[str, str]

    def __repr__(self) -> str:
        return f"Account({self.provider})"  # the settings and the environment hold keys

    @property
    def key(self) -> str:
        """The key in the settings, in one of the provider's variables, or else stored. Empty if there is none."""
        return self._entered_key or self.given_key or self._stored_key()

    @property
    def given_key(self) -> str:
        """The key in the settings or the environment."""
        return self.settings.api_key.strip() or self.variable(*self.profile.key_variables)

    @property
    def given_token(self) -> str:
        """A bearer token from the environment, for a cloud that takes either. Only a key meant for us outranks it."""
        if self._entered_key or self.settings.api_key:
            return ""
        return self.variable(self.profile.token_variable)

    @property
    def store(self) -> CredentialStore:
        return store_in(Folders.of(self.env))

    @property
    def origin(self) -> str:
        """Where the credentials would go. Empty for a cloud's own address."""
        return origin_of(self.url("")) if self.base_url else ""

    def require_address(self) -> None:
        """Raises ConfigError for a provider that has no address of its own, and has not been given one."""
        if self.base_url or self.profile.route not in _WITHOUT_OWN_ADDRESS:
            return
        where = f"set base_url under [providers.{self.provider}] in config.toml"
        if self.profile.url_variable:
            where = f"export {self.profile.url_variable}, or {where}"
        raise ConfigError(f"A stored key is tied to an address, and {self.provider} has none yet. First {where}.")

    def variable(self, *names: str) -> str:
        return first_set(self.env, *names)

    @property
    def _entered_key(self) -> str:
        """One that was typed in this run replaces any that the run began with."""
        store = self.store
        stored = store.get(self.provider) if self.provider in store.entered else None
        return stored.key if stored and stored.origin == self.origin else ""

    def _stored_key(self) -> str:
        stored = self.store.get(self.provider)
        if not (stored and stored.key):
            return ""
        if stored.origin == self.origin:
            return stored.key
        if self.profile.self_hosted:
            return ""
        own = "the cloud's own address"
        raise NoProvider(
            f"The key stored for {self.provider} goes only to {stored.origin or own}, but requests would go to "
            f"{self.origin or own}. Check base_url, or store a key for it with `keepwarm login {self.provider}`."
        )

    @property
    def base_url(self) -> str:
        """The address in the settings, the provider's variable or the profile. Empty if there is none."""
        return (self.settings.base_url or self.env.get(self.profile.url_variable) or self.profile.base_url).strip()

    def url(self, path: str, base_url: str = "") -> str:
        """`path` under the base address, whose query stays at the end."""
        base_url = base_url or self.base_url
        if not _is_address(base_url):
            raise ConfigError(
                f"{self.provider} needs an address such as http://127.0.0.1:8080/v1, "
                f"but base_url is {base_url or 'not set'}. Set base_url in config.toml, or KEEPWARM_BASE_URL."
            )
        parts = urlsplit(base_url)
        return urlunsplit(parts._replace(path=parts.path.rstrip("/") + path, fragment=""))


class KeyRoute:
    """A fixed address, and a fixed key in the header where the dialect expects it."""

    remedy = ""

    def __init__(self, account: Account) -> None:
        profile = account.profile
        if not account.key and profile.key_variables and not profile.self_hosted:
            raise NoProvider(  # These two remedies also hold for a fallback, which never gets the api_key in use.
                f"No API key for {account.provider}. Export {profile.key_variables[0]}, "
                f"or run `keepwarm login {account.provider}`."
            )
        dialect = DIALECTS[profile.dialect]
        self.url = account.url(dialect.path)
        self.headers = dialect.headers(account.key)

    async def prepare(self, request: Outgoing) -> Outgoing:
        return request

    async def renew(self, refused: Outgoing) -> bool:
        return False


def route_for(account: Account) -> Route:
    name = account.profile.route
    if name not in ROUTES:
        raise ConfigError(f"{account.provider} has the unknown route {name!r}. Use one of: {', '.join(ROUTES)}.")
    make: Callable[[Account], Route] = resolve_name(ROUTES[name])
    return make(account)


def first_set(env: Mapping[str, str], *names: str) -> str:
    """The value of the first of these variables that has one."""
    return next(filter(None, (env.get(name, "").strip() for name in names)), "")


def origin_of(url: str) -> str:
    """Its scheme, host and port. Empty if it is no address."""
    if not _is_address(url):
        return ""
    parts = urlsplit(url)
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2].lower().removesuffix(usual_port)}"


def _is_address(url: str) -> bool:
    try:
        httpx2.URL(url)
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except (ValueError, httpx2.InvalidURL):
        return False
