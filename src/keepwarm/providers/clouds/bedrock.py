"""Claude on Amazon Bedrock, through its Messages endpoint: with a Bedrock key, or signed with AWS credentials."""

import asyncio
from typing import Any

from keepwarm.dialects import DIALECTS
from keepwarm.errors import ConfigError
from keepwarm.providers.clouds import base
from keepwarm.providers.route import Account, Outgoing

_SERVICE = "bedrock-mantle"
_SIGN_IN = "aws sso login"


class BedrockRoute:
    def __init__(self, account: Account) -> None:
        self._account = account
        self._key = account.key
        self._credentials: Any = None  # botocore's, which renew themselves
        self._signed_with: object = None
        if not self._key:
            base.require(account, "botocore", "botocore", "bedrock")
        needs_region = not (self._key and account.base_url)
        self._region = _region(account) if needs_region else ""
        address = account.base_url or f"https://{_SERVICE}.{self._region}.api.aws/anthropic"
        self.url = account.url(DIALECTS["messages"].path, address)
        self.headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self.remedy = "" if self._key else _remedy(account)

    async def prepare(self, request: Outgoing) -> Outgoing:
        if self._key:
            return request
        credentials = await self._current()
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        signed = AWSRequest(method="POST", url=request.url, headers=request.headers, data=request.body)
        SigV4Auth(credentials, _SERVICE, self._region).add_auth(signed)
        self._signed_with = credentials
        return request.with_headers(dict(signed.headers))

    async def renew(self, refused: Outgoing) -> bool:
        """The user may have signed in again, or a tool may have rewritten the credentials file."""
        if self._key:
            return False
        self._credentials = None
        return bool(await self._current() != self._signed_with)

    async def _current(self) -> Any:
        try:
            frozen = await asyncio.to_thread(self._frozen)
        except Exception as error:  # botocore runs programs and parses files, and passes on whatever those raise
            self._credentials = None
            raise base.no_credentials(self._account, error, _SIGN_IN) from None
        self._account.store.remember(frozen.secret_key, frozen.token or "")
        return frozen

    def _frozen(self) -> Any:
        if self._credentials is None:
            self._credentials = _credentials(self._account)
        return self._credentials.get_frozen_credentials()


def _remedy(account: Account) -> str:
    if account.variable("AWS_ACCESS_KEY_ID"):
        return "The credentials came from the AWS key variables. Export new ones, or unset them to use a profile."
    return f"Run `{_SIGN_IN}`, or mend the profile with `aws configure`."


def _credentials(account: Account) -> Any:
    from botocore.credentials import Credentials
    from botocore.exceptions import NoCredentialsError

    # botocore sees only the process's environment, and a program may have given this session another.
    key_id = account.variable("AWS_ACCESS_KEY_ID")
    secret = account.variable("AWS_SECRET_ACCESS_KEY")
    if key_id and secret:
        return Credentials(key_id, secret, account.variable("AWS_SESSION_TOKEN") or None)
    found = _session(account).get_credentials()
    if found is None:
        raise NoCredentialsError
    return found


def _session(account: Account) -> Any:
    from botocore.session import Session

    return Session(profile=account.variable("AWS_PROFILE") or None)


def _region(account: Account) -> str:
    region = account.profile.region or _region_of_aws_profile(account)
    if not region:
        raise base.no_region(account, "us-east-1")
    return base.host_label(region, "an AWS region")


def _region_of_aws_profile(account: Account) -> str:
    if not base.is_installed("botocore"):
        return ""
    from botocore.exceptions import BotoCoreError

    try:
        return str(_session(account).get_config_variable("region") or "")
    except BotoCoreError as error:
        raise ConfigError(f"The AWS settings cannot be read: {error}. Mend them with `aws configure`.") from None
