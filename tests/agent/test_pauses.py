"""Renewals between turns. The clock stands still unless a test moves it, so a busy machine expires nothing."""

import asyncio

import pytest

from harness import breaks, numbered
from keepwarm.bench.offline import Clock


def pings(server):
    return [exchange for exchange in server.exchanges if exchange.source == "keepalive"]


async def until_the_renewals_end(agent):
    async with asyncio.timeout(60):
        while agent.renewals and agent.renewals.going_on:
            await asyncio.sleep(0.01)


@pytest.fixture
def clock(project):
    project.speak("messages")
    project.set(cache_lifetime=0.05, cache_idle_renewals=3)
    return Clock(0)


async def test_they_reuse_the_prefix_stop_at_their_cap_and_are_in_the_bill(project, server, clock):
    agent = project.agent(front_end="terminal", clock=clock)
    await agent.turn(numbered(50))
    await until_the_renewals_end(agent)
    assert (agent.renewals.done, agent.renewals.most, len(pings(server)), agent.bill.requests) == (3, 3, 3, 4)
    assert all(ping.usage.read >= server.exchanges[0].usage.prompt for ping in pings(server))
    assert agent.bill.uncached_cost == agent.session.exchanges[0].uncached_cost  # a renewal is no saving
    await agent.turn("back")
    assert "keeps the cache warm" not in agent.history.turns[-1].text and breaks(server) == []


@pytest.mark.parametrize("why", ["sleep", "model", "budget", "headless", "off"])
async def test_none_is_sent(project, server, clock, why):
    flags = {"budget": {"budget.session": 1e-6}, "off": {"cache.idle_renewals": 0}}.get(why)
    agent = project.agent(flags, front_end="headless" if why == "headless" else "editor", clock=clock)
    await agent.turn(numbered(50))
    if why == "sleep":
        clock.now += 3600
    elif why == "model":
        agent.choose({"model": "claude-opus-5-5"})
    await until_the_renewals_end(agent)
    assert pings(server) == []


@pytest.mark.parametrize(
    ("model", "check", "sent"),
    [("claude-sonnet-5-6", "false", 0), ("claude-sonnet-5-6", "true", 3), ("claude-sonnet-5-5", "false", 3)],
)
async def test_a_cache_that_the_ladder_will_give_up_is_not_renewed(project, server, clock, model, check, sent):
    project.use("anthropic", model)
    agent = project.agent({"check.command": check, "ladder": ["low", "high"]}, front_end="terminal", clock=clock)
    await agent.turn(numbered(50))
    during_the_turn = len(pings(server))
    await until_the_renewals_end(agent)
    assert len(pings(server)) - during_the_turn == sent


@pytest.mark.parametrize(("pause", "most"), [(30, None), (700, 2), (20_000, None)])
async def test_auto_goes_by_this_users_pauses(project, server, pause, most):
    project.speak("messages")
    project.set(cache_ttl="5m")
    clock = server.clock = Clock(0)
    agent = project.agent(front_end="terminal", clock=clock)
    for number in range(4):
        assert agent.renewals is None  # too few pauses to go by
        clock.now += pause
        await agent.turn(numbered(50, f"turn{number}"))
    assert (agent.renewals and agent.renewals.most) == most
