"""Each price that the agent predicts, against what the provider's counts then show."""

import pytest
from agent.test_context import reads

from harness import breaks
from keepwarm.agent.events import BreakDeclared
from keepwarm.bench.server import Fail

WRITE, READ = 3.75 / 1e6, 0.3 / 1e6  # dollars for a token of the model that the harness uses in this dialect


def roughly(dollars):
    return pytest.approx(dollars, rel=0.2)


@pytest.fixture
async def agent(project, server):
    project.speak("messages")
    server.will(*reads(project, 16, reasoning="Hm."), "Read.")
    agent = project.agent({"context.policy": "keep"})
    await agent.turn("Read them all.")
    return agent


async def next_request(agent, server):
    await agent.turn("Go on.")
    return server.exchanges[-1].usage


async def test_a_fold(agent, project, server):
    before, quote = server.exchanges[-1].usage, agent.fold_quote()
    assert agent.fold()
    after = await next_request(agent, server)

    (declared,) = project.said(BreakDeclared)
    lost = after.written * (WRITE - READ)
    assert breaks(server) == ["fold"]
    assert quote.cost == declared.cost_usd == roughly(lost)
    assert agent.session.exchanges[-1].break_cost == roughly(lost)
    assert declared.saving_usd == roughly((before.prompt - after.prompt) * READ)


async def test_a_compaction(agent, project, server):
    server.will("The files were read. " * 30)
    assert await agent.compact()
    after = await next_request(agent, server)

    (declared,) = project.said(BreakDeclared)
    assert declared.cost_usd == roughly(after.written * (WRITE - READ))


async def test_a_retraction(agent, project, server):
    server.will(Fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block"))
    after = await next_request(agent, server)

    (declared,) = project.said(BreakDeclared)
    assert declared.cause == "retract"
    assert declared.cost_usd == roughly(after.written * (WRITE - READ))


async def test_going_cold_and_starting_afresh(agent, server):
    quote = agent.quote()
    assert quote.cost == roughly(server.exchanges[-1].usage.prompt * WRITE)
    assert quote.head_cost == roughly(server.exchanges[0].usage.prompt * WRITE)
