"""A real server of the `mcp` package with its OAuth on, in a thread. Only the user's consent is scripted."""

import asyncio
import secrets
import socket
import threading
import time

import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

from harness import PNG, wait_for


class Authority:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued = 0
        self.consents = True

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        if not self.consents:
            return construct_redirect_uri(str(params.redirect_uri), error="access_denied", state=params.state)
        code = secrets.token_hex(16)
        asked = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 300, **asked
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(client, authorization_code.scopes, authorization_code.resource)

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        del self.refresh[refresh_token.token]
        return self._issue(client, scopes, refresh_token.resource)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, client, scopes, resource):
        self.issued += 1
        access, refresh = f"mcp-access-token-{self.issued}", f"mcp-refresh-token-{self.issued}"
        common = {"client_id": client.client_id, "scopes": scopes, "resource": resource}
        self.access[access] = AccessToken(token=access, **common)
        self.refresh[refresh] = RefreshToken(token=refresh, **common)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(scopes))


def _offer(mcp, authority):
    @mcp.tool()
    def add(a: int, b: int) -> int:
        return a + b

    @mcp.tool()
    def tokens() -> str:
        return " ".join([*authority.access, *authority.refresh])

    @mcp.prompt()
    def review(path: str, focus: str = "anything") -> str:
        """Review a file."""
        return f"Review {path}, looking for {focus}."

    @mcp.resource("notes://today", description="What to do today")
    def today() -> str:
        return "Water the plants."

    @mcp.resource("notes://picture", mime_type="image/png")
    def picture() -> bytes:
        return PNG

    @mcp.resource("file:///vault/{name}")
    def file(name: str) -> str:
        return "Private words."

    @mcp.resource("people://{name}")
    def person(name: str) -> str:
        return f"{name} is here."


class GuardedServer:
    def __init__(self, transport="http", registers=True, holds_first=False):
        self.holding = threading.Event()  # the first request waits while this is set
        self._holds_next = holds_first
        self.authority = Authority()
        self._listener = socket.create_server(("127.0.0.1", 0))
        origin = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"{origin}/{'sse' if transport == 'sse' else 'mcp'}"
        self.entry = {"type": transport, "url": self.url}
        settings = AuthSettings(
            issuer_url=origin,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["notes"],
            client_registration_options=ClientRegistrationOptions(enabled=registers, default_scopes=["notes"]),
            revocation_options=RevocationOptions(enabled=True),
        )
        mcp = MCPServer("notes", auth_server_provider=self.authority, auth=settings)
        _offer(mcp, self.authority)
        self._app = mcp.sse_app() if transport == "sse" else mcp.streamable_http_app()
        config = uvicorn.Config(self._serve, interface="asgi3", log_config=None, timeout_graceful_shutdown=0)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],), daemon=True)
        self._thread.start()
        wait_for(lambda: self._server.started)

    async def _serve(self, scope, receive, send):
        if scope["type"] == "http" and self._holds_next:
            self._holds_next = False
            self.holding.set()
            while self.holding.is_set():
                await asyncio.sleep(0.01)
        await self._app(scope, receive, send)

    def close(self):
        self._server.should_exit = True
        self._thread.join(30)
