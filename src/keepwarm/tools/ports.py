"""Showing the user a server that runs in the sandbox."""

from keepwarm.errors import ToolError
from keepwarm.tools.base import Arguments, BaseTool, Context


class _OpenPort(Arguments, frozen=True):
    port: int


class OpenPort(BaseTool[_OpenPort]):
    name = "open_port"
    description = "Let the user's browser reach a server that runs in the sandbox."
    arguments = _OpenPort

    async def run(self, args: _OpenPort, context: Context) -> str:
        if not 0 < args.port < 65536:
            raise ToolError(f"{args.port} is not a port. Give the number that the server listens on.")
        outer = context.workspace.sandbox.network.open_port(args.port)
        return f"Until Keepwarm exits, http://127.0.0.1:{outer} leads to port {args.port} in the sandbox."
