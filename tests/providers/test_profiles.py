"""Providers as data, and their counts and prices in one form."""

import calendar

import pytest

from keepwarm.bench.server import Call, Say
from keepwarm.prompt.usage import Usage
from keepwarm.providers import prices
from keepwarm.providers.profile import built_in, profile

CONTRACT = "anthropic openai deepseek openrouter qwen gemini kimi glm vllm sglang llamacpp ollama gateway"
WITH_ACCOUNTS = "chatgpt bedrock vertex foundry azure"  # their conversations are in tests/accounts


def test_the_providers_are_those_promised():
    assert list(built_in()) == CONTRACT.split() + WITH_ACCOUNTS.split()


@pytest.mark.parametrize("provider", CONTRACT.split())
async def test_each_provider_holds_a_conversation(project, server, provider):
    project.use(provider, built_in()[provider].get("model", "some-model"))
    server.will(Say(calls=[Call("search", {})], reasoning="Hm."))
    assert (await project.agent({"effort": "high"}).turn("go")).text == "Done."
    first, second = server.exchanges
    assert second.extends(first)
    assert first.dialect == {"anthropic": "messages", "openai": "responses"}.get(provider, "chat")
    assert b"$" not in first.raw.partition(b'"tools"')[0]


@pytest.mark.parametrize(
    "raw",
    [
        {"prompt_tokens": 1000, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 900}},
        {"prompt_tokens": 1000, "completion_tokens": 5, "prompt_cache_hit_tokens": 900},
        {"prompt_tokens": 1000, "completion_tokens": 5, "cached_tokens": 900},
        {"prompt_tokens": 1000, "completion_tokens": 2, "total_tokens": 1005, "cached_tokens": 900},
        {"prompt_tokens": 1000, "completion_tokens": 5, "total_tokens": 1005, "cache_read_input_tokens": 900},
        {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 1005, "cache_read_input_tokens": 900},
        {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 900}},
        {"input_tokens": 100, "output_tokens": 5, "cache_read_input_tokens": 900},
        {"input_tokens": 1000, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 900}},
    ],
)
def test_every_way_of_counting_gives_the_same_usage(raw):
    assert Usage.parse(raw) == Usage(1000, 900, None, 5)


async def test_a_missing_count_is_unknown_and_not_zero(project, server):
    server.will(Say("Hi.", usage={"prompt_tokens": 10, "completion_tokens": 2}), Say("Hi.", usage={}))
    agent = project.agent()
    first, second = await agent.turn("one"), await agent.turn("two")
    assert (first.usage, first.cost_usd, second.usage) == (Usage(10, None, None, 2), None, Usage())


async def test_the_context_in_use_is_prompt_plus_output(project, server):
    project.use("gateway", "claude-sonnet-4-5")
    counts = {"prompt_tokens": 9000, "completion_tokens": 70, "total_tokens": 9070, "cache_read_input_tokens": 8000}
    server.will(Say("Hi.", usage=counts))
    agent = project.agent()
    await agent.turn("one")
    assert agent.context.in_use == 9070


@pytest.mark.parametrize(
    ("provider", "model", "long", "hour", "dollars"),
    [
        ("anthropic", "claude-sonnet-4-5", False, 2, 0.1 * 3 + 0.7 * 0.3 + 0.2 * 3.75 + 0.01 * 15),
        ("anthropic", "claude-sonnet-4-5", True, 2, 0.1 * 3 + 0.7 * 0.3 + 0.2 * 6 + 0.01 * 15),
        ("anthropic", "claude-opus-4-5", False, 2, 0.1 * 5 + 0.7 * 0.5 + 0.2 * 6.25 + 0.01 * 25),
        ("openai", "gpt-6.2-sol", False, 2, 0.1 * 4 + 0.7 * 0.2 + 0.2 * 5 + 0.01 * 15),
        ("deepseek", "deepseek-v4-pro", False, 2, 0.3 * 1.32 + 0.7 * 0.044 + 0.01 * 3.96),
        ("deepseek", "deepseek-v4-pro", False, 12, (0.3 * 1.32 + 0.7 * 0.044 + 0.01 * 3.96) / 2),
        ("anthropic", "unheard-of", False, 2, None),
    ],
)
def test_a_million_tokens_cost_what_the_list_says(provider, model, long, hour, dollars):
    monday = calendar.timegm((2026, 12, 21, hour, 0, 0))
    cost = prices.cost(
        profile(provider, model, {}), model, Usage(10**6, 700_000, 200_000, 10_000), long=long, at=monday
    )
    assert cost == pytest.approx(dollars)


async def test_a_user_adds_a_provider_with_headers_fields_and_prices(project, server):
    project.write(
        "../home/keepwarm/config.toml",
        f"""
        provider = "house"
        headers = {{ X-Team = "core", X-Route = "$session" }}
        body = {{ temperature = 0 }}
        [providers.house]
        base_url = "{server.url}/v1"
        model = "big-1.5"
        [providers.house.models."big-*"]
        markers = "two"
        price = {{ input = 1_000_000, output = 0, read = 1_000_000 }}
        """,
    )
    project.set(provider=None, model=None, base_url=None)
    ended = await project.agent().turn("go")
    (sent,) = server.exchanges
    assert (sent.headers["x-team"], sent.headers["x-route"], sent.body["temperature"]) == ("core", ended.session, 0)
    assert b"cache_control" in sent.raw
    assert ended.cost_usd == sent.usage.prompt


async def test_openrouter_can_be_pinned_and_gets_its_reasoning_details_back(project, server):
    project.use("openrouter", "x/y")
    project.set(pin="fireworks")
    details = [{"type": "reasoning.encrypted", "data": "opaque", "index": 0}]
    server.will(Say(calls=[Call("search", {})], extra={"reasoning_details": details}))
    await project.agent().turn("go")
    assert server.exchanges[1].body["provider"] == {"order": ["fireworks"], "allow_fallbacks": False}
    assert server.exchanges[1].body["messages"][2]["reasoning_details"] == details


async def test_gemini_gets_its_signatures_back_and_a_stand_in_for_foreign_calls(project, server):
    server.will(Call("search", {}))
    await project.agent().turn("one")
    project.use("gemini", "gemini-4-argon")
    server.will(Call("search", {}, extra={"extra_content": {"google": {"thought_signature": "abc"}}}))
    await (await project.resumed()).turn("two")
    calls = [call for message in server.exchanges[-1].body["messages"] for call in message.get("tool_calls", [])]
    assert [c["extra_content"]["google"]["thought_signature"] for c in calls] == [
        "skip_thought_signature_validator",
        "abc",
    ]


@pytest.mark.parametrize(
    ("model", "window", "bound"),
    [
        ("claude-sonnet-4-5", 200_000, False),
        ("claude-haiku-4-5-20251001", 200_000, False),
        ("claude-opus-5-6", 10**6, True),
    ],
)
def test_patterns_tell_generations_apart(model, window, bound):
    found = profile("anthropic", model, {})
    assert (found.window, found.bound_reasoning) == (window, bound)


@pytest.mark.parametrize(("model", "include"), [("gpt-5.4", ["reasoning.encrypted_content"]), ("gpt-4.1", [])])
async def test_encrypted_reasoning_is_asked_of_the_models_that_have_it(project, server, model, include):
    project.use("openai", model)
    await project.agent().turn("go")
    assert server.exchanges[0].body["include"] == include
