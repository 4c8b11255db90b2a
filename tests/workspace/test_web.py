import asyncio
import gzip
import tracemalloc
from contextlib import suppress

import pytest

from keepwarm.errors import ToolError
from keepwarm.workspace import pages, web

GZIP = "Content-Encoding: gzip"


class Site:
    """A loopback server that gives every request the same answer."""

    def __init__(self, body, status, headers, endless):
        lines = [f"HTTP/1.1 {status}", "Connection: close", *headers]
        self.answer, self.endless, self.requests = "\r\n".join([*lines, "", ""]).encode() + body, endless, 0

    async def handle(self, reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        self.requests += 1
        writer.write(self.answer)
        with suppress(ConnectionError):
            while self.endless:
                writer.write(self.endless)
                await writer.drain()
                await asyncio.sleep(0.01)
        writer.close()


@pytest.fixture
async def serve():
    servers = []

    async def start(body=b"", *headers, status="200 OK", endless=b""):
        site = Site(body, status, headers, endless)
        servers.append(await asyncio.start_server(site.handle, "127.0.0.1", 0))
        site.host = f"127.0.0.1:{servers[-1].sockets[0].getsockname()[1]}"
        site.url = f"http://{site.host}/docs/"
        return site

    yield start
    for server in servers:
        server.close()


async def anywhere(host):
    pass


async def test_a_page_becomes_lean_text_with_its_links(serve):
    page = """<html><head><title>Guide</title><style>p {}</style><script>let a = "<p>"</script></head>
    <nav><a href="/">Home</a></nav><h2>Café &amp; <em>tea</em></h2>
    <p>Call <code>run()</code>, then
       read <a href="next.html">the rest</a>.<a href="/icon"><img src="x"></a></p>
    <ul><li>one</li><li><a href="#two">two</a></li></ul>
    <pre><code>if x:\n    <b>y</b>()\n</code></pre><table><tr><th>a<th>b<tr><td>1<td>2</table>"""
    site = await serve(gzip.compress(page.encode("cp1252")), "Content-Type: text/html; charset=cp1252", GZIP)
    assert await web.fetch(site.url, anywhere) == (
        f"Guide\n\n## Café & tea\n\nCall `run()`, then read [the rest]({site.url}next.html).\n\n- one\n- two\n\n"
        "```\nif x:\n    y()\n```\n\na | b\n1 | 2"
    )


@pytest.mark.parametrize(
    ("body", "charset"),
    [
        ("<p>天气".encode(), "base64"),
        ("<p>天气".encode(), "no-such"),
        ("<p>天气".encode("utf-16"), "latin-1"),
        ("<p>天气".encode("gbk"), "gb2312"),
        ('<meta charset="gbk"><p>天气'.encode("gbk"), ""),
        ('<meta charset="gbk"><p>天气'.encode(), "utf-8"),
        ('<meta charset="utf-16"><p>天气'.encode(), "idna"),
        ('<?xml version="1.0" encoding="gbk"?><html><p>天气</p></html>'.encode("gbk"), ""),
    ],
)
async def test_the_charset_is_settled_as_a_browser_would(serve, body, charset):
    site = await serve(body, f"Content-Type: text/html; charset={charset}")
    assert await web.fetch(site.url, anywhere) == "天气"


@pytest.mark.parametrize("tag", ["p", "li", "div", "font"])
async def test_thousands_of_tags_left_open_lose_no_text(serve, tag):
    site = await serve(f"<{tag}>word ".encode() * 3_000, "Content-Type: text/html")
    assert (await web.fetch(site.url, anywhere)).count("word") == 3_000


async def test_each_host_of_a_redirect_is_asked_about_before_it_is_contacted(serve):
    second = await serve(b'{"ok": true}', "Content-Type: application/json")
    first = await serve(b"", f"Location: {second.url}", status="302 Found")
    asked = []

    async def only_the_first(host):
        asked.append(host)
        if host != first.host:
            raise ToolError("refused")

    with pytest.raises(ToolError, match="refused"):
        await web.fetch(first.url, only_the_first)
    assert (asked, second.requests) == ([first.host, second.host], 0)
    assert await web.fetch(first.url, anywhere) == '{"ok": true}'


@pytest.mark.parametrize(
    ("body", "header", "status", "message"),
    [
        (b"", "Location: /again", "302 Found", "redirects more than 5 times"),
        (b"", "Location: file:///nothing", "302 Found", "not a web address"),
        (b"", "Server: test", "404 Not Found", "answered 404"),
        (b"PNG", "Content-Type: image/png", "200 OK", "image/png, not text"),
        (b"\0\1", "Content-Type: text/plain", "200 OK", "binary"),
        (b"not gzip", "Content-Encoding: gzip", "200 OK", "could not be fetched"),
        (b"short", "Content-Length: 100", "200 OK", "could not be fetched"),
    ],
)
async def test_a_bad_answer_is_a_tool_error(serve, body, header, status, message):
    site = await serve(body, header, status=status)
    with pytest.raises(ToolError, match=message):
        await web.fetch(site.url, anywhere)


@pytest.mark.parametrize("url", ["", "docs/page", "file:///nothing", "http://", "http://[", "http://127.0.0.1:99999"])
async def test_what_is_no_web_address_is_refused_before_anyone_is_asked(url):
    async def never(host):
        pytest.fail(f"asked about {host}")

    with pytest.raises(ToolError, match="not a web address"):
        await web.fetch(url, never)


async def test_a_page_of_too_many_tags_is_cut(serve, monkeypatch):
    monkeypatch.setattr(pages, "MOST_TAGS", 2)
    site = await serve(b"<p>one</p><p>two</p><p>three</p>", "Content-Type: text/html")
    assert (await web.fetch(site.url, anywhere)).startswith("one\n\ntwo\n\n[The page is cut here")


async def test_an_endless_page_is_cut(serve):
    site = await serve(endless=b"x" * 500_000)
    text = await web.fetch(site.url, anywhere)
    assert "The page is cut here" in text
    assert len(text) < 101_000


async def test_a_script_gets_a_page_whole_or_an_error(serve):
    long, endless = await serve(b"x" * 500_000), await serve(endless=b"x" * 500_000)
    assert await web.fetch(long.url, anywhere, whole=True) == "x" * 500_000
    with pytest.raises(ToolError, match="too large"):
        await web.fetch(endless.url, anywhere, whole=True)


async def test_a_small_body_that_inflates_hugely_is_never_held_whole(serve):
    site = await serve(gzip.compress(b"x" * 60_000_000), GZIP)
    tracemalloc.start()
    text = await web.fetch(site.url, anywhere)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "The page is cut here" in text
    assert peak < 30_000_000


async def test_a_server_that_trickles_is_given_up_on(serve, monkeypatch):
    monkeypatch.setattr(web, "_MOST_SECONDS", 0.2)
    site = await serve(endless=b"x")
    with pytest.raises(ToolError, match="did not arrive within"):
        await web.fetch(site.url, anywhere)
