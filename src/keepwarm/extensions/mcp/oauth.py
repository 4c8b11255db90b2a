"""Signing in to a remote server. The SDK does the protocol; the tokens are kept beside the providers' keys.

A session never opens a browser by itself. It sends and renews the tokens that a login has stored for that very URL.
"""

import secrets
import shlex
from collections.abc import Mapping, Sequence
from hashlib import sha256

import httpx2
from mcp.client.oauth import (
    AuthorizationFailedError,
    AuthorizationRequiredError,
    Challenge,
    Discovery,
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthSteps,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StepContext,
    StoreKey,
    UserAuth,
)

from keepwarm.agent import login
from keepwarm.agent.questions import Approve
from keepwarm.config.credentials import MCP_PREFIX, CredentialStore
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.extensions.mcp.config import RegisteredApp, Spec
from keepwarm.providers.callback import check_state, listening
from keepwarm.providers.route import origin_of
from keepwarm.proxies import Connections

_TIMEOUT = 20  # seconds
_PING = {"jsonrpc": "2.0", "id": 0, "method": "ping"}


class ServerAccount:
    """The user's standing with one remote server. `spec` has its variables filled in."""

    def __init__(self, name: str, spec: Spec, store: CredentialStore) -> None:
        self._name = name
        self._spec = spec
        self._store = store
        self._entry = MCP_PREFIX + sha256(spec.url.encode()).hexdigest()[:32]

    @property
    def command(self) -> str:
        return shlex.join(["keepwarm", "mcp", "login", self._name])

    def auth(self) -> UserAuth | None:
        """For a session's requests. None if the user has not signed in, or gives a token of their own."""
        is_signed_in = not self._has_own_token and self._entry in self._store.names()
        return self._user_auth() if is_signed_in else None

    def explained(self, error: OAuthError) -> str:
        """Why a request could not be authorised. It follows "MCP server NAME failed:"."""
        if isinstance(error, OAuthUnavailableError):
            return f"its sign-in cannot be renewed just now ({error})"
        if isinstance(error, AuthorizationRequiredError) and error.challenge and error.challenge.insufficient_scope:
            flags = "".join(f" --scope {shlex.quote(scope)}" for scope in error.challenge.scopes)
            return f"it wants more rights than the sign-in gave; run `{self.command}{flags}`"
        return f"its sign-in has ended ({error}); run `{self.command}`"

    async def log_in(self, ask: Approve, env: Mapping[str, str], scopes: Sequence[str] = ()) -> str:
        """Gives what to tell the user, or nothing if they gave up."""
        if not origin_of(self._spec.url):
            raise ConfigError(f"MCP server {self._name} has no http or https url, so there is nothing to sign in to.")
        if self._has_own_token:
            raise ConfigError(f"MCP server {self._name} has an Authorization header. Remove that to sign in instead.")
        try:
            finished = await self._authorize(ask, env, scopes)
        except PreRegistrationRequiredError:
            raise KeepwarmError(
                f"MCP server {self._name} takes only apps that are registered with it, and Keepwarm is not. "
                "Register one and add its clientId to the server's entry under `oauth` (docs/mcp.md), "
                "or give a token of yours in an Authorization header."
            ) from None
        except (OAuthError, KeepwarmError) as error:
            cause = _cause(error).rstrip(".")
            raise KeepwarmError(
                f"Not signed in to {self._name}. {cause}. To try again, run `{self.command}`."
            ) from None
        return f"Signed in to the MCP server {self._name}." if finished else ""

    async def log_out(self) -> str:
        if self._entry not in self._store.names():
            return f"You are not signed in to the MCP server {self._name}."
        try:
            is_revoked = await self._user_auth().delete_tokens()
        except OAuthError:
            is_revoked = False
        self._store.remove(self._entry)
        unconfirmed = "" if is_revoked else " It did not confirm that the tokens are void."
        return f"Logged out of the MCP server {self._name}.{unconfirmed}"

    @property
    def _has_own_token(self) -> bool:
        return any(name.lower() == "authorization" for name in self._spec.headers)

    async def _authorize(self, ask: Approve, env: Mapping[str, str], scopes: Sequence[str]) -> bool:
        auth, attempt = self._user_auth(), secrets.token_hex(16)
        challenge = await self._challenge()
        app = self._spec.app
        host, path = "127.0.0.1", "/{issuer_hash}/callback"
        if app.client_id:
            host, path = "localhost", "/callback"  # what Claude Code's users have registered
        async with listening(app.callback_port, host) as listener:
            redirect_uri = listener.origin + path
            request = await auth.start_authorization(
                challenge, session_id=attempt, redirect_uri=redirect_uri, additional_scopes=scopes
            )
            callback = await login.in_browser(f"the MCP server {self._name}", request.url, listener.callback, ask, env)
        if callback is not None:
            check_state(callback, request.state)  # the SDK does too, but cannot tell it from an expiry
            await auth.finish_authorization(callback, session_id=attempt)
        return callback is not None

    async def _challenge(self) -> Challenge | None:
        """How the server turns a stranger away, which says where to sign in and for what."""
        spec = self._spec
        headers = {"Accept": "application/json, text/event-stream"} | spec.headers
        method, body = ("GET", None) if spec.type == "sse" else ("POST", _PING)
        try:
            async with (
                _http_client() as client,
                client.stream(method, spec.url, headers=headers, json=body) as response,
            ):
                return Challenge.from_response(response, spec.url)
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise KeepwarmError(f"{origin_of(spec.url)} cannot be reached ({type(error).__name__})") from None

    def _user_auth(self) -> UserAuth:
        url, registered = self._spec.url, self._spec.app
        app = OAuthApp(
            "Keepwarm",
            store=_Tokens(self._store, self._entry),
            http_client_factory=_http_client,
            steps=_AsRegistered(registered) if registered.client_id else None,
            server_settings={url: ServerSettings(allow_fixed_redirect_uri=bool(registered.client_id))},
        )
        return app.auth(url, user_id="local")


class _AsRegistered(OAuthSteps):
    """The SDK's own setting for such an app needs its issuer, which we know only once the server has named it."""

    def __init__(self, app: RegisteredApp) -> None:
        self._app = app

    async def get_client(self, ctx: StepContext, discovery: Discovery, scopes: Sequence[str], /) -> RegisteredClient:
        return RegisteredClient(
            issuer=discovery.authorization_server.issuer,
            client_id=self._app.client_id,
            client_secret=self._app.client_secret or None,
            kind="dynamic",  # so that it is stored with the tokens, and its secret goes only to that issuer
        )


class _Tokens:
    """The SDK's store for one server. Only its tokens need to outlast the process."""

    def __init__(self, store: CredentialStore, entry: str) -> None:
        self._store = store
        self._entry = entry
        self._passing = InMemoryOAuthStore()

    async def get(self, key: StoreKey, /) -> str | None:
        return self._store.read(self._entry) if key.kind == "tokens" else await self._passing.get(key)

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /) -> bool:
        if key.kind != "tokens":
            return await self._passing.compare_and_set(key, expected, value, ttl)
        async with self._store.locked(self._entry):
            if self._store.read(self._entry) != expected:
                return False
            if value is None:
                self._store.remove(self._entry)
            else:
                self._store.write(self._entry, value)
            return True


def _http_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=Connections(), timeout=_TIMEOUT)


def _cause(error: Exception) -> str:
    if isinstance(error, AuthorizationFailedError) and error.reason == "access_denied":
        return "The sign-in was refused in the browser (access_denied)"
    return str(error)
