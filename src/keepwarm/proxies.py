"""Reaching each address through the proxy, if any, that the usual variables name for it."""

import ssl
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit

import httpx2
import socksio

from keepwarm.errors import ConfigError


class Connections(httpx2.AsyncBaseTransport):
    """The transport for every HTTP client of ours. httpx's own would proxy loopback, and fail on `socks://`."""

    def __init__(self, limits: httpx2.Limits | None = None) -> None:
        self._limits = limits or httpx2.Limits()
        self._by_origin: dict[str, httpx2.AsyncHTTPTransport] = {}

    def to(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
        """Raises ConfigError if the variables cannot be used. Nothing is sent."""
        origin = f"{url.scheme}://{url.netloc.decode()}"
        if origin not in self._by_origin:
            # Loading certificates is a large part of start-up. Plain HTTP gets a context that trusts nobody.
            verify = url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            try:
                transport = httpx2.AsyncHTTPTransport(verify=verify, limits=self._limits, proxy=proxy_for(origin))
            except (OSError, ValueError, httpx2.InvalidURL) as error:
                raise ConfigError(f"HTTPS_PROXY, SSL_CERT_FILE or a related variable cannot be used: {error}") from None
            self._by_origin[origin] = transport
        return self._by_origin[origin]

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            return await self.to(request.url).handle_async_request(request)
        except socksio.SOCKSError as error:
            raise httpx2.ProxyError(f"the proxy does not answer in SOCKS 5 ({error})") from None

    async def aclose(self) -> None:
        while self._by_origin:
            _, transport = self._by_origin.popitem()
            await transport.aclose()


def proxy_for(url: str) -> str | None:
    """The proxy's URL. An address on this machine has none, since a proxy would take it for its own."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    if _is_this_machine(host):
        return None

    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(f"{host}:{parts.port}" if parts.port else host):
        return None
    if any(_covers(entry.strip(), host) for entry in proxies.get("no", "").split(",")):
        return None
    scheme, separator, address = proxy.partition("://")
    if not separator:
        return f"http://{proxy}"
    if scheme == "socks":  # as desktops write it
        return f"socks5://{address}"
    return proxy


def _is_this_machine(host: str) -> bool:
    with suppress(ValueError):
        address = ip_address(host)
        return address.is_loopback or address.is_unspecified
    return host.rstrip(".").rpartition(".")[2] == "localhost"


def _covers(entry: str, host: str) -> bool:
    """The forms of NO_PROXY that the standard library leaves out: `*` in a list, `*.example.com` and `10.0.0.0/8`."""
    if entry.startswith("*"):
        return host.endswith(entry[1:].lower())
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry, strict=False)
    return False
