import json

import httpx2
import pytest

from harness import breaks
from keepwarm import KeepwarmError
from keepwarm.bench.server import Call, Say
from keepwarm.core import Gate, Head, History, Result, Setup, ToolSpec, markers

PATHS = {"chat": "/v1/chat/completions", "messages": "/v1/messages", "responses": "/v1/responses"}
LIMITS = {"chat": "max_tokens", "messages": "max_tokens", "responses": "max_output_tokens"}


def answer(server, dialect, body):
    response = httpx2.post(server.url + PATHS[dialect], content=body, trust_env=False).raise_for_status()
    if "event-stream" not in response.headers["content-type"]:
        return response.json()
    return [json.loads(line[5:]) for line in response.text.splitlines() if line.startswith("data: {")]


@pytest.mark.parametrize("stream", [False, True])
def test_a_loop_of_ones_own_extends_its_prefix_in_every_dialect(server, dialect, stream):
    head = Head("Be brief.", tools=(ToolSpec("now", "The time.", {"type": "object", "properties": {}}),))
    history, gate = History(head, Setup(dialect, "a-model")), Gate()
    server.will(Say(calls=[Call("now", {})]), "Noon.")
    history.user("What time is it?")
    for _ in range(2):
        body = gate.request(history, stream=stream, **{LIMITS[dialect]: 100})
        reply, usage = gate.receive(history, answer(server, dialect, body))
        for call in reply.calls:
            history.result(Result(call.id, "12:00"))

    assert reply.text == "Noon." and breaks(server) == []
    assert stream or usage.prompt == server.exchanges[-1].usage.prompt


def test_an_error_or_half_a_stream_appends_nothing(server, dialect):
    history, gate = History(Head("Be brief."), Setup(dialect, "a-model")), Gate()
    history.user("Hello")
    whole = answer(server, dialect, gate.request(history, stream=True, **{LIMITS[dialect]: 100}))
    for broken in whole[:2], {"type": "error", "error": {"message": "Overloaded"}}:
        with pytest.raises(KeepwarmError):
            gate.receive(history, broken)
    assert len(history.entries) == 1


def test_markers_go_on_the_head_and_the_newest_message():
    history = History(Head("Static.", "Session."), Setup("messages", "a-model", markers="four"))
    newest = history.user("Hello")
    marks = markers(history)
    assert (marks.static, marks.session, marks.entries) == (True, True, {newest.id})
    assert Gate(long=True).request(history).count(b'"ttl":"1h"') == 3


def test_the_calls_of_a_refused_reply_are_left_out():
    history, gate = History(Head("Be brief."), Setup("chat", "a-model")), Gate()
    history.user("Hello.")
    gate.request(history)
    message = {"content": "Sure.", "tool_calls": [{"id": "1", "function": {"name": "run", "arguments": "{}"}}]}
    reply, _ = gate.receive(history, {"choices": [{"message": message, "finish_reason": "content_filter"}]})
    assert (reply.text, reply.calls) == ("Sure.", ())
