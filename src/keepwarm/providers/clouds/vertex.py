"""Claude on Google's Vertex AI, where the model is named in the address and the API's version in the body."""

import math
from datetime import UTC
from typing import Any
from urllib.parse import quote

from keepwarm.dialects import variants
from keepwarm.errors import ConfigError
from keepwarm.providers.clouds import base
from keepwarm.providers.route import Account, Outgoing

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_FIRST_VERSION = "vertex-2023-10-16"  # for a profile that names none
_SIGN_IN = "gcloud auth application-default login"
_PROJECT_VARIABLES = ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")
_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


class VertexRoute:
    def __init__(self, account: Account) -> None:
        if not account.profile.region:
            raise base.no_region(account, "global")
        self._account = account
        self._region = base.host_label(account.profile.region, "a Google Cloud region")
        self._project = account.profile.project or account.variable(*_PROJECT_VARIABLES)
        host = _HOSTS.get(self._region, f"{self._region}-aiplatform.googleapis.com")
        self.url = account.url("", account.base_url or f"https://{host}/v1")
        self.headers: dict[str, str] = {}
        self._bearer: base.Bearer | None = None
        if account.key:
            self.headers["Authorization"] = f"Bearer {account.key}"
            self.remedy = "The key is an access token, which lasts about an hour. Give a new one."
            self._check_project()
        else:
            base.require(account, "google.auth", "google-auth", "vertex")
            self._bearer = base.Bearer(account, self._token, _SIGN_IN)
            self.remedy = f"Run `{_SIGN_IN}`."

    async def prepare(self, request: Outgoing) -> Outgoing:
        if self._bearer:
            request = await self._bearer.sign(request)  # first, as the credentials may name the project
        self._check_project()
        headers = dict(request.headers)
        moved = variants.for_vertex(request.body, headers.pop("anthropic-version", _FIRST_VERSION))
        return Outgoing(self._address("streamRawPredict" if moved.streams else "rawPredict"), headers, moved.body)

    async def renew(self, refused: Outgoing) -> bool:
        return self._bearer is not None and await self._bearer.renew(refused)

    def _address(self, method: str) -> str:
        project = quote(self._project, safe=":")
        model = quote(self._account.model, safe="@")
        path = f"/projects/{project}/locations/{self._region}/publishers/anthropic/models/{model}:{method}"
        return self._account.url(path, self.url)

    def _check_project(self) -> None:
        if not self._project:
            raise ConfigError(
                f"{self._account.provider} needs a Google Cloud project. Run `export {_PROJECT_VARIABLES[0]}=ID` with "
                f"your own, or set project under [providers.{self._account.provider}] in config.toml."
            )

    def _token(self) -> base.Token:
        """The credentials are read anew each time, in case the user has signed in again."""
        import google.auth
        from google.auth.transport.requests import Request

        found: Any = google.auth.default(scopes=[_SCOPE])
        credentials, project = found
        credentials.refresh(Request())
        self._project = self._project or project or ""
        expiry = credentials.expiry  # in UTC, without saying so
        return base.Token(credentials.token, expiry.replace(tzinfo=UTC).timestamp() if expiry else math.inf)
