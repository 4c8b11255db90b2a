"""Where a request goes, and as whom."""

import json
import socket
import socketserver
import threading
from contextlib import suppress

import pytest
from msgspec.structs import replace

from harness import breaks
from keepwarm.bench.server import Call, Fail, Server
from keepwarm.providers import route
from keepwarm.proxies import proxy_for


class Rotating:
    """Has a token that changes when it is refused, and puts the model into the URL."""

    remedy = ""

    def __init__(self, account):
        self.url, self.headers, self.serial = account.url("/chat/completions"), {}, 0

    async def prepare(self, request):
        url = f"{self.url}?model={json.loads(request.body)['model']}"
        request = replace(request, url=url, body=b'{"version":"1",' + request.body.removeprefix(b"{"))
        return request.with_headers({"Authorization": f"Bearer rotating-token-number-{self.serial}"})

    async def renew(self, refused):
        self.serial += 1
        return True


@pytest.fixture
def rotating(project, monkeypatch):
    monkeypatch.setitem(route.ROUTES, "rotating", f"{__name__}:Rotating")
    project.set(providers={"deepseek": {"route": "rotating"}})


async def test_a_route_prepares_each_request_and_renews_after_a_401(project, server, rotating):
    server.will(Call("search", '{"pattern": 1.0}'), Fail(401, "Expired"))
    assert (await project.agent().turn("go")).status == "done"
    assert [e.headers["authorization"][-1] for e in server.exchanges] == ["0", "0", "1"]
    assert {e.path for e in server.exchanges} == {"/v1/chat/completions?model=deepseek-v4-pro"}
    assert all(e.raw.startswith(b'{"version":"1","model"') for e in server.exchanges)
    assert breaks(server) == []


async def test_a_second_401_is_final_and_does_not_show_the_token(project, server, rotating):
    server.will(*[lambda e: Fail(401, f"Bad: {e.headers['authorization']}")] * 3)
    ended = await project.agent().turn("go")
    assert (ended.status, len(server.exchanges)) == ("failed", 2)
    assert "Bearer [key withheld]" in ended.error


@pytest.mark.parametrize("ending", ["/v1?api-version=1&to=a/", "/v1/?api-version=1&to=a/"])
async def test_a_base_url_keeps_its_query(project, server, ending):
    project.set(base_url=server.url + ending)
    await project.agent().turn("go")
    assert server.exchanges[0].path == "/v1/chat/completions?api-version=1&to=a/"


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("http://localhost:8080/v1", None),
        ("http://127.0.0.2/v1", None),
        ("http://[::1]:8080/v1", None),
        ("http://0.0.0.0:8080/v1", None),
        ("http://10.1.2.3/v1", None),
        ("https://llm.corp.invalid/v1", None),
        ("https://llm.lab.invalid:8443/v1", None),
        ("https://api.invalid/v1", "http://secure.invalid:3128"),
        ("http://api.invalid/v1", "socks5://all.invalid:1080"),
        ("http://localhost.api.invalid/v1", "socks5://all.invalid:1080"),
    ],
)
def test_the_proxy_for_an_address(monkeypatch, url, proxy):
    monkeypatch.setenv("http_proxy", "")
    monkeypatch.setenv("https_proxy", "secure.invalid:3128")
    monkeypatch.setenv("all_proxy", "socks://all.invalid:1080")
    monkeypatch.setenv("no_proxy", "10.0.0.0/8, .corp.invalid,*.lab.invalid")
    assert proxy_for(url) == proxy


def pipe(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@pytest.mark.parametrize("scheme", ["socks5", "socks"])
async def test_a_socks_proxy_carries_the_request(project, server, monkeypatch, scheme):
    asked = []

    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(16)
            self.request.sendall(b"\5\0")
            asked.append(self.request.recv(300)[5:-2])
            self.request.sendall(b"\5\0\0\1\x7f\0\0\1\0\0")
            with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as upstream:
                threading.Thread(target=pipe, args=(upstream, self.request), daemon=True).start()
                pipe(self.request, upstream)

    with socketserver.TCPServer(("127.0.0.1", 0), Socks) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("http_proxy", "")
        monkeypatch.setenv("all_proxy", f"{scheme}://127.0.0.1:{proxy.server_address[1]}")
        project.set(base_url="http://model.invalid/v1")
        assert (await project.agent().turn("go")).text == "Done."
    assert asked == [b"model.invalid"]


async def test_a_proxy_that_does_not_speak_socks_is_named(project, monkeypatch):
    class Other(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(16)
            self.request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Other) as proxy:
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        monkeypatch.setenv("http_proxy", "")
        monkeypatch.setenv("all_proxy", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        project.set(base_url="http://model.invalid/v1", network_retries=0)
        assert "does not answer in SOCKS" in (await project.agent().turn("go")).error


async def test_a_loopback_address_bypasses_the_proxy(project, server, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("all_proxy", proxy.url.replace("http", "socks"))
        assert (await project.agent().turn("go")).text == "Done."
    assert (len(server.exchanges), proxy.exchanges) == (1, [])
