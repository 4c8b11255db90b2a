"""How long a search for tools waits for servers that are still starting."""

import asyncio
import re

from keepwarm.extensions.mcp.server import McpServer

_GRACE = 2.0  # seconds more for the others, once a server has what is asked for


async def wait_for_search(servers: list[McpServer], query: str) -> list[str]:
    """Wait for all, unless one that is up seems to have the tool. Returns the names of those not waited for."""
    words = _words(query) - {"mcp"}
    waiting = {asyncio.create_task(server.settled()): server for server in servers}
    named = [task for task, server in waiting.items() if words & _words(server.name)]
    pending = set(waiting)
    try:
        while pending and not any(_offers(server, words) for server in servers):
            _, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.gather(*named)
        _, pending = await asyncio.wait(waiting, timeout=_GRACE)
    finally:
        for task in waiting:
            task.cancel()
    return sorted(waiting[task].name for task in pending)


def _offers(server: McpServer, words: set[str]) -> bool:
    return bool(server.catalogue and words & _words(" ".join(server.catalogue.tools)))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))
