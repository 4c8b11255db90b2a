"""The doctor on Keepwarm's own sessions."""

import json

import pytest
from doctor.logs import diagnosis

from harness import numbered
from keepwarm.agent.bill import Bill
from keepwarm.bench.caches import simulator
from keepwarm.bench.replies import RENDERINGS
from keepwarm.bench.server import Call
from keepwarm.doctor import summary
from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.files import examine_file
from keepwarm.prompt.history import History


def examined(path):
    examine_file(path, found := Diagnosis())
    return json.loads(summary.as_json(found))


async def reading(project, server, files=2, **options):
    agent = project.agent(**options)
    for number in range(files):
        project.write(f"{number}.txt", numbered(200, f"file {number}"))
        server.will(Call("read", {"path": f"{number}.txt"}), "Read.")
        await agent.turn(f"Read {number}.txt")
    return agent


async def test_with_no_argument_it_takes_the_latest_session_and_its_totals_are_the_servers(project, server):
    assert "no session yet" in project.run("doctor").stderr
    agent = await reading(project, server)
    await agent.aside("Why?")
    result = json.loads(project.run("doctor", "--json", "--check").stdout)
    assert (result["requests"], result["chains"], result["misses"]) == (5, 1, [])
    for key in ("prompt", "read", "output"):
        assert result["usage"][key] == sum(getattr(exchange.usage, key) for exchange in server.exchanges)
    assert result["cost_usd"] == pytest.approx(Bill.of(agent.session.exchanges).cost)
    assert "5 requests" in project.run("doctor", agent.session.id[:6]).stdout


async def test_a_session_and_a_log_of_its_requests_get_the_same_diagnosis(project, server, dialect):
    agent = await reading(project, server)
    project.write("AGENTS.md", "Use tabs.")
    agent.refresh()
    await agent.turn("Go on.")
    lines = [
        {"request": e.body, "usage": RENDERINGS[dialect].counts(e.usage), "break": e.headers.get("x-cache-break")}
        for e in server.exchanges
    ]
    ours, logged = examined(agent.session.path), diagnosis(lines)
    keys = "request", "cause", "detail", "path", "offset", "tokens", "before", "after"
    (miss,), (expected,) = ours["misses"], logged["misses"]
    assert [miss[key] for key in keys] == [expected[key] for key in keys]
    assert (miss["request"], miss["cause"], miss["detail"]) == (4, "declared", "reconfigure")
    assert ours["tenants"][:2] == logged["tenants"][:2]


async def test_a_pause_is_expiry_and_a_fork_does_not_pay_for_its_parent(project, server):
    project.speak("messages")
    now = [1_798_200_000.0]
    server.clock = lambda: now[0]
    agent = await reading(project, server, clock=server.clock)
    fork = agent.session.fork()
    now[0] += 1200
    await agent.turn("I am back.")
    (miss,) = examined(agent.session.path)["misses"]
    assert (miss["cause"], miss["tokens"]) == ("expiry", server.exchanges[-2].usage.prompt)
    assert miss["cost_usd"] == pytest.approx(miss["tokens"] * 3.45 / 1e6)
    fork.save()
    fork.close()
    result = examined(fork.path)
    assert (result["requests"], result["tenants"]) == (0, [])


async def test_markers_that_were_turned_off_are_named(project, server):
    server.cache = simulator("anthropic")
    project.use("gateway", "claude-sonnet-4-5")
    project.set(cache_markers="none")
    agent = await reading(project, server)
    assert {miss["cause"] for miss in examined(agent.session.path)["misses"]} == {"markers"}


async def test_a_rewind_that_the_cache_serves_pays_nothing_again(project, server):
    agent = await reading(project, server)
    agent.rewind(agent.history.turns[-1], conversation=True, files=False)
    await agent.turn("Do something else.")
    assert examined(agent.session.path)["misses"] == []


async def test_each_fold_is_shown_with_the_stub_that_took_the_texts_place(project, server):
    project.set(context_window=24_000)
    agent = await reading(project, server, files=12)
    folds = [index for index, e in enumerate(server.exchanges) if e.headers.get("x-cache-break") == "fold"]
    misses = [miss for miss in examined(agent.session.path)["misses"] if miss["detail"] == "fold"]
    assert folds and [miss["request"] for miss in misses] == folds
    assert all("recall(" in miss["after"] and not miss["avoidable"] for miss in misses)


async def test_a_subagent_is_a_chain_of_its_own_and_is_counted_once(project, server):
    server.will(Call("call_tool", {"name": "subagent", "arguments": {"task": "Look around"}}), "Done.")
    server.will(Call("search", {"pattern": "x"}), "Nothing.", source="subagent")
    await project.agent().turn("Delegate.")
    result = examined(project.logs[0])
    assert (result["requests"], result["chains"], result["misses"]) == (4, 2, [])
    assert result["usage"]["prompt"] == sum(exchange.usage.prompt for exchange in server.exchanges)


async def test_each_fold_has_the_place_that_a_log_of_the_whole_requests_shows(project, server, dialect, monkeypatch):
    project.set(context_window=24_000)
    agent = await reading(project, server, files=16)
    lines = [
        {"request": e.body, "usage": RENDERINGS[dialect].counts(e.usage), "path": e.path} for e in server.exchanges
    ]
    logged = {miss["request"]: miss for miss in diagnosis(lines)["misses"]}
    monkeypatch.delattr(History, "at")  # which walks the whole history, so that many breaks would take long
    folds = [miss for miss in examined(agent.session.path)["misses"] if miss["detail"] == "fold"]
    assert len(folds) > 1
    for miss in folds:
        expected = logged[miss["request"]]
        assert [miss[key] for key in ("path", "offset", "after")] == [
            expected[key] for key in ("path", "offset", "after")
        ]
        assert miss["tokens"] == pytest.approx(expected["tokens"], rel=0.1)
