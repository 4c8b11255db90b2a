"""Failures on the way to the model and back."""

import socket
import time

import pytest

from harness import KEY, breaks
from keepwarm.agent.events import Retrying
from keepwarm.bench.server import Call, Fail, Say

SOON = {"retry-after-ms": "1"}
OVERLOADED = 'event: error\ndata: {"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}\n\n'


def dropped(events):
    yield from events[: len(events) // 2]
    raise ConnectionError


@pytest.mark.parametrize("cut", [lambda events: events[: len(events) // 2], dropped], ids=["closed", "dropped"])
async def test_a_cut_stream_is_asked_for_again_and_nothing_of_it_runs(project, server, dialect, cut):
    server.will(Say(calls=[Call("shell", {"command": "touch ran"}), Call("search", {})], restream=cut), "Whole.")
    assert (await project.agent().turn("go")).text == "Whole."
    assert server.exchanges[0].raw == server.exchanges[1].raw
    assert not (project.root / "ran").exists()


async def test_passing_failures_bring_visible_waits_and_the_same_request(project, server, dialect):
    inside = Say("Hel", restream=lambda events: [events[0], OVERLOADED])
    server.will(inside, Fail(429, "Slow down", headers={"retry-after": "0.2"}), Fail(529, "Overloaded", headers=SOON))
    assert (await project.agent().turn("go")).text == "Done."
    assert len({e.raw for e in server.exchanges}) == 1
    waits = project.said(Retrying)
    assert [retry.attempt for retry in waits] == [1, 2, 3]
    assert (waits[1].wait, "Slow down" in waits[1].message) == (0.2, True)


def test_retries_are_bounded_and_the_session_can_be_resumed(project, server):
    server.will(*[Fail(503, "Down", headers=SOON)] * 6)
    failed = project.run("-p", "one")
    assert (failed.returncode, failed.stdout, len(server.exchanges)) == (1, "", 6)
    assert "Down" in failed.stderr.splitlines()[-1]
    assert project.run("-c", "-p", "two").returncode == 0
    assert breaks(server) == []


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        (Fail(401, f"Incorrect key {KEY}"), "Incorrect key [key withheld]. Check the API key"),
        (Fail(402, "Insufficient Balance"), "Insufficient Balance"),
        (Fail(429, "You exceeded your current quota", "insufficient_quota"), "exceeded your current quota"),
        (Fail(429, "Come back later", headers={"retry-after": "7200"}), "120 minutes"),
        (Fail(500, "Broken", headers={"x-should-retry": "false"}), "Broken"),
        (Fail(400, body='[{"error": {"code": 400, "message": "Unknown name"}}]'), "Unknown name"),
        (Fail(404, body="<html><head><title>Not here</title></head></html>"), "an HTML page (Not here)"),
        (Fail(200, body="<!doctype html><title>Sign in</title>"), "check base_url"),
    ],
)
async def test_an_error_that_will_not_clear_ends_the_run_at_once(project, server, failure, words):
    server.will(failure)
    ended = await project.agent().turn("go")
    assert (ended.status, len(server.exchanges)) == ("failed", 1)
    assert words in ended.error


@pytest.mark.parametrize("sign_of_life", [": keep-alive\n\n", 'event: ping\ndata: {"type":"ping"}\n\n'])
async def test_signs_of_life_do_not_reset_the_idle_limit(project, server, dialect, sign_of_life):
    def stall(events):
        for _ in range(400):
            yield sign_of_life
            time.sleep(0.02)
        yield from events

    project.set(network_idle_timeout=0.3, network_retries=0)
    server.will(Say("Too late.", restream=stall))
    assert "no content for 0.3 s" in (await project.agent().turn("go")).error


async def test_one_connection_serves_a_whole_session(project, server, dialect):
    server.will(Call("search", {}), Fail(429, headers=SOON), Call("search", {"pattern": "x"}))
    agent = project.agent()
    await agent.turn("one")
    await agent.turn("two")
    assert len({e.connection for e in server.exchanges}) == 1


def unused_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


async def test_an_unreachable_server_is_named(project):
    address = unused_address()
    project.set(base_url=f"http://{address}/v1", network_retries=0)
    assert f"Cannot reach deepseek at {address}" in (await project.agent().turn("go")).error


def test_the_proxy_variables_are_used(project, server):
    address = "model.invalid"
    project.set(base_url=f"http://{address}/v1")
    project.env["HTTP_PROXY"] = server.url
    assert project.run("-p", "go").stdout == "Done.\n"
    assert server.exchanges[0].headers["host"] == address


async def test_a_routers_token_is_sent_back(project, server):
    project.use("vllm", "m")
    server.will(Say(calls=[Call("search", {})], headers={"x-session-token": "pod-3"}))
    await project.agent().turn("go")
    assert [e.headers.get("x-session-token") for e in server.exchanges] == [None, "pod-3"]


async def test_a_quota_that_clears_in_a_moment_is_waited_for(project, server):
    server.will(Fail(429, "You exceeded your current quota. Please retry in 0.01s."))
    assert (await project.agent().turn("go")).status == "done"
    assert project.said(Retrying)[0].wait == 0.01
