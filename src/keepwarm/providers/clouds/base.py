"""What the clouds' routes share: names that become part of a host, optional libraries and tokens that expire."""

import asyncio
import logging
import re
import time
from collections.abc import Callable
from importlib.util import find_spec

from msgspec import Struct

from keepwarm.errors import ConfigError
from keepwarm.providers.failures import ProviderError
from keepwarm.providers.route import Account, NoProvider, Outgoing

_MARGIN = 120  # seconds of a token's life that are left unused
_LONGEST_QUOTE = 400  # characters of a library's message


def host_label(value: str, what: str) -> str:
    """Checked, since a dot or a slash in it would send the credentials to another host."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9-]*", value):
        raise ConfigError(f"{value!r} cannot be {what}: that has only letters, digits and '-'.")
    return value


def no_region(account: Account, example: str) -> ConfigError:
    return ConfigError(
        f"{account.provider} needs a region. Run `export {account.profile.region_variables[0]}={example}` with your "
        f"own, or set region under [providers.{account.provider}] in config.toml."
    )


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package is missing too
        return False


def require(account: Account, module: str, package: str, extra: str) -> None:
    """Raises NoProvider unless the cloud's library is there. It does not import it."""
    if not is_installed(module):
        raise NoProvider(
            f"{account.provider} has no key, and the cloud's own credentials need {package}, which is not installed. "
            f"Run `pip install '.[{extra}]'` in Keepwarm's source folder, "
            f"or store a key with `keepwarm login {account.provider}`."
        )
    logger = logging.getLogger(module.partition(".")[0])
    if not logger.handlers:  # its warnings would otherwise go to the terminal
        logger.addHandler(logging.NullHandler())


def no_credentials(account: Account, error: Exception, command: str) -> ProviderError:
    reason = " ".join(str(error).split())[:_LONGEST_QUOTE].rstrip(".") or type(error).__name__
    remedy = f"Run `{command}`, or store a key with `keepwarm login {account.provider}`."
    return ProviderError(f"There are no credentials for {account.provider}: {reason}. {remedy}", "credentials")


class Token(Struct, frozen=True):
    value: str
    expires_at: float

    def __repr__(self) -> str:
        return "Token()"


class Bearer:
    """A token from a cloud's library, fetched again when it is about to expire or has been refused."""

    def __init__(self, account: Account, fetch: Callable[[], Token], command: str) -> None:
        """`fetch` may block. `command` is how the user signs in to that cloud."""
        self._account = account
        self._fetch = fetch
        self._command = command
        self._token: Token | None = None

    async def sign(self, request: Outgoing) -> Outgoing:
        token = self._token
        if token is None or token.expires_at - _MARGIN < time.time():
            token = await self._fetched()
        return request.with_headers({"authorization": f"Bearer {token.value}"})

    async def renew(self, refused: Outgoing) -> bool:
        token = await self._fetched()
        return refused.headers.get("authorization") != f"Bearer {token.value}"

    async def _fetched(self) -> Token:
        try:
            self._token = await asyncio.to_thread(self._fetch)
        except Exception as error:  # the libraries run programs and parse files, and pass on whatever those raise
            raise no_credentials(self._account, error, self._command) from None
        self._account.store.remember(self._token.value)
        return self._token
