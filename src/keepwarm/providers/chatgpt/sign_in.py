"""One attempt to sign in: the address to open, and what becomes of the browser's answer."""

import base64
import secrets
import uuid
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from typing import Any
from urllib.parse import urlencode, urlsplit

import jwt

from keepwarm.config.credentials import Credential, CredentialStore, SignIn
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.private import replace_file
from keepwarm.providers.callback import check_state, parameters
from keepwarm.providers.chatgpt import tokens
from keepwarm.providers.route import origin_of

CALLBACK_PATH = "/auth/callback"
_ISSUER = "https://auth.openai.com"
_STAND_IN_VARIABLE = "KEEPWARM_CHATGPT_ISSUER"
_UNREGISTERED = "dynamic_agent_client"
_PLAN_SCOPE = "chatgpt.tokens.use.direct"
_SCOPES = f"openid profile email offline_access resource.invoke {_PLAN_SCOPE}"
_CLOCK_SKEW = 60  # seconds


class Attempt:
    def __init__(self, store: CredentialStore, provider: str, env: Mapping[str, str], redirect_uri: str) -> None:
        self._store = store
        self._provider = provider
        self._redirect_uri = redirect_uri
        self._issuer = _issuer(env)
        self._origin = origin_of(tokens.RESOURCE if self._issuer == _ISSUER else self._issuer)
        self._client_id = self._registered()
        self._state = secrets.token_urlsafe(32)
        self._nonce = secrets.token_urlsafe(32)
        self._verifier = secrets.token_urlsafe(64)

    def address(self) -> str:
        """Where the user signs in."""
        challenge = base64.urlsafe_b64encode(sha256(self._verifier.encode()).digest()).rstrip(b"=")
        query = {
            "client_id": self._client_id or _UNREGISTERED,
            "ext_agent_host_id": self._host_id(),
            "response_type": "code",
            "redirect_uri": self._redirect_uri,
            "scope": _SCOPES,
            "resource": tokens.RESOURCE,
            "state": self._state,
            "nonce": self._nonce,
            "code_challenge": challenge.decode(),
            "code_challenge_method": "S256",
        }
        if not self._client_id:
            query["agent_name_hint"] = "Keepwarm"
        return f"{self._issuer}/api/accounts/authorize?{urlencode(query)}"

    async def finish(self, callback: str) -> SignIn:
        """Check the address that the browser was sent to, and store the tokens. Raises KeepwarmError with the cause."""
        check_state(callback, self._state)
        answer = parameters(callback)
        self._check(answer)
        registration = SignIn(self._issuer, self._client_id or answer["client_id"])
        if not self._client_id:  # kept even if the rest fails, or each attempt would add an app to the account
            await self._save(registration)
        grant = await self._exchange(registration, answer["code"])
        claims = await self._verified(grant.id_token, registration.client_id)
        if _PLAN_SCOPE not in grant.scope.split() or not grant.refresh_token:
            raise KeepwarmError("You signed in, but did not let Keepwarm use the plan.")
        sign_in = grant.applied_to(SignIn(self._issuer, registration.client_id, email=str(claims.get("email", ""))))
        await self._save(sign_in)
        return sign_in

    def _check(self, answer: Mapping[str, str]) -> None:
        if answer.get("error") == "access_denied":
            raise KeepwarmError("The sign-in was refused in the browser (access_denied).")
        if "error" in answer or not answer.get("code"):
            raise KeepwarmError(f"OpenAI did not complete the sign-in ({answer.get('error', 'no code')[:100]}).")
        issued = answer.get("client_id", self._client_id)
        if issued in ("", _UNREGISTERED):
            raise KeepwarmError("OpenAI did not register Keepwarm: its answer has no client_id.")
        if self._client_id and issued != self._client_id:
            raise KeepwarmError(f"The answer is for another account. Run `keepwarm logout {self._provider}` first.")

    async def _exchange(self, registration: SignIn, code: str) -> tokens.Grant:
        form = {
            "grant_type": "authorization_code",
            "code": code,
            "code_verifier": self._verifier,
            "redirect_uri": self._redirect_uri,
        }
        try:
            return await tokens.request_grant(registration, form)
        except tokens.GrantRefused as refusal:
            raise KeepwarmError(
                f"OpenAI refused the sign-in ({refusal}). It may have expired, or the account has no Plus or Pro plan."
            ) from None

    async def _verified(self, id_token: str, client_id: str) -> dict[str, Any]:
        published = await tokens.call(f"{self._issuer}/.well-known/jwks.json")
        try:
            keys = jwt.PyJWKSet.from_json(published.text)
            key = keys[jwt.get_unverified_header(id_token).get("kid", "")]
            claims: dict[str, Any] = jwt.decode(
                id_token,
                key.key,
                algorithms=["RS256"],
                audience=client_id,
                issuer=self._issuer,
                leeway=_CLOCK_SKEW,
                options={"require": ["exp", "sub"]},
            )
        except (jwt.PyJWTError, KeyError, ValueError, TypeError, AttributeError) as error:
            reason = str(error).strip("'.")[:200]
            raise KeepwarmError(f"The identity token could not be verified ({reason}), so it was not kept.") from None
        if claims.get("nonce") != self._nonce:
            raise KeepwarmError("The identity token belongs to another sign-in (its nonce), so it was not kept.")
        return claims

    async def _save(self, sign_in: SignIn) -> None:
        async with self._store.locked(self._provider):
            self._store.put(self._provider, Credential(self._origin, sign_in=sign_in))

    def _registered(self) -> str:
        """The id that OpenAI gave Keepwarm at an earlier sign-in, if any."""
        with suppress(ConfigError):  # signing in is how a damaged file is replaced
            stored = self._store.get(self._provider)
            if stored and stored.sign_in and stored.sign_in.issuer == self._issuer:
                return stored.sign_in.client_id
        return ""

    def _host_id(self) -> str:
        """OpenAI wants the same one from a machine for good. It is random, and no secret."""
        path = self._store.folder / "host-id"
        with suppress(FileNotFoundError, ValueError):
            return uuid.UUID(path.read_text().strip()).urn
        made = uuid.uuid4().urn
        replace_file(path, made.encode())
        return made


def _issuer(env: Mapping[str, str]) -> str:
    """No setting can move the sign-in. For tests, a variable can name a stand-in on this machine."""
    stand_in = env.get(_STAND_IN_VARIABLE, "").strip().rstrip("/")
    if not stand_in:
        return _ISSUER
    if not origin_of(stand_in) or urlsplit(stand_in).hostname != "127.0.0.1":
        raise ConfigError(f"{_STAND_IN_VARIABLE} is for tests, and may name only a server at 127.0.0.1. Unset it.")
    return stand_in
