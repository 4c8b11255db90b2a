"""Fetch a web page as text, within bounds, with permission for each host."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable
from contextlib import aclosing

import httpx2

from keepwarm.errors import ConfigError, ToolError
from keepwarm.proxies import Connections
from keepwarm.version import __version__
from keepwarm.workspace.pages import decoded, readable, shortened

_MOST_REDIRECTS = 5
_MOST_SECONDS = 30.0
_MOST_BYTES = 2_000_000
_MOST_CHARACTERS = 100_000
_HEADERS = {
    "User-Agent": f"keepwarm/{__version__}",
    "Accept": "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5",
    "Accept-Encoding": "gzip",
}
_TEXT_ENDINGS = ("json", "xml", "javascript", "yaml", "toml", "x-sh", "octet-stream")


async def fetch(url: str, permit: Callable[[str], Awaitable[None]], *, whole: bool = False) -> str:
    """The text at a URL. `permit` is awaited before each new host is contacted, and raises to refuse.

    With `whole`, it is all of the text or an error.
    """
    permitted = set()
    seconds_left = _MOST_SECONDS
    clock = asyncio.get_running_loop().time
    async with httpx2.AsyncClient(headers=_HEADERS, timeout=None, transport=Connections()) as client:
        target = url
        for _ in range(_MOST_REDIRECTS + 1):
            address = _address(target)
            host = address.netloc.decode()
            if host not in permitted:
                await permit(host)
                permitted.add(host)
            started = clock()  # the time that the user takes to answer does not count
            try:
                async with asyncio.timeout(seconds_left), client.stream("GET", address) as response:
                    if response.next_request is None:
                        return await _text(response, whole)
                    target = str(response.next_request.url)
            except TimeoutError:
                raise ToolError(f"{address} did not arrive within {_MOST_SECONDS:g} s. Try again later.") from None
            except (httpx2.HTTPError, httpx2.InvalidURL, zlib.error, UnicodeError, ConfigError) as error:
                raise ToolError(f"{address} could not be fetched: {error or type(error).__name__}.") from error
            seconds_left -= clock() - started
    raise ToolError(f"{url} redirects more than {_MOST_REDIRECTS} times. Try another address.")


def _address(url: str) -> httpx2.URL:
    try:
        address = httpx2.URL(url.strip())
        named = address.host and "%" not in address.host
        if address.scheme in ("http", "https") and named and 0 <= (address.port or 0) < 65536:
            return address
    except (httpx2.InvalidURL, UnicodeError):
        pass
    raise ToolError(f"{url[:200]!r} is not a web address. Give a full URL that starts with http:// or https://.")


async def _text(response: httpx2.Response, whole: bool) -> str:
    if not response.is_success:
        raise ToolError(f"{response.url} answered {response.status_code} {response.reason_phrase}.")
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if not (kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS)):
        raise ToolError(f"{response.url} is {kind}, not text. Download it with a command if you need it.")
    body = await _body(response)
    is_html = "html" in kind
    text = decoded(body[:_MOST_BYTES], response.charset_encoding, is_html)
    if "\0" in text:
        raise ToolError(f"{response.url} is binary, not text. Download it with a command if you need it.")
    is_cut = len(body) > _MOST_BYTES
    if is_html:
        html = shortened(text)
        is_cut = is_cut or len(html) < len(text)
        text = await asyncio.to_thread(readable, html, str(response.url))
    if whole and is_cut:
        raise ToolError(f"{response.url} is too large to fetch whole. Download it with a command.")
    if whole:
        return text
    if is_cut or len(text) > _MOST_CHARACTERS:
        return f"{text[:_MOST_CHARACTERS]}\n\n[The page is cut here. Download it with a command for the rest.]"
    return text if text.strip() else "[The page has no text. It may need JavaScript.]"


async def _body(response: httpx2.Response) -> bytes:
    """The body, up to just over the limit. It is inflated here, since one small chunk can hold gigabytes."""
    packing = response.headers.get("content-encoding", "identity").lower()
    if packing not in ("identity", "gzip", "deflate"):
        raise ToolError(f"{response.url} is compressed with {packing}, which was not asked for. Try a command.")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    body = bytearray()
    async with aclosing(response.aiter_raw()) as chunks:
        async for chunk in chunks:
            body += chunk if packing == "identity" else inflater.decompress(chunk, _MOST_BYTES + 1 - len(body))
            if len(body) > _MOST_BYTES or inflater.eof:
                break
    return bytes(body)
