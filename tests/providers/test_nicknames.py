"""Short names for models, such as `opus`."""

import pytest

from harness import breaks
from keepwarm.bench.server import Fail
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError
from keepwarm.providers.endpoint import resolve
from keepwarm.providers.names import check_effort, check_known, check_spelling, doubt_about, is_anothers
from keepwarm.providers.prices import price_of
from keepwarm.providers.profile import built_in, profile

NICKNAMES = [(provider, name) for provider, table in built_in().items() for name in table.get("nicknames", ())]


@pytest.mark.parametrize(("provider", "nickname"), NICKNAMES)
def test_each_nickname_means_a_model_with_a_price(provider, nickname):
    model = profile(provider, "", {}).full_name(nickname)
    assert model != nickname
    assert price_of(profile(provider, model, {}), model).input > 0


async def test_the_full_name_is_sent_and_stored_so_a_resumed_session_stays_warm(project, server):
    project.use("anthropic", "Opus")
    assert (await project.agent().turn("Hello.")).cost_usd > 0
    project.set(model="claude-opus-5-6")
    await (await project.resumed()).turn("Again.")
    assert [exchange.body["model"] for exchange in server.exchanges] == ["claude-opus-5-6"] * 2
    assert breaks(server) == []


def test_users_add_their_own_and_keep_the_others():
    own = {"anthropic": {"nicknames": {"old": "claude-sonnet-4-5"}}}
    settings = [Settings(provider="anthropic", model=name, api_key="dummy", providers=own) for name in ("old", "opus")]
    assert [resolve(each, {}).setup.model for each in settings] == ["claude-sonnet-4-5", "claude-opus-5-6"]


def test_another_providers_nickname_is_refused_unless_the_server_may_know_it():
    with pytest.raises(ConfigError, match="nickname at anthropic, but the provider is deepseek"):
        resolve(Settings(provider="deepseek", model="opus", api_key="dummy"), {})
    proxied = Settings(provider="openai", model="opus", api_key="dummy", base_url="http://127.0.0.1:1/v1")
    assert resolve(proxied, {}).setup.model == "opus"


@pytest.mark.parametrize(
    ("given", "model"), [("sonnet[1m]", "claude-sonnet-5-6"), ("claude-opus-5-5[1m]", "claude-opus-5-5")]
)
def test_claude_codes_suffix_for_a_large_window_is_no_part_of_the_name(given, model):
    endpoint = resolve(Settings(provider="anthropic", model=given, api_key="dummy"), {})
    assert (endpoint.setup.model, endpoint.profile.window) == (model, 1_000_000)


@pytest.mark.parametrize(
    ("provider", "name", "meant"),
    [
        ("anthropic", "hiaku", "haiku"),
        ("anthropic", "claude-sonet-4-6", "claude-sonnet-"),
        ("anthropic", "claude-opus-5.6", "claude-opus-5-6"),
        ("openai", "gpt-6.3-astr", "gpt-6.3-astra"),
    ],
)
def test_a_misspelt_model_is_refused_unless_the_config_declares_it(provider, name, meant):
    with pytest.raises(ConfigError, match=f"Did you mean '{meant}"):
        check_spelling(provider, name, {})
    check_spelling(provider, name, {provider: {"models": {name: {}}}})


@pytest.mark.parametrize(
    ("provider", "name"),
    [
        ("anthropic", "claude-opus-7-1"),
        ("anthropic", "opus[1m]"),
        ("glm", "glm-5.4v"),
        ("deepseek", "deepseek-v9-flash"),
        ("ollama", "sonet"),
    ],
)
def test_what_may_be_a_new_model_is_let_through(provider, name):
    check_spelling(provider, name, {})
    assert doubt_about(provider, name, {}) == ""


@pytest.mark.parametrize(
    ("provider", "name", "advice"),
    [
        ("anthropic", "gpt-6.2-sol", "/model openai gpt-6.2-sol, or --provider openai --model gpt-6.2-sol"),
        ("anthropic", "openai:gpt-6.2-sol", "/model openai gpt-6.2-sol"),
        ("anthropic", "gpt-5-codex", "/model openai gpt-5-codex"),
        ("anthropic", "anthropic/opus", "/model anthropic opus"),
        ("deepseek", "claude-opus-5-5", "/model anthropic claude-opus-5-5"),
        ("anthropic", "opus-5.6", "Did you mean 'opus'?"),
        ("anthropic", "default", "haiku, sonnet, opus"),
    ],
)
def test_a_doubtful_name_gets_advice_unless_the_config_declares_it(provider, name, advice):
    assert advice in doubt_about(provider, name, {})
    assert doubt_about(provider, name, {provider: {"models": {name: {}}}}) == ""


def test_a_name_that_the_provider_refuses_gets_advice(project, server):
    project.use("anthropic", "sonet")
    server.will(Fail(404, "model: sonet"))
    run = project.run("-p", "go")
    assert run.returncode == 1 and "Did you mean 'sonnet'?" in run.stderr


def test_a_misspelt_effort_is_refused_and_a_new_one_is_let_through():
    found = profile("anthropic", "", {})
    check_effort(found, "ultra")
    with pytest.raises(ConfigError, match="Did you mean 'high'"):
        check_effort(found, "hihg")


def test_a_rung_must_be_a_listed_model_only_at_the_vendors_own_address():
    check_known("anthropic", "claude-haiku-4-5", "https://api.anthropic.com/v1/messages", {})
    check_known("anthropic", "big", "http://127.0.0.1:1/v1/messages", {})
    with pytest.raises(ConfigError, match="no model 'big'"):
        check_known("anthropic", "big", "https://api.anthropic.com/v1/messages", {})


def test_another_vendors_full_name_is_known_as_that_unless_a_proxy_may_serve_it():
    assert is_anothers("deepseek", "claude-haiku-4-5", "https://api.deepseek.com/v1/chat/completions", {})
    assert not is_anothers("deepseek", "claude-haiku-4-5", "http://127.0.0.1:1/v1/chat/completions", {})
    assert not is_anothers("anthropic", "claude-haiku-4-5", "https://api.anthropic.com/v1/messages", {})
