"""Microsoft's two: Claude in Foundry, and Azure OpenAI. Each takes a key, a given Entra token or azure-identity's."""

import re
from functools import partial
from urllib.parse import urlsplit

from keepwarm.dialects import DIALECTS
from keepwarm.errors import ConfigError
from keepwarm.providers.clouds import base
from keepwarm.providers.route import Account, Outgoing, Route

_SIGN_IN = "az login"
_RESOURCE_VARIABLE = "ANTHROPIC_FOUNDRY_RESOURCE"
_TARGET = re.compile(r"/anthropic/v1(/messages)?|/openai/(deployments/.+|(v1/)?responses|v1/chat/completions)")


class _AzureRoute:
    def __init__(self, account: Account, url: str, key_headers: tuple[str, ...], scope: str) -> None:
        self.url = url
        self.headers: dict[str, str] = {}
        self.remedy = ""
        self._bearer: base.Bearer | None = None
        if account.given_token:
            self.headers = {"Authorization": f"Bearer {account.given_token}"}
            self.remedy = f"The token came from {account.profile.token_variable}. Export a new one, or unset it."
        elif account.key:
            self.headers = dict.fromkeys(key_headers, account.key)
        else:
            base.require(account, "azure.identity", "azure-identity", "azure")
            self._bearer = base.Bearer(account, partial(_entra_token, scope), _SIGN_IN)
            self.remedy = f"Run `{_SIGN_IN}`."

    async def prepare(self, request: Outgoing) -> Outgoing:
        return await self._bearer.sign(request) if self._bearer else request

    async def renew(self, refused: Outgoing) -> bool:
        return self._bearer is not None and await self._bearer.renew(refused)


def foundry(account: Account) -> Route:
    address = account.base_url
    if not address:
        resource = account.variable(_RESOURCE_VARIABLE)
        if not resource:
            raise ConfigError(
                f"{account.provider} needs a resource. Run `export {_RESOURCE_VARIABLE}=NAME` with your own, "
                "or set base_url to https://NAME.services.ai.azure.com/anthropic."
            )
        address = f"https://{base.host_label(resource, 'the name of a Foundry resource')}.services.ai.azure.com"
    url = _url(account, address, "/anthropic")
    return _AzureRoute(account, url, ("x-api-key", "api-key"), "https://ai.azure.com/.default")


def openai(account: Account) -> Route:
    address = account.base_url
    if not address:
        raise ConfigError(
            f"{account.provider} needs an address. Run `export {account.profile.url_variable}="
            "https://NAME.openai.azure.com` with your own, or set base_url to that with /openai/v1 after it."
        )
    url = _url(account, address, "/openai/v1")
    return _AzureRoute(account, url, ("api-key",), "https://cognitiveservices.azure.com/.default")


def _url(account: Account, address: str, root: str) -> str:
    """The portal shows a resource's address without the API's `root`, or a target that goes on past it."""
    parts = urlsplit(account.url("", address))
    is_bare = f"{root}/".startswith(f"{parts.path}/")
    if is_bare:
        parts = parts._replace(path=root)
    elif _TARGET.fullmatch(parts.path):
        parts = parts._replace(path=root, query="")  # its api-version is that of an older API
    return account.url(DIALECTS[account.profile.dialect].path, parts.geturl())


def _entra_token(scope: str) -> base.Token:
    from azure.identity import DefaultAzureCredential

    with DefaultAzureCredential() as credential:
        found = credential.get_token(scope)
    return base.Token(found.token, found.expires_on)
