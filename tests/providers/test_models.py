"""What the newest models need, and the terms on which they are served."""

import json

import pytest

from harness import breaks
from keepwarm.agent.events import BreakDeclared, Notice, Requested
from keepwarm.bench.server import Call, Fail, Say
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError
from keepwarm.prompt.cost import Lifetimes, Pause, Price, Warming, cheapest
from keepwarm.providers.endpoint import resolve
from keepwarm.providers.profile import built_in, profile


def as_released(monkeypatch, provider, pattern, *fields):
    """The profile as it was before it had these fields."""
    for field in fields:
        monkeypatch.delitem(built_in()[provider]["models"][pattern], field)


def changing(kind, holder, **fields):
    """Adds fields to the object `holder` of the stream's event of that kind."""

    def restream(events):
        for text in events:
            if text.startswith(f"event: {kind}\n"):
                data = json.loads(text.partition("data: ")[2])
                data[holder] |= fields
                text = f"event: {kind}\ndata: {json.dumps(data)}\n\n"
            yield text

    return restream


@pytest.mark.parametrize("effort", ["", "high"])
async def test_the_default_claude_shows_its_reasoning_and_streams_arguments(project, server, effort):
    project.use("anthropic", None)
    await project.agent({"effort": effort}).turn("go")
    body = server.exchanges[0].body
    assert body["thinking"] == {"type": "adaptive", "display": "summarized"}
    assert all(tool["eager_input_streaming"] for tool in body["tools"])


async def test_the_users_own_thinking_field_stands_alone(project, server):
    project.use("anthropic", "claude-sonnet-5")
    project.set(body={"thinking": {"type": "disabled"}})
    await project.agent().turn("go")
    assert server.exchanges[0].body["thinking"] == {"type": "disabled"}


async def test_an_older_claude_session_keeps_its_bytes_and_its_reasoning(project, server):
    project.use("anthropic", "claude-sonnet-5-6")
    server.bind_signatures = True
    server.will(Say("One.", reasoning="Hm."))
    with pytest.MonkeyPatch.context() as patch:
        as_released(patch, "anthropic", "claude-*[a-z]-5*", "display_body", "tool_fields")
        await project.agent().turn("one")
    await (await project.resumed()).turn("two")
    assert breaks(server) == []
    await (await project.resumed({"effort": "high"})).turn("three")
    assert breaks(server) == ["reconfigure"]
    assert not any(b"eager" in exchange.raw or b"summarized" in exchange.raw for exchange in server.exchanges)
    assert "Hm." in server.exchanges[-1].text


@pytest.mark.parametrize(("model", "newest"), [("gpt-6.1", False), ("gpt-6.2-sol", True), ("gpt-6.3-astra", True)])
async def test_the_newest_gpt_models_bind_reasoning_and_get_no_instructions(project, server, model, newest):
    project.use("openai", model)
    project.set(cache_markers="none")
    await project.agent().turn("go")
    body = server.exchanges[0].body
    assert profile("openai", model, {}).bound_reasoning == newest
    assert ("instructions" not in body, body["input"][0]["role"] == "developer") == (newest, newest)
    assert b"prompt_cache_breakpoint" not in server.exchanges[0].raw


async def test_an_older_gpt_session_keeps_its_instructions(project, server):
    project.use("openai", "gpt-6.2-sol")
    project.set(cache_markers="none")
    with pytest.MonkeyPatch.context() as patch:
        as_released(patch, "openai", "gpt-6.[2-9]*", "system_as_message")
        await project.agent().turn("one")
    await (await project.resumed()).turn("two")
    assert "instructions" in server.exchanges[1].body
    assert breaks(server) == []


@pytest.mark.parametrize(
    ("dialect", "kind", "holder", "change", "times"),
    [
        ("messages", "message_start", "message", {"type": "thinking_dropped"}, 1),
        ("messages", "message_start", "message", {"type": "thinking_mismatch_allowed"}, 0),
        ("responses", "response.completed", "response", {"type": "reasoning", "action": "removed"}, 1),
    ],
)
async def test_dropped_reasoning_is_told_once(project, server, dialect, kind, holder, change, times):
    project.speak(dialect)
    server.script = lambda exchange: Say("Hi.", restream=changing(kind, holder, input_transformations=[change]))
    agent = project.agent()
    await agent.turn("one")
    await agent.turn("two")
    await (await project.resumed()).turn("three")
    assert sum("dropped" in notice.message for notice in project.said(Notice)) == times


async def test_a_change_of_effort_keeps_the_cache_where_claude_allows_it(project, server):
    project.use("anthropic", "claude-opus-5-5")
    project.set(headers={"anthropic-beta": "mine"})
    server.bind_signatures = True
    server.script = lambda exchange: Say("Done.", reasoning="Hm.")
    await project.agent({"effort": "low"}).turn("one")
    await (await project.resumed({"effort": "high"})).turn("two")
    await (await project.resumed()).turn("three")
    await (await project.resumed({"effort": "low"})).turn("four")
    last = server.exchanges[-1].body
    changes = [message for message in last["messages"] if message["role"] == "system"]
    assert changes == [{"role": "system", "content": [], "output_config": {"effort": e}} for e in ("high", "low")]
    assert last["output_config"] == {"effort": "low"}
    betas = [exchange.headers["anthropic-beta"] for exchange in server.exchanges]
    assert betas == ["mine", *["mine,mid-conversation-output-config-2026-07-01"] * 3]
    assert (breaks(server), project.said(BreakDeclared)) == ([], [])

    # A break removes those items, and with them the reasoning that was bound to them.
    project.set(body={"metadata": {"user_id": "me"}})
    await (await project.resumed()).turn("five")
    assert breaks(server) == ["reconfigure"]
    assert not any(message["role"] == "system" for message in server.exchanges[-1].body["messages"])


MILLION = {"input_tokens": 100_000, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 0}


@pytest.mark.parametrize("setting", [{"service_tier": "flex"}, {"body": {"service_tier": "flex"}}])
async def test_flex_is_half_price_unless_the_provider_served_another_tier(project, server, setting):
    project.speak("responses")
    project.set(**setting)
    for tier in ("flex", "default"):
        server.will(Say("Hi.", usage=MILLION, restream=changing("response.completed", "response", service_tier=tier)))
    agent = project.agent()
    assert [(await agent.turn(text)).cost_usd for text in ("one", "two")] == [0.125, 0.25]
    assert [exchange.body["service_tier"] for exchange in server.exchanges] == ["flex", "flex"]
    assert breaks(server) == []


async def test_flex_waits_longer_and_never_moves_to_the_full_price(project, server):

    assert resolve(Settings("openai", api_key="k", service_tier="flex"), {}).profile.idle_timeout == 900
    project.speak("responses")
    project.set(service_tier="flex")
    server.will(*[Fail(429, "Resource Unavailable", headers={"retry-after-ms": "1"})] * 25)
    assert (await project.agent().turn("go")).status == "done"
    assert len({exchange.raw for exchange in server.exchanges}) == 1


@pytest.mark.parametrize(("dialect", "tier"), [("chat", "flex"), ("responses", "flax")])
async def test_a_tier_that_the_provider_lacks_stops_the_start(project, dialect, tier):
    project.speak(dialect)
    with pytest.raises(ConfigError, match=f"no service tier '{tier}'"):
        project.agent({"service_tier": tier})


async def test_a_reported_cost_wins_over_the_list(project, server):
    counts = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 0}}
    project.use("openrouter", "x/y")
    server.will(
        Say(calls=[Call("search", {})], usage=counts | {"cost": 0.5}), Say("Hi.", usage=counts | {"cost": 0.25})
    )
    assert (await project.agent().turn("go")).cost_usd == 0.75
    assert [request.cost_usd for request in project.said(Requested)] == [0.5, 0.25]


@pytest.mark.parametrize("price", [Price(3, 15, read=0.3, write=3.75), Price(3, 15, read=0.3)])
def test_a_missing_long_write_price_does_not_make_the_long_lifetime_free(price):
    pauses = [Pause(600, held=1_000, added=1_000), *[Pause(10, held=50_000, added=20_000)] * 5]
    assert price.writing(long=True) == 6
    both = [Warming(long=True, renewals=0), Warming(long=False, renewals=0)]
    assert not cheapest(both, pauses, price, Lifetimes(short=300, long=3600)).long
