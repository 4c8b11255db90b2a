"""OpenAI's token endpoint: getting, renewing and revoking a plan's tokens."""

import asyncio
import time
from typing import Any

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from keepwarm.config.credentials import CredentialStore, SignIn
from keepwarm.dialects.errors import read_error
from keepwarm.providers.failures import ProviderError
from keepwarm.providers.transport import client_for

RESOURCE = "https://api.openai.com/v1"
_TOKEN_PATH = "/api/accounts/oauth/token"
_REVOKE_PATH = "/api/accounts/oauth/revoke"
_TIMEOUT = 20  # seconds for one request
_MARGIN = 300  # seconds before its end at which a token is renewed
_FINAL_CODES = frozenset(
    {
        "invalid_grant",
        "invalid_refresh_token",
        "token_expired",
        "refresh_token_expired",
        "refresh_token_invalidated",
        "refresh_token_reused",
    }
)


class Grant(Struct, frozen=True):
    """The token endpoint's answer."""

    access_token: str
    refresh_token: str = ""
    id_token: str = ""
    expires_in: float = 3600
    scope: str = ""
    earliest_refresh_at: Any = None  # its form is not documented; it has been seen as seconds since 1970

    def __repr__(self) -> str:
        return "Grant()"

    def applied_to(self, sign_in: SignIn) -> SignIn:
        expires_at = time.time() + self.expires_in
        refresh_at = expires_at - _MARGIN
        if isinstance(self.earliest_refresh_at, int | float):
            refresh_at = min(max(refresh_at, self.earliest_refresh_at), expires_at)
        return replace(
            sign_in,
            access_token=self.access_token,
            refresh_token=self.refresh_token or sign_in.refresh_token,
            refresh_at=refresh_at,
            expires_at=expires_at,
        )


class GrantRefused(Exception):
    """The endpoint will not honour this code or token."""

    def __init__(self, status: int, codes: frozenset[str]) -> None:
        super().__init__(", ".join(sorted(codes))[:100] or f"HTTP {status}")
        self.codes = codes


def ended(provider: str, why: str) -> ProviderError:
    return ProviderError(f"The ChatGPT sign-in has ended ({why}). Run `keepwarm login {provider}`.", "credentials")


async def call(url: str, form: dict[str, str] | None = None) -> httpx2.Response:
    """POST the form, or else GET. Raises a ProviderError that may pass if the server cannot answer."""
    host = httpx2.URL(url).netloc.decode()
    try:
        async with asyncio.timeout(_TIMEOUT), client_for(url) as client:
            response = await client.request("POST" if form else "GET", url, data=form)
    except (httpx2.HTTPError, TimeoutError) as error:
        reason = str(error) or "timed out"
        raise ProviderError(f"Cannot reach {host}: {reason}. Check the network and any proxy.", "passing") from None
    if response.status_code >= 500 or response.status_code in (408, 429):
        raise ProviderError(f"{host} answered {response.status_code}. Try again later.", "passing")
    return response


async def request_grant(sign_in: SignIn, form: dict[str, str]) -> Grant:
    response = await call(sign_in.issuer + _TOKEN_PATH, form | {"client_id": sign_in.client_id, "resource": RESOURCE})
    if response.status_code != 200:
        raise GrantRefused(response.status_code, _codes(response))
    try:
        grant = msgspec.json.decode(response.content, type=Grant, strict=False)
    except msgspec.DecodeError:
        grant = Grant("")
    if not (grant.access_token and grant.access_token.isascii() and grant.access_token.isprintable()):
        raise ProviderError(f"{sign_in.issuer} answered without a token. Check any proxy.", "passing")
    return grant


async def renew(store: CredentialStore, provider: str, stale_token: str) -> None:
    """Replace this access token, unless another process already has.

    A refresh token works once. So the exchange runs in a thread, where an interrupt cannot come between spending the
    old token and storing the new.
    """
    await asyncio.to_thread(lambda: asyncio.run(_renew(store, provider, stale_token)))


async def _renew(store: CredentialStore, provider: str, stale_token: str) -> None:
    async with store.locked(provider):
        stored = store.get(provider)
        if not (stored and stored.sign_in and stored.sign_in.access_token == stale_token):
            return
        old = stored.sign_in
        try:
            grant = await request_grant(old, {"grant_type": "refresh_token", "refresh_token": old.refresh_token})
        except GrantRefused as refusal:
            if not refusal.codes:  # the page of a proxy or a firewall says nothing of the token
                cause = f"The ChatGPT sign-in could not be renewed ({refusal})."
                remedy = f"Check any proxy, or run `keepwarm login {provider}`."
                raise ProviderError(cause, "passing", remedy=remedy) from None
            if refusal.codes & _FINAL_CODES:
                store.put(provider, replace(stored, sign_in=SignIn(old.issuer, old.client_id)))
            raise ended(provider, str(refusal)) from None
        store.put(provider, replace(stored, sign_in=grant.applied_to(old)))


async def revoke(sign_in: SignIn) -> bool:
    """False if OpenAI did not confirm it."""
    form = {"token": sign_in.refresh_token, "token_type_hint": "refresh_token", "client_id": sign_in.client_id}
    try:
        return (await call(sign_in.issuer + _REVOKE_PATH, form)).status_code == 200
    except ProviderError:
        return False


def _codes(response: httpx2.Response) -> frozenset[str]:
    """OAuth has the code as the value of `error`, and OpenAI's API has it within. The words may quote a token."""
    try:
        body = response.json()
    except ValueError:
        return frozenset()
    if isinstance(body, dict) and isinstance(body.get("error"), str):
        return frozenset({body["error"]})
    return frozenset(read_error(body).codes)
