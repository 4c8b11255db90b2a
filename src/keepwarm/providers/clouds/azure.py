"""Microsoft's two: Claude in Foundry, and Azure OpenAI. Each takes a key, a given Entra token or azure-identity's."""

from functools import partial
from urllib.parse import urlsplit

from keepwarm.dialects import DIALECTS
from keepwarm.errors import ConfigError
from keepwarm.providers.clouds import base
from keepwarm.providers.route import Account, Outgoing, Route

_RESOURCE_VARIABLE = "ANTHROPIC_FOUNDRY_RESOURCE"


class _AzureRoute:
    def __init__(self, account: Account, url: str, key_headers: tuple[str, ...], scope: str) -> None:
        self.url = url
        self.headers: dict[str, str] = {}
        self._bearer: base.Bearer | None = None
        if account.given_token:
            self.headers = {"Authorization": f"Bearer {account.given_token}"}
        elif account.key:
            self.headers = dict.fromkeys(key_headers, account.key)
        else:
            base.require(account, "azure.identity", "azure-identity", "azure")
            self._bearer = base.Bearer(account, partial(_entra_token, scope), "az login")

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
    url = account.url(_missing(account, address, "/anthropic") + DIALECTS["messages"].path, address)
    return _AzureRoute(account, url, ("x-api-key", "api-key"), "https://ai.azure.com/.default")


def openai(account: Account) -> Route:
    address = account.base_url
    if not address:
        raise ConfigError(
            f"{account.provider} needs an address. Run `export {account.profile.url_variable}="
            "https://NAME.openai.azure.com` with your own, or set base_url to that with /openai/v1 after it."
        )
    url = account.url(_missing(account, address, "/openai/v1") + DIALECTS["responses"].path, address)
    return _AzureRoute(account, url, ("api-key",), "https://cognitiveservices.azure.com/.default")


def _missing(account: Account, address: str, root: str) -> str:
    """What an address lacks of the API's root. The portal shows a resource's address without it."""
    path = urlsplit(account.url("", address)).path
    return root.removeprefix(path) if f"{root}/".startswith(f"{path}/") else ""


def _entra_token(scope: str) -> base.Token:
    from azure.identity import DefaultAzureCredential

    with DefaultAzureCredential() as credential:
        found = credential.get_token(scope)
    return base.Token(found.token, found.expires_on)
