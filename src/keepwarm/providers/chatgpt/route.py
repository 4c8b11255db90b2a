"""Requests on a plan: the Responses API with a token that rotates, and fewer fields."""

import time

from msgspec.structs import replace

from keepwarm.config.credentials import SignIn
from keepwarm.dialects import DIALECTS, variants
from keepwarm.errors import ConfigError
from keepwarm.providers.chatgpt import tokens
from keepwarm.providers.failures import ProviderError
from keepwarm.providers.route import Account, NoProvider, Outgoing


class PlanRoute:
    def __init__(self, account: Account) -> None:
        self._account = account
        self.url = account.url(DIALECTS["responses"].path)
        self.headers = {"Accept": "text/event-stream"}
        self.remedy = f"Run `keepwarm login {account.provider}`."
        if refused := variants.refused_by_a_plan(account.settings.body):
            raise ConfigError(f"A ChatGPT plan does not take the body field {refused[0]!r}. Remove it from `body`.")
        if self._stored() is None:
            raise NoProvider(f"You are not signed in to ChatGPT. Run `keepwarm login {account.provider}`.")

    async def prepare(self, request: Outgoing) -> Outgoing:
        sign_in = self._signed_in()  # read each time, as another process may have renewed it
        if sign_in.refresh_at <= time.time():
            sign_in = await self._renewed_if_possible(sign_in)
        request = replace(request, body=variants.for_a_plan(request.body))
        return request.with_headers({"authorization": f"Bearer {sign_in.access_token}"})

    async def renew(self, refused: Outgoing) -> bool:
        account = self._account
        await tokens.renew(account.store, account.provider, refused.headers["authorization"].removeprefix("Bearer "))
        return True

    async def _renewed_if_possible(self, old: SignIn) -> SignIn:
        try:
            await tokens.renew(self._account.store, self._account.provider, old.access_token)
        except ProviderError as error:
            if error.kind != "passing" or old.expires_at <= time.time():
                raise
        return self._signed_in()

    def _signed_in(self) -> SignIn:
        sign_in = self._stored()
        if sign_in is None:
            raise tokens.ended(self._account.provider, "you were signed out")
        return sign_in

    def _stored(self) -> SignIn | None:
        account = self._account
        stored = account.store.get(account.provider)
        if not (stored and stored.sign_in and stored.is_usable):
            return None
        if stored.origin != account.origin:
            raise ConfigError(
                f"A ChatGPT sign-in goes only to {stored.origin}, but base_url leads to {account.origin}. "
                "Remove that setting, or choose another provider."
            )
        return stored.sign_in
