"""The real command against a real engine. Every count here is the server's own."""

import json
from itertools import pairwise

import pytest

from engine import llama_server

pytestmark = [pytest.mark.engine, pytest.mark.timeout(1200)]

WINDOW = 2560
DIALECTS = {
    "chat": ("/v1", {}),
    "messages": ("", {"dialect": "messages"}),
    "responses": ("/v1", {"dialect": "responses", "output_field": "max_output_tokens"}),
}


@pytest.fixture(scope="module")
def url():
    """One server for all, so that the shared head is computed once."""
    with llama_server(context=WINDOW) as running:
        yield running


def of_type(kind, events):
    return [event for event in events if event["type"] == kind]


@pytest.mark.long
@pytest.mark.parametrize("wire", ["chat", "messages", "responses"])
def test_a_tool_call_and_a_second_process_each_reuse_the_whole_last_request(local, url, wire):
    project, (path, profile) = local(url), DIALECTS[wire]
    project.set(base_url=url + path, providers={"llamacpp": profile})
    project.write("notes.txt", "The fruit is mango.\n")

    first = project.ask('Call read with {"path": "notes.txt"}, then tell me which fruit it names.')
    second = project.ask("Name that fruit again, in one word.", "--continue")

    assert any("mango" in ended["text"] for ended in of_type("tool_end", first))
    assert "mango" in first[-1]["text"].lower()
    assert second[-1]["session"] == first[-1]["session"]
    usages = [request["usage"] for request in of_type("request", first + second)]
    assert len(usages) >= 3
    for last, usage in pairwise(usages):
        assert last["prompt"] <= usage["read"] < usage["prompt"]


@pytest.mark.long
def test_a_session_goes_on_after_the_engine_refuses_a_prompt_that_its_window_cannot_hold(local, url):
    project = local(url)  # which still believes in the profile's far larger window
    project.set(body={"temperature": 0, "tool_choice": "none"})
    filler = " ".join(f"Crate {number} holds pears." for number in range(60))

    events = project.ask(f"{filler} Reply with OK.")
    for _ in range(3):
        events += project.ask(f"{filler} Reply with OK.", "--continue")
        if of_type("break", events):
            break
    after = project.ask("Reply with OK.", "--continue")

    assert of_type("break", events)
    turns = [request for request in of_type("request", events + after) if request["source"] == "turn"]
    assert any(request["broke"] for request in turns)
    assert turns[-1]["usage"]["read"] >= turns[-2]["usage"]["prompt"]


@pytest.mark.long
def test_bench_live_predicts_the_engines_reads_to_within_a_point(local, url):
    result = json.loads(local(url).output("bench", "live", "--small", "--turns=3", "--repeat=1", "--json"))

    requests = result["repeats"][0]["requests"]
    assert "/apply-template" in result["predictor"]
    assert [request["predicted_prompt"] for request in requests] == [request["usage"]["prompt"] for request in requests]
    assert result["hit_rate"]["median"] > 0.5
    assert result["error"] < 0.01
