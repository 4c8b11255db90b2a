"""The vendors' own SDKs accept what the scripted server sends, and it accepts what they send back."""

import json

import anthropic
import openai
import pytest

from keepwarm.bench.server import Call, Fail, Say, Server

REPLY = Say(
    "Reading both, naïvely.",
    [Call("read", {"path": "a.py"}), Call("read", {"path": "b.py"})],
    reasoning="I need the two files first.",
)
ARGUMENTS = [call.arguments for call in REPLY.calls]
QUESTION = {"role": "user", "content": "word " * 2000}
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])


@pytest.fixture
def server():
    with Server(bind_signatures=True) as server:
        yield server


@pytest.fixture
def claude(server):
    with anthropic.Anthropic(base_url=server.url, api_key="k", max_retries=0, _strict_response_validation=True) as sdk:
        yield sdk


@pytest.fixture
def gpt(server):
    url = f"{server.url}/v1"
    with openai.OpenAI(base_url=url, api_key="k", max_retries=0, _strict_response_validation=True) as sdk:
        yield sdk


def ask_messages(sdk, streamed, history, model="m"):
    request = {"model": model, "max_tokens": 100, "messages": history, "cache_control": {"type": "ephemeral"}}
    if not streamed:
        return sdk.messages.create(**request)
    with sdk.messages.stream(**request) as stream:
        return stream.get_final_message()


def ask_chat(sdk, streamed, history):
    if not streamed:
        return sdk.chat.completions.create(model="m", messages=history)
    with sdk.chat.completions.stream(model="m", messages=history, stream_options={"include_usage": True}) as stream:
        return stream.get_final_completion()


def ask_responses(sdk, streamed, history):
    if not streamed:
        return sdk.responses.create(model="m", input=history)
    with sdk.responses.stream(model="m", input=history) as stream:
        return stream.get_final_response()


@both_ways
def test_a_tool_round_trip_in_messages(server, claude, streamed):
    server.will(REPLY)
    first = ask_messages(claude, streamed, [QUESTION])
    thinking, text, *calls = first.content
    assert (thinking.thinking, text.text, first.stop_reason) == (REPLY.reasoning, REPLY.text, "tool_use")
    assert [call.input for call in calls] == ARGUMENTS

    results = [{"type": "tool_result", "tool_use_id": call.id, "content": call.input["path"]} for call in calls]
    history = [QUESTION, {"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
    second = ask_messages(claude, streamed, history)

    cold, warm = server.exchanges
    assert second.content[0].text == "Done."
    assert first.usage.cache_creation_input_tokens == second.usage.cache_read_input_tokens == cold.usage.prompt
    assert (first.usage.input_tokens, first.usage.output_tokens) == (0, cold.usage.output)
    assert warm.extends(cold)
    assert warm.results == ["a.py", "b.py"]


@both_ways
def test_a_tool_round_trip_in_chat(server, gpt, streamed):
    server.will(REPLY)
    message = ask_chat(gpt, streamed, [QUESTION]).choices[0].message
    assert (message.reasoning_content, message.content) == (REPLY.reasoning, REPLY.text)
    assert [json.loads(call.function.arguments) for call in message.tool_calls] == ARGUMENTS

    results = [{"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in message.tool_calls]
    second = ask_chat(gpt, streamed, [QUESTION, message.to_dict(), *results])

    cold, warm = server.exchanges
    assert second.usage.prompt_tokens_details.cached_tokens == cold.usage.prompt
    assert second.usage.prompt_tokens == warm.usage.prompt > cold.usage.prompt + cold.usage.output


@both_ways
def test_a_tool_round_trip_in_responses(server, gpt, streamed):
    server.will(REPLY)
    first = ask_responses(gpt, streamed, [QUESTION])
    reasoning, _, *calls = first.output
    assert (reasoning.summary[0].text, first.output_text) == (REPLY.reasoning, REPLY.text)
    assert [json.loads(call.arguments) for call in calls] == ARGUMENTS

    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "ok"} for call in calls]
    second = ask_responses(gpt, streamed, [QUESTION, *(item.to_dict() for item in first.output), *results])

    assert second.usage.input_tokens_details.cached_tokens == first.usage.input_tokens > 0


@both_ways
def test_redacted_reasoning_is_opaque_and_can_be_replayed(server, claude, streamed):
    server.will(Say("Yes.", reasoning="secret", redacted=True))
    reply = ask_messages(claude, streamed, [QUESTION])
    assert reply.content[0].type == "redacted_thinking"
    assert "secret" not in reply.to_json()
    ask_messages(claude, streamed, [QUESTION, {"role": "assistant", "content": reply.content}, QUESTION])


def test_each_dialect_has_its_own_word_for_a_cut_reply(server, claude, gpt):
    server.will(*[Say("Half a", stop="length")] * 3)
    assert ask_messages(claude, True, [QUESTION]).stop_reason == "max_tokens"
    assert ask_chat(gpt, False, [QUESTION]).choices[0].finish_reason == "length"
    *_, last = gpt.responses.create(model="m", input="Hi", stream=True)
    assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "max_output_tokens")


@pytest.mark.parametrize(
    ("change", "model", "opening", "words"),
    [
        ({"signature": "made-up"}, "m", QUESTION, "could not be verified"),
        ({"thinking": "Something else."}, "m", QUESTION, "could not be verified"),
        ({}, "other", QUESTION, "another model"),
        ({}, "m", {"role": "user", "content": "Edited."}, "bound to a different conversation"),
    ],
)
def test_thinking_is_refused_unless_replayed_where_it_was_signed(server, claude, change, model, opening, words):
    server.will(Say("Yes.", reasoning="Hm."))
    thinking, text = (block.to_dict() for block in ask_messages(claude, False, [QUESTION]).content)
    with pytest.raises(anthropic.BadRequestError, match=words):
        ask_messages(
            claude, False, [opening, {"role": "assistant", "content": [thinking | change, text]}, QUESTION], model
        )


def test_an_overflow_is_worded_as_each_provider_words_it(server, claude, gpt):
    server.window = 1000
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 1000 maximum"):
        ask_messages(claude, True, [QUESTION])
    with pytest.raises(openai.BadRequestError, match="maximum context length is 1000 tokens"):
        ask_chat(gpt, True, [QUESTION])
    with pytest.raises(openai.BadRequestError, match="exceeds the context window") as caught:
        ask_responses(gpt, True, [QUESTION])
    assert caught.value.code == "context_length_exceeded"


def test_a_failure_reaches_the_sdk_and_warms_nothing(server, claude):
    server.will(Fail(429, "Slow down", headers={"retry-after": "7"}))
    with pytest.raises(anthropic.RateLimitError, match="Slow down") as caught:
        ask_messages(claude, True, [QUESTION])
    assert caught.value.response.headers["retry-after"] == "7"
    assert ask_messages(claude, True, [QUESTION]).usage.cache_read_input_tokens == 0
