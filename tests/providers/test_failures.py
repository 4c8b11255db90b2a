"""How a failure is classed: by its code and status first, and by its words last."""

import json
import time

import pytest

from keepwarm.agent.events import Retrying
from keepwarm.bench.server import Fail, Say
from keepwarm.providers import transport
from keepwarm.providers.failures import from_response


def classed(status, message, headers=None, /, **fields):
    return from_response("it", status, headers or {}, json.dumps({"error": {"message": message, **fields}}))


@pytest.mark.parametrize(
    ("status", "message", "fields", "kind"),
    [
        (429, "Too many requests at the load balancer", {}, "busy"),
        (429, "Rate limit reached. Add credits to raise it.", {}, "busy"),
        (429, "Your maximum context length per minute is used up", {}, "busy"),
        (429, "You have hit your per-minute usage limit", {}, "busy"),
        (429, "Resource Unavailable", {}, "busy"),
        (502, "The load balancer could not load the image service", {}, "passing"),
        (503, "The model is overloaded", {"status": "UNAVAILABLE"}, "busy"),
        (529, "Any words at all: prompt is too long", {}, "busy"),
        (400, "Too many tokens, please wait before trying again", {}, "busy"),
        (200, "Overloaded", {"type": "overloaded_error"}, "busy"),
        (200, "Upstream says no", {"code": "429"}, "busy"),
        (400, "Failed to call a function", {"type": "invalid_request_error", "code": "tool_use_failed"}, "passing"),
        (200, "Failed", {"type": "invalid_request_error", "code": "tool_use_failed", "status_code": 400}, "passing"),
        (429, "Any words", {"code": "insufficient_quota"}, "spent"),
        (429, "余额不足或无可用资源包", {"code": "1113"}, "spent"),
        (400, "Your credit balance is too low to access the API", {}, "spent"),
        (429, "You have reached your spend cap", {"type": "rate_limit_error"}, "spent"),
        (429, "Limit of tokens per day reached. Please try again in 9m38.016s", {}, "spent"),
        (429, "Quota. Please retry in 3s", {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}]}, "spent"),
        (401, "The image of your key has insufficient balance", {}, "credentials"),
        (403, "No vision for you", {}, "final"),
        (400, "Input is too long for requested model", {}, "overflow"),
        (400, "超长", {"code": "1261"}, "overflow"),
        (500, "prompt too long; exceeded max context length by 9 tokens", {}, "overflow"),
        (400, "Please reduce the length of the messages or completion", {}, "overflow"),
        (400, "The number of tokens to keep is greater than the context length", {}, "overflow"),
        (413, "Request exceeds the maximum size", {"type": "request_too_large"}, "oversized"),
        (413, "Request Entity Too Large", {}, "oversized"),
        (429, "Too many requests. See your usage limits, or add to your balance.", {}, "busy"),
        (429, "Your tier allows 50 requests per minute and 1,000 per day", {}, "busy"),
        (429, "Rate limit exceeded: free-models-per-day", {}, "spent"),
        (429, "No", {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}, "spent"),
        (413, "Request too large (TPM): Limit 6000, Requested 9000. Try again in 30s", {}, "overflow"),
        (400, "API key not valid. Please pass a valid API key.", {"status": "INVALID_ARGUMENT"}, "credentials"),
        (400, "Nein", {"details": [{"reason": "API_KEY_INVALID"}]}, "credentials"),
        (403, "The security token included in the request is expired", {}, "credentials"),
        (400, "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens", {}, "final"),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", {}, "final"),
        (400, "input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", {}, "overflow"),
        (400, "The provided model identifier is invalid.", {}, "final"),
        (400, '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set', {}, "final"),
        (500, "tools param requires --jinja flag", {}, "final"),
        (429, "You exceeded your current quota. See error-code#token-limit", {"code": "insufficient_quota"}, "busy"),
        (429, "You exceeded your current quota", {"status": "RESOURCE_EXHAUSTED"}, "busy"),
        (429, "Usage limit hit for this 10 second window", {}, "busy"),
        (498, "Flex tier capacity exceeded", {}, "busy"),
        (403, "Rate limit exceeded", {}, "busy"),
        (400, "The engine is currently overloaded", {}, "busy"),
        (400, "context deadline exceeded", {}, "passing"),
        (499, "The operation was cancelled", {}, "passing"),
        (400, "Budget has been exceeded!", {"type": "budget_exceeded"}, "spent"),
        (403, "Key limit exceeded", {}, "spent"),
        (502, "Provider returned error", {"metadata": {"raw": "prompt is too long"}}, "overflow"),
        (400, "max_tokens must be at least 1, got -186.", {}, "overflow"),
        (400, "Request payload size exceeds the limit: 20971520 bytes.", {}, "oversized"),
    ],
)
def test_the_kind_of_a_failure(status, message, fields, kind):
    assert classed(status, message, **fields).kind == kind


@pytest.mark.parametrize(
    ("status", "message", "suspect"),
    [
        (400, "No provisioned throughput for this revision", "unknown"),
        (400, "This model has no vision", "image"),
        (500, "image input is not supported - hint: you may need to provide the mmproj", "image"),
        (404, "No endpoints found that support image input", "image"),
        (500, "Conversation roles must alternate user/assistant/user/assistant/...", "roles"),
        (400, "Unexpected role 'user' after role 'tool'", "roles"),
        (400, "Function call is missing a thought_signature in functionCall parts", "reasoning"),
        (400, "Content Exists Risk", "content"),
        (403, "This model requires moderation. Your input was flagged", "content"),
        (422, "That is more tokens than we care for", "length"),
    ],
)
def test_what_a_refusal_points_at(status, message, suspect):
    error = classed(status, message)
    assert (error.kind, error.suspect) == ("refused", suspect)


@pytest.mark.parametrize(
    ("status", "message", "fields", "window"),
    [
        (400, "This model's maximum prompt length is 131072 but the request contains 140000 tokens", {}, 131_072),
        (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", {}, 32_768),
        (400, "prompt token count of 9 exceeds the limit of 8", {"code": "model_max_prompt_tokens_exceeded"}, 8),
        (413, "Request body too large. Max size: 8000 tokens.", {"code": "tokens_limit_reached"}, 8000),
        (400, "It does not fit", {"type": "exceed_context_size_error", "n_ctx": 4096}, 4096),
        (413, "Request too large for model m (TPM): Limit 6000, Requested 9000", {"code": "rate_limit_exceeded"}, 6000),
    ],
)
def test_a_stated_window_is_read(status, message, fields, window):
    error = classed(status, message, **fields)
    assert (error.kind, error.window) == ("overflow", window)


@pytest.mark.parametrize(
    ("message", "seconds"),
    [
        ("Please try again in 3s.", 3),
        ("Please try again in 4.77s. Visit us", 4.77),
        ("Please try again in 20ms", 0.02),
        ("Try again in 1m2.5s", 62.5),
        ("Please retry after 20 seconds.", 20),
        ("Try again in 1 minute and 30 seconds", 90),
        ("Expected available in 12 seconds.", 12),
        ("Please wait 2 minutes", 120),
        ("Try again in about 8 seconds", 8),
        ("Try again in 3 some other way", None),
    ],
)
def test_a_stated_wait_is_read(message, seconds):
    assert classed(429, message).wait == pytest.approx(seconds)
    assert classed(429, message, {"retry-after": "1"}).wait == 1


@pytest.fixture
def waits(monkeypatch):
    """The seconds that would have been waited."""
    real, waited = transport.backoff, []
    monkeypatch.setattr(transport, "backoff", lambda failed: waited.append(real(failed)) or 0)
    return waited


async def test_an_overload_is_outlasted_for_minutes_but_not_for_ever(project, server, waits):
    server.script = lambda exchange: Fail(529, "Overloaded")
    ended = await project.agent().turn("go")
    assert (ended.status, "Gave up after attempt 16" in ended.error) == ("failed", True)
    assert 200 < sum(waits) < 320
    assert len(project.said(Retrying)) == 15


async def test_an_overload_that_always_names_a_short_wait_is_outlasted_too(project, server, monkeypatch):
    real, waited = transport._as_told, []
    monkeypatch.setattr(transport, "_as_told", lambda *given: waited.append(real(*given)) or 0)
    server.script = lambda exchange: Fail(529, "Overloaded", headers={"retry-after": "1"})
    await project.agent().turn("go")
    assert waited[:6] == [1, 1, 1, 1, 1, 2] and 200 < sum(waited) < 320


async def test_a_number_of_retries_that_the_user_sets_holds_for_an_overload_too(project, server, waits):
    project.set(network_retries=1)
    server.script = lambda exchange: Fail(529, "Overloaded")
    await project.agent().turn("go")
    assert len(server.exchanges) == 2


def thinking(sign_of_life):
    def restream(events):
        for _ in range(24):
            yield sign_of_life
            time.sleep(0.05)
        yield from events

    return Say("Thought through.", restream=restream)


@pytest.mark.parametrize("sign_of_life", [": keep-alive\n\n", 'event: ping\ndata: {"type":"ping"}\n\n'])
async def test_by_default_pings_are_life(project, server, sign_of_life):
    project.speak("messages")
    project.set(providers={"anthropic": {"idle_timeout": 0.8}}, network_retries=0)
    server.will(thinking(sign_of_life))
    assert (await project.agent().turn("go")).text == "Thought through."


@pytest.mark.parametrize(("sign_of_life", "longest"), [("", 60), (": keep-alive\n\n", 0.3)], ids=["silence", "pings"])
async def test_silence_and_endless_pings_both_end(project, server, sign_of_life, longest):
    project.set(providers={"deepseek": {"idle_timeout": 0.3, "content_timeout": longest}}, network_retries=0)
    server.will(thinking(sign_of_life))
    assert "no content for 0.3 s" in (await project.agent().turn("go")).error


@pytest.mark.parametrize("reason", ["network_error", "abort", "function_call_filter: MALFORMED_FUNCTION_CALL"])
async def test_a_reply_that_finishes_in_failure_is_asked_for_again_and_then_fails(project, server, waits, reason):
    server.script = lambda exchange: Say("Half of", stop=reason)
    ended = await project.agent().turn("go")
    assert (ended.status, reason in ended.error, len(server.exchanges)) == ("failed", True, 6)


async def test_a_messages_server_may_finish_in_failure_too(project, server, waits):
    project.speak("messages")
    server.will(Say("Half of", stop="network_error"), "All of it.")
    assert (await project.agent().turn("go")).text == "All of it."


async def test_an_overload_does_not_use_up_the_retries_of_other_failures(project, server, waits):
    server.will(*[Fail(529, "Overloaded")] * 8, Fail(500, "Oops"))
    assert (await project.agent().turn("go")).status == "done"
