"""Going on with another model."""

import pytest

from harness import KEY, breaks
from keepwarm.agent.events import BreakDeclared, Notice
from keepwarm.bench.server import Call, Fail, Say, Server
from keepwarm.errors import ConfigError

OTHER_KEY = "another-dummy-9876543210"


@pytest.fixture
def other(project):
    with Server() as running:
        project.env["ANTHROPIC_API_KEY"] = OTHER_KEY
        project.set(providers={"anthropic": {"base_url": running.url}}, network_retries=1)
        yield running


def overloaded():
    return Fail(529, "Overloaded", headers={"retry-after-ms": "1"})


@pytest.mark.parametrize(
    "failures", [[overloaded()] * 2, [Fail(429, "No more", "insufficient_quota")]], ids=["overload", "quota"]
)
async def test_the_turn_goes_on_with_the_next_model_as_a_priced_break(project, server, other, failures):
    project.set(fallback=["anthropic:claude-sonnet-4-5"])
    server.will(Say(calls=[Call("search", {})], reasoning="Mine alone."), *failures)
    other.will("Taken over.")
    assert (await project.agent().turn("go")).text == "Taken over."
    assert len(server.exchanges) == 1 + len(failures)
    (sent,) = other.exchanges
    assert (sent.headers["x-cache-break"], sent.headers["x-api-key"]) == ("reconfigure", OTHER_KEY)
    assert (len(sent.results), "Mine alone." in sent.text) == (1, False)
    (declared,) = project.said(BreakDeclared)
    assert declared.cost_usd == pytest.approx(sent.usage.prompt * 3.75 / 1e6, rel=0.25)

    project.set(provider=None, model=None, base_url=None, api_key=None)
    await (await project.resumed()).turn("again")
    assert other.exchanges[1].extends(sent)
    assert "x-cache-break" not in other.exchanges[1].headers


async def test_the_models_are_tried_in_order_and_once(project, server):
    project.set(network_retries=0, fallback=["kimi:kimi-k3", "deepseek:flash", "deepseek:last:7b"])
    server.script = lambda exchange: overloaded()
    assert "Overloaded" in (await project.agent().turn("go")).error
    assert [exchange.body["model"] for exchange in server.exchanges] == ["deepseek-v4-pro", "deepseek-flash", "last:7b"]
    assert "No API key for kimi" in project.said(Notice)[0].message
    assert project.said(Notice)[0].message.endswith("Export MOONSHOT_API_KEY, or run `keepwarm login kimi`.")
    assert breaks(server) == ["reconfigure"] * 2


async def test_a_session_that_began_with_the_last_of_the_list_still_has_the_others(project, server):
    project.set(network_retries=0, fallback=["deepseek:flash", "deepseek:pro"])
    server.script = lambda exchange: overloaded()
    await project.agent().turn("go")
    assert [exchange.body["model"] for exchange in server.exchanges] == ["deepseek-v4-pro", "deepseek-flash"]


@pytest.mark.parametrize("failure", [Fail(401, "Wrong key"), Fail(404, "No such model")])
async def test_a_fallback_that_does_not_work_is_passed_over(project, server, other, failure):
    project.set(network_retries=0, fallback=["anthropic:claude-sonnet-4-5", "deepseek:flash"])
    server.will(overloaded(), "Taken over.")
    other.will(failure)
    assert (await project.agent().turn("go")).text == "Taken over."


@pytest.mark.parametrize("resumes", [False, True])
async def test_if_no_fallback_answers_the_session_keeps_its_model_reasoning_and_cache(project, server, other, resumes):
    project.set(network_retries=0, fallback=["anthropic:claude-sonnet-4-5"])
    server.will(Say(calls=[Call("search", {})], reasoning="Mine alone."), overloaded())
    other.will(overloaded())
    agent = project.agent()
    assert (await agent.turn("go")).status == "failed"
    assert "stays with deepseek:deepseek-v4-pro" in project.said(Notice)[-1].message
    assert not agent.cache.cold
    if resumes:
        agent = await project.resumed()
    assert (await agent.turn("again")).status == "done"
    assert server.exchanges[-1].extends(server.exchanges[-2])
    assert b"Mine alone." in server.exchanges[-1].raw
    assert not agent.cache.last.break_cost


async def test_news_that_only_a_failed_fallback_was_sent_is_said_again(project, server, other):
    def meanwhile(exchange):
        agent._parts.notes.tell("The job has ended.")
        return overloaded()

    project.set(network_retries=0, fallback=["anthropic:claude-sonnet-4-5"])
    server.will(meanwhile)
    other.will(overloaded())
    agent = project.agent()
    await agent.turn("go")
    await agent.turn("again")
    assert other.exchanges[0].raw.count(b"job has ended") == server.exchanges[-1].raw.count(b"job has ended") == 1


async def test_a_key_or_a_header_never_follows_to_another_provider(project, server, other):
    project.set(provider=None, headers={"X-Secret": "for deepseek"}, fallback=["anthropic:claude-sonnet-4-5"])
    server.script = lambda exchange: overloaded()
    assert (await project.agent({"provider": "deepseek"}).turn("go")).status == "done"
    assert KEY not in str(other.exchanges[0].headers)
    assert "x-secret" not in other.exchanges[0].headers


@pytest.mark.parametrize("failure", [Fail(401, "Wrong key"), Fail(400, "Unknown field"), Fail(404, "No such model")])
async def test_other_failures_are_no_reason_to_fall_back(project, server, other, failure):
    project.set(fallback=["anthropic:claude-sonnet-4-5"])
    server.will(failure)
    assert (await project.agent().turn("go")).status == "failed"
    assert other.exchanges == []


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("claude-sonnet-4-5", "is not PROVIDER:MODEL"),
        ("antropic:x", "Did you mean 'anthropic'"),
        ("anthropic:sonet", "Did you mean 'sonnet'"),
    ],
)
async def test_a_wrong_entry_stops_the_start(project, entry, words):
    project.set(fallback=[entry])
    with pytest.raises(ConfigError, match=words):
        project.agent()


async def test_an_untrusted_project_cannot_name_a_fallback(project, server, other):
    project.write(".keepwarm/config.toml", 'fallback = ["anthropic:claude-sonnet-4-5"]')
    server.script = lambda exchange: overloaded()
    assert (await project.agent().turn("go")).status == "failed"
    assert other.exchanges == []
