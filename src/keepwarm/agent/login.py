"""Logging in and out, and mending refused credentials within a turn. Every front end asks the same questions."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from keepwarm.agent import questions
from keepwarm.agent.events import Emit, Notice
from keepwarm.agent.questions import Approve, Questions
from keepwarm.config.credentials import Credential, CredentialStore
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError, KeepwarmError, nearest
from keepwarm.providers.endpoint import key_variables
from keepwarm.providers.failures import ProviderError
from keepwarm.providers.profile import NO_CLAUDE_PLAN, built_in, profile
from keepwarm.providers.route import Account

PATIENCE = 600  # seconds for a sign-in in the browser
USAGE_PAGE = "https://chatgpt.com/settings/usage"
_LONGEST_NAME = 24  # characters; a longer word is probably a key, and is not quoted back
_LONGEST_KEY = 16_000  # characters; a cloud's token can have thousands
_CLAUDE_PLAN_TOKENS = ("sk-ant-oat", "sk-ant-ort")


def account_at(provider: str, settings: Settings, env: Mapping[str, str]) -> Account:
    """Raises ConfigError for a provider that there is no logging in to."""
    if len(provider) > _LONGEST_NAME and provider not in settings.providers:
        raise ConfigError("That is no provider's name. If it is a key: name the provider, and the key is asked for.")
    return Account(provider, "", profile(provider, "", settings.providers), settings, env)


async def pick_provider(settings: Settings, ask: Approve) -> str:
    """Empty if the user picks none."""
    found = {name: profile(name, "", settings.providers) for name in built_in() | settings.providers}
    return (await ask(questions.about_provider(found))).choice


async def log_in(account: Account, ask: Approve) -> str:
    """Get a key or a sign-in from the user, and store it. Gives what to tell them, or nothing if they gave up."""
    if account.profile.route == "chatgpt":
        return await _sign_in(account, ask)
    account.require_address()
    complaint = ""
    while True:
        answer = await ask(questions.about_key(account.provider, account.profile, account.origin, complaint))
        if not answer.allow:
            return ""
        try:
            return store_key(account, answer.feedback)
        except ConfigError as error:
            complaint = str(error)


def store_key(account: Account, typed: str) -> str:
    account.require_address()
    key = typed.strip()
    if key.startswith(_CLAUDE_PLAN_TOKENS):
        raise ConfigError(f"That is a Claude plan's token, and was not stored. {NO_CLAUDE_PLAN}")
    if not key:
        raise ConfigError("The key is empty. Paste it again.")
    if not (key.isascii() and key.isprintable()) or " " in key or len(key) > _LONGEST_KEY:
        raise ConfigError("That has a space or a stray character in it, or is too long. Paste the key alone.")
    store = account.store
    store.put(account.provider, Credential(account.origin, key))
    store.entered.add(account.provider)
    told = f"The key for {account.provider} is stored in {store.folder}, which only you can read."
    if outranking := _outranking(account, key):
        told += f" A new run uses {outranking} in its place, for as long as that is set."
    return told


async def log_out(store: CredentialStore, provider: str) -> str:
    """Forget a provider's credential. Gives what to tell the user."""
    stored = store.providers()
    if not provider and len(stored) == 1:
        provider = stored[0]
    if provider not in stored:
        if not stored:
            return "Nothing is stored. A key in the environment or in config.toml stays until you remove it there."
        wrong = f"Nothing is stored for {provider!r}.{nearest(provider, stored)} " if provider else ""
        raise ConfigError(f"{wrong}Name one of: {', '.join(stored)}.")
    async with store.locked(provider):  # or a renewal under way would put it back
        credential = None
        with suppress(ConfigError):  # a damaged file goes too
            credential = store.get(provider)
        store.remove(provider)
    told = f"Logged out of {provider}."
    if credential and credential.sign_in and credential.is_usable:
        from keepwarm.providers.chatgpt import tokens

        if not await tokens.revoke(credential.sign_in):
            told += " OpenAI did not confirm that the tokens are void: disconnect Keepwarm in ChatGPT's settings."
    return told


async def in_browser(
    who: str, address: str, callback: asyncio.Future[str], ask: Approve, env: Mapping[str, str]
) -> str | None:
    """The address that a sign-in ends at: as the browser brings it, or as the user pastes it. None if they give up."""
    from keepwarm.providers.callback import open_browser

    withheld = key_variables(Settings())
    open_browser(address, {name: value for name, value in env.items() if name not in withheld})
    pasted = asyncio.create_task(_pasted(who, address, ask))
    either: list[asyncio.Future[str] | asyncio.Future[str | None]] = [callback, pasted]
    try:
        await asyncio.wait(either, timeout=PATIENCE, return_when=asyncio.FIRST_COMPLETED)
        if callback.done():
            return callback.result()
        if pasted.done():
            return pasted.result()
        raise KeepwarmError(f"The sign-in was not finished within {PATIENCE / 60:g} minutes.")
    finally:
        pasted.cancel()
        await asyncio.wait([pasted])


class Relogin:
    """Answers a refusal of the credentials, so that the turn can go on."""

    def __init__(
        self, account: Callable[[], Account], reconnect: Callable[[], bool], asking: Questions, emit: Emit
    ) -> None:
        """`reconnect` takes up the credentials as they now are, and says whether those are others."""
        self._account = account
        self._reconnect = reconnect
        self._asking = asking
        self._emit = emit

    async def mend(self, error: ProviderError) -> None:
        """Returns if the request is worth sending again. Otherwise raises, with the command that would mend it."""
        account = self._account()
        refused = account.store.get(account.provider)
        if self._reconnect():
            return  # the user has logged in elsewhere meanwhile
        if account.given_key.startswith(_CLAUDE_PLAN_TOKENS):
            cause = f"{error.cause} The key is a Claude plan's token."
            error = ProviderError(cause, "credentials", remedy=NO_CLAUDE_PLAN)
        if self._asking.can_ask("account"):
            async with self._asking.alone() as ask:
                # While this waited, they may have answered the same question for another subagent.
                if account.store.get(account.provider) != refused or await self._asked(account, error, ask):
                    self._reconnect()
                    return
        sent_stored_key = refused and refused.key and refused.key == account.key and not account.given_token
        if error.status is not None and sent_stored_key:
            raise ProviderError(error.cause, "credentials", remedy=f"Run `keepwarm login {account.provider}`.")
        if error.status is not None and refused and refused.key and (source := _outranking(account, refused.key)):
            remedy = f"The key came from {source}. Mend that, or remove it to use the stored key."
            raise ProviderError(error.cause, "credentials", remedy=remedy)
        raise error

    async def _asked(self, account: Account, error: ProviderError, ask: Approve) -> bool:
        has_own_sign_in = account.profile.like and not account.profile.on_plan
        reason = str(error) if has_own_sign_in else error.cause  # a cloud's remedy is not among the answers
        while True:
            answer = await ask(questions.about_refused_credentials(account.provider, account.profile, reason))
            if not answer.allow:
                return False
            if answer.choice == questions.TRY_AGAIN:
                return True
            try:
                if told := await log_in(account, ask):
                    self._emit(Notice(told))
                    return True
            except KeepwarmError as failure:
                reason = str(failure)


async def _sign_in(account: Account, ask: Approve) -> str:
    from keepwarm.providers.callback import listening
    from keepwarm.providers.chatgpt.sign_in import CALLBACK_PATH, Attempt

    async with listening() as listener:
        attempt = Attempt(account.store, account.provider, account.env, listener.origin + CALLBACK_PATH)
        try:
            callback = await in_browser("ChatGPT", attempt.address(), listener.callback, ask, account.env)
            if callback is None:
                return ""
            sign_in = await attempt.finish(callback)
        except KeepwarmError as error:
            raise KeepwarmError(f"{error} To try again, run `keepwarm login {account.provider}`.") from None
    who = f" as {sign_in.email}" if sign_in.email else ""
    return f"Signed in to ChatGPT{who}. Requests to {account.provider} count against your plan: see {USAGE_PAGE}."


async def _pasted(who: str, address: str, ask: Approve) -> str | None:
    from keepwarm.providers.callback import is_answer

    question = questions.about_sign_in(who, address)
    while True:
        answer = await ask(question)
        if not answer.allow:
            return None
        pasted = "".join(answer.feedback.split())  # a terminal may have broken it into lines
        if is_answer(pasted):
            return pasted
        question = questions.about_wrong_paste()


def _outranking(account: Account, key: str) -> str:
    """The setting or variable whose key a later run would take before the stored one."""
    if account.settings.api_key:
        origin = "KEEPWARM_API_KEY" if account.variable("KEEPWARM_API_KEY") else "the api_key in config.toml"
        return "" if account.settings.api_key == key else origin
    variables = (account.profile.token_variable, *account.profile.key_variables)
    return next((name for name in variables if account.variable(name) not in ("", key)), "")
