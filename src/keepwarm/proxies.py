"""Which proxy, if any, the usual variables name for an address."""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit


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
