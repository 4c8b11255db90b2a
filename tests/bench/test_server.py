"""The scripted server, and `bench serve` around it, over real connections."""

import argparse
import gzip
import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from keepwarm.bench import serve
from keepwarm.bench.endpoint import PrintingServer, read_script
from keepwarm.bench.server import Call, Fail, Say, Server
from keepwarm.errors import ConfigError

CHAT = "/v1/chat/completions"
BODY = {"model": "m", "messages": [{"role": "user", "content": "word " * 100}]}
SERVE = """
import argparse
from keepwarm.bench import serve
serve.add_arguments(parser := argparse.ArgumentParser())
raise SystemExit(serve.run(parser.parse_args()))
"""


@pytest.fixture
def server():
    with Server() as server:
        yield server


@pytest.fixture
def client(server):
    with httpx2.Client(base_url=server.url, trust_env=False) as client:
        yield client


def message(response):
    return response.json()["choices"][0]["message"]


def test_each_source_has_its_own_queue_and_one_connection_serves_all(server, client):
    server.will("One.", lambda exchange: f"{len(exchange.blocks)} block.")
    server.will("Summary.", source="compaction")
    sources = ["turn", "compaction", "turn", "turn", "aside"]
    replies = [message(client.post(CHAT, json=BODY, headers={"X-Cache-Source": s}))["content"] for s in sources]
    assert replies == ["One.", "Summary.", "1 block.", "Done.", "A scripted aside reply."]
    assert [exchange.source for exchange in server.exchanges] == sources
    assert len({exchange.connection for exchange in server.exchanges}) == 1


@pytest.mark.parametrize("content", [b"{", b"[]", b"\xff", b'{"model": "m", "messages": 3}', b'{"model": "m"}'])
def test_a_bad_request_is_refused_and_uses_up_no_reply(server, client, content):
    server.will("Kept.")
    refused = client.post(CHAT, content=content)
    assert (refused.status_code, refused.json()["error"]["message"]) == (400, server.exchanges[0].objection)
    assert message(client.post(CHAT, json=BODY))["content"] == "Kept."


def test_faults_go_out_as_scripted(server, client):
    server.will(Fail(502, body="<h1>Bad gateway</h1>"), Call("read", '{"path": '), Say("\ud83d", usage={}))
    page, malformed, unmetered = (client.post(CHAT, json=BODY) for _ in range(3))
    assert (page.status_code, page.headers["content-type"], page.text) == (502, "text/html", "<h1>Bad gateway</h1>")
    assert message(malformed)["tool_calls"][0]["function"]["arguments"] == '{"path": '
    assert message(unmetered)["content"] == "\ud83d"
    assert "usage" not in unmetered.json()


def test_a_stream_can_end_early_or_lose_its_connection(server, client):
    def drop(events):
        yield events[0]
        raise ConnectionError

    server.will(Say("Hello there.", restream=lambda events: events[:2]), Say("Hello there.", restream=drop))
    assert client.post(CHAT, json=BODY | {"stream": True}).text.count("data:") == 2
    with pytest.raises(httpx2.RemoteProtocolError):
        client.post(CHAT, json=BODY | {"stream": True})


def test_requests_in_flight_together_neither_wait_for_nor_warm_each_other(server, client):
    both_arrived = threading.Barrier(2, timeout=30)
    server.will(*[lambda _: str(both_arrived.wait())] * 2)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: client.post(CHAT, json=BODY), range(2)))
    assert [(exchange.status, exchange.usage.read) for exchange in server.exchanges] == [(200, 0), (200, 0)]


def test_the_cache_follows_the_injected_clock(server, client):
    server.clock = iter([0, 299, 600]).__next__
    for _ in range(3):
        client.post(CHAT, json=BODY)
    assert [exchange.usage.read > 0 for exchange in server.exchanges] == [False, True, False]


def test_a_new_server_does_not_repeat_the_call_ids_of_a_resumed_session(server, client):
    server.will(Call("read", {}))
    first = message(client.post(CHAT, json=BODY))
    result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": "ok"}
    with Server(lambda _: Call("read", {})) as restarted:
        second = message(
            client.post(restarted.url + CHAT, json=BODY | {"messages": [*BODY["messages"], first, result]})
        )
    assert second["tool_calls"][0]["id"] != result["tool_call_id"]


def test_a_script_that_raises_fails_its_test(server, client):
    server.will(lambda exchange: exchange.results[0])
    assert client.post(CHAT, json=BODY).status_code == 500
    with pytest.raises(IndexError):
        server.close()


def test_bench_serve_meters_any_client_and_prints_totals_when_stopped(tmp_path):
    (tmp_path / "script.json").write_text('[{"status": 529}, "Scripted."]')
    options = ["--cache", "glm", "--assume", "step=50", "--script", "script.json", "--log", "log.jsonl"]
    command = [sys.executable, "-c", SERVE, *options]
    with subprocess.Popen(command, cwd=tmp_path, env={}, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(word for word in process.stdout.readline().split() if word.startswith("http://127.0.0.1:"))
            with httpx2.Client(base_url=url, trust_env=False, headers={"authorization": "Bearer dummy"}) as client:
                assert client.head("/").is_success
                assert client.get("/v1/models").json()["data"]
                assert client.post("/v1/messages/count_tokens?beta=true", json=BODY).json() == {"input_tokens": 104}
                assert client.post("/api/telemetry", json={}).status_code == 404
                failed, scripted, warm = (client.post(CHAT, json=BODY) for _ in range(3))
        finally:
            process.terminate()
        lines = process.stdout.read().splitlines()

    assert (process.returncode, failed.status_code, message(scripted)["content"]) == (0, 529, "Scripted.")
    assert lines[2].startswith("   3 chat turn 200 prompt 104, read 100 (96.2%)")
    assert lines[3].startswith("Simulated total of 3 requests, 1 failed: prompt 208, read 100 (48.1%)")
    log = (tmp_path / "log.jsonl").read_text()
    last = json.loads(log.splitlines()[-1])
    assert (last["request"], last["usage"]) == (BODY, warm.json()["usage"])
    assert "dummy" not in log
    assert (tmp_path / "log.jsonl").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_script_reads_alike_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "script.json"
    path.write_text('["Voilà.",\r\n{"calls": [{"name": "read", "arguments": {}}]}]', encoding=encoding)
    assert read_script(path) == [Say("Voilà."), Say(calls=[Call("read", {})])]


def test_a_scripts_call_keeps_its_namespace_and_may_have_no_unknown_field(tmp_path, server, client):
    path = tmp_path / "script.json"
    path.write_text('[{"calls": [{"namespace": "agents", "name": "spawn", "arguments": {}}]}]')
    server.will(*read_script(path))
    (call,) = client.post("/v1/responses", json={"model": "m", "input": "go"}).json()["output"]
    assert (call["namespace"], call["name"]) == ("agents", "spawn")
    path.write_text(path.read_text().replace("namespace", "space"))
    with pytest.raises(ConfigError, match="unknown field `space`"):
        read_script(path)


@pytest.mark.parametrize(("encoding", "status"), [("gzip", 200), ("zstd", 415), ("unheard-of", 415)])
def test_a_compressed_body_is_unpacked_or_refused_for_that_reason(encoding, status):
    packed = gzip.compress(json.dumps(BODY).encode())
    with PrintingServer() as server, httpx2.Client(base_url=server.url, trust_env=False) as client:
        answer = client.post(CHAT, content=packed, headers={"content-encoding": encoding})
    assert answer.status_code == status and (status == 200 or f"unpacked from {encoding}" in answer.text)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--assume step", "KEY=VALUE"),
        ("--script absent.json", "Cannot read the script"),
        ("--script typo.json", "reply 2: Object contains unknown field `txt`"),
        ("--log absent/log.jsonl", "Cannot write the log"),
        ("--port {taken}", "Choose another with --port"),
        ("--port 70000", "Choose another with --port"),
    ],
)
def test_bench_serve_explains_a_wrong_option(tmp_path, monkeypatch, options, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "typo.json").write_text('["Hi", {"txt": "Hi"}]')
    serve.add_arguments(parser := argparse.ArgumentParser())
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ConfigError, match=words):
        serve.run(parser.parse_args(options.format(taken=taken.getsockname()[1]).split()))
