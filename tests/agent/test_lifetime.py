"""Keep-alives, the choice of lifetime, side requests, and what is said when the cache misses."""

import asyncio

import pytest

from harness import breaks, numbered
from keepwarm.agent.events import Notice
from keepwarm.bench.server import Call, Fail, Say
from keepwarm.tools.question import Answer


def pings(server):
    return [e for e in server.exchanges if e.source == "keepalive"]


def waiting_agent(project, until):
    """An agent whose user answers only when `until()`. Its clock stands still, so a busy machine expires nothing."""

    async def approve(question):
        while not until():
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.3)
        return Answer(True)

    project.set(cache_lifetime=0.05)
    project.server.will(Call("shell", {"command": "touch ran"}))
    return project.agent(yes=False, approve=approve, clock=lambda: 0.0)


@pytest.mark.parametrize(("speaks", "cap"), [("messages", 5), ("responses", 4), ("chat", 12)])
async def test_keep_alives_reuse_the_prefix_are_capped_and_costed_and_leave_no_trace(project, server, speaks, cap):
    project.speak(speaks)
    ended = await waiting_agent(project, lambda: len(pings(server)) >= cap).turn(numbered(50))
    first, *renewals, last = server.exchanges
    assert len(renewals) == cap
    assert all(ping.extends(first) and ping.usage.read >= first.usage.prompt for ping in renewals)
    assert all(not ping.body.get("stream") for ping in renewals)
    assert "keeps the cache warm" not in last.text
    assert ended.usage.prompt == sum(e.usage.prompt for e in server.exchanges)
    assert breaks(server) == []


async def test_keep_alives_can_be_turned_off(project, server):
    project.set(cache_keepalive=False)
    await waiting_agent(project, lambda: True).turn(numbered(50))
    assert pings(server) == []


async def test_a_failed_keep_alive_does_not_fail_the_turn(project, server):
    server.will(Fail(500, "Down"), source="keepalive")
    assert (await waiting_agent(project, lambda: pings(server)).turn(numbered(50))).status == "done"
    assert len(pings(server)) == 1


async def test_nothing_is_sent_between_turns(project, server):
    project.use("llamacpp", "m")
    project.set(cache_lifetime=0.05)
    agent = project.agent()
    await agent.turn(numbered(50))
    await asyncio.sleep(0.2)
    await agent.turn("two")
    assert [e.source for e in server.exchanges] == ["turn", "turn"]


@pytest.mark.parametrize(("pause", "ttl"), [(30, "5m"), (1200, "1h"), (20_000, "5m")])
async def test_the_lifetime_follows_the_pauses_that_this_user_leaves(project, server, pause, ttl):
    project.speak("messages")
    now = [0.0]
    server.clock = lambda: now[0]
    agent = project.agent(clock=server.clock)
    for number in range(6):
        await agent.turn(numbered(50, f"turn{number}"))
        now[0] += pause
    assert breaks(server) == []
    await project.agent(clock=server.clock).turn("a new session")
    assert {block.ttl for block in server.exchanges[-1].blocks if block.marker} == {ttl}


async def test_a_set_lifetime_is_asked_for_in_the_providers_own_way(project, server):
    project.use("openai", "gpt-6.2-sol")
    await project.agent({"cache.ttl": "1h"}).turn("go")
    assert server.exchanges[0].body["prompt_cache_options"] == {"ttl": "12h"}


async def test_asides_and_suggestions_are_warm_and_stay_out_of_the_history(project, server, dialect):
    server.will(Say("Because.", [Call("shell", {"command": "touch ran"})]), source="aside")
    agent = project.agent()
    await agent.turn(numbered(50))
    assert await agent.aside("Why so?") == "Because."
    await agent.suggest()
    await agent.turn("two")
    first, aside, suggestion, second = server.exchanges
    assert (aside.source, suggestion.source) == ("aside", "suggestion")
    assert all(e.extends(first) and e.usage.read >= first.usage.prompt for e in (aside, suggestion, second))
    assert "Why so?" not in second.text
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    ("pause", "miss", "words"), [(1200, "expiry", "1,200 idle seconds"), (10, "provider", "changed nothing")]
)
async def test_a_miss_is_explained_only_as_far_as_is_known(project, server, pause, miss, words):
    project.speak("messages")
    now = [0.0]
    agent = project.agent(clock=lambda: now[0])
    await agent.turn(numbered(200))
    now[0] += pause
    server.will(Say("Hi.", usage={"input_tokens": 5000, "cache_read_input_tokens": 0, "output_tokens": 1}))
    await agent.turn("two")
    recorded = agent.session.exchanges[-1]
    assert (recorded.miss, recorded.idle, recorded.predicted) == (miss, pause, server.exchanges[0].usage.prompt)
    assert words in project.said(Notice)[0].message


async def test_a_server_that_drops_old_messages_is_noticed(project, server):
    project.use("ollama", "m")
    server.will(*[Say("Hi.", usage={"prompt_tokens": count, "completion_tokens": 1}) for count in (4000, 2100)])
    agent = project.agent()
    await agent.turn("one")
    await agent.turn("two")
    assert "dropping old messages" in project.said(Notice)[0].message
