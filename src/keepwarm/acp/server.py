"""The protocol's methods."""

import asyncio
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import acp
from acp import RequestError, schema
from msgspec.structs import replace

from keepwarm.acp import content
from keepwarm.acp.session import EditorSession
from keepwarm.agent.agent import Agent
from keepwarm.agent.options import Options
from keepwarm.agent.questions import Approve
from keepwarm.assembly import open_agent
from keepwarm.config.load import Layer
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.permissions.policy import Mode
from keepwarm.posix import on_signals
from keepwarm.version import __version__

_OFFERED = [
    schema.SessionMode(id="ask", name="Ask", description="Ask before a change or a command"),
    schema.SessionMode(id="accept-edits", name="Accept edits", description="Change the project's files without asking"),
    schema.SessionMode(id="plan", name="Plan", description="Explore, then propose a plan"),
    schema.SessionMode(id="readonly", name="Read only", description="Change nothing"),
]
_MODES = [cast(Mode, mode.id) for mode in _OFFERED]
_WRONG_PARAMETERS, _FAILED = -32602, -32603


class EditorServer:
    """The SDK answers "method not found" for whatever is not here."""

    def __init__(self, env: Mapping[str, str], flags: Layer, options: Options, trust: bool) -> None:
        self._env = env
        self._flags = flags
        self._options = options
        self._trust = trust
        self._sessions: dict[str, EditorSession] = {}

    async def serve(self) -> None:
        """Until the editor closes the input, or sends a signal."""
        serving = asyncio.create_task(acp.run_agent(cast(acp.Agent, self)))
        on_signals(asyncio.get_running_loop(), serving.cancel)
        try:
            with suppress(asyncio.CancelledError):
                await serving
        finally:
            await asyncio.gather(*(session.close() for session in self._sessions.values()))

    def on_connect(self, conn: acp.Client) -> None:
        self._client = conn

    async def initialize(self, protocol_version: int, **_: Any) -> schema.InitializeResponse:
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
            session_capabilities=schema.SessionCapabilities(close=schema.SessionCloseCapabilities()),
        )
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=capabilities,
            agent_info=schema.Implementation(name="keepwarm", title="Keepwarm", version=__version__),
        )

    async def new_session(self, cwd: str, mcp_servers: list[Any] | None = None, **_: Any) -> schema.NewSessionResponse:
        agent = await self._open(cwd, mcp_servers, resume=False)
        return schema.NewSessionResponse(session_id=agent.session.id, modes=_modes(agent))

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: list[Any] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        await self.close_session(session_id)
        return schema.LoadSessionResponse(modes=_modes(await self._open(cwd, mcp_servers, resume=session_id)))

    async def close_session(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.pop(session_id, None):
            await session.close()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        if mode_id not in _MODES:
            raise RequestError(_WRONG_PARAMETERS, f"There is no mode {mode_id!r}. Use one of: {', '.join(_MODES)}.")
        self._session(session_id).agent.set_mode(mode_id)

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _explained():
            return schema.PromptResponse(stop_reason=await self._session(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session_id in self._sessions:
            self._sessions[session_id].cancel()

    async def _open(self, cwd: str, servers: list[Any] | None, resume: str | bool) -> Agent:
        def opened(approve: Approve) -> Agent:
            options = replace(self._options, approve=approve)
            given = content.servers(servers)
            return open_agent(
                Path(cwd), self._env, self._flags, options, resume=resume, trust=self._trust, servers=given
            )

        with _explained():
            if not (os.path.isabs(cwd) and os.path.isdir(cwd)):
                raise ConfigError(f"{cwd!r} is not the absolute path of a folder. Open a project in the editor first.")
            session = EditorSession(self._client, opened)
            self._sessions[session.agent.session.id] = session
            await session.start(replay=bool(resume))
        return session.agent

    def _session(self, session_id: str) -> EditorSession:
        if session_id not in self._sessions:
            raise RequestError(_WRONG_PARAMETERS, f"Session {session_id!r} is not open. Load it, or start a new one.")
        return self._sessions[session_id]


@contextmanager
def _explained() -> Iterator[None]:
    """An editor shows an error's message, and the SDK's would say only "Internal error"."""
    try:
        yield
    except (KeepwarmError, OSError) as error:
        raise RequestError(_WRONG_PARAMETERS if isinstance(error, ConfigError) else _FAILED, str(error)) from None


def _modes(agent: Agent) -> schema.SessionModeState:
    return schema.SessionModeState(current_mode_id=agent.mode, available_modes=_OFFERED)
