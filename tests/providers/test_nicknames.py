"""Short names for models, such as `opus`."""

import pytest

from harness import breaks
from keepwarm.config.settings import Settings
from keepwarm.errors import ConfigError
from keepwarm.providers.endpoint import resolve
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
