"""The ways in which compatible servers stream calls and reasoning."""

import pytest

from keepwarm.dialects.chat import ChatDecoder, ChatDialect
from keepwarm.prompt.entries import Call, Text, Thought
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.history import History
from keepwarm.prompt.usage import Usage


def decoded(kind, *deltas):
    decoder = ChatDecoder(lambda kind, text: None)
    for delta in deltas:
        decoder.event({"choices": [{"delta": delta}]})
    return [part for part in decoder.completion().parts if isinstance(part, kind)]


def piece(arguments, name=None, **where):
    return {"tool_calls": [{**where, "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize(
    "deltas",
    [
        [
            piece("", "a", index=0, id="1"),
            piece("", "b", index=1, id="2"),
            piece('{"x":1}', index=0),
            piece("{}", index=1),
        ],
        [piece('{"x"', "a", id="1"), piece(":1}"), piece("{}", "b", id="2")],
        [piece('{"x":1}', "a", index=0, id="1"), piece("{", "b", index=0, id="2"), piece("}", index=0)],
        [piece('{"x"', "a", index=0, id="1"), piece(":1}", "a", index=0, id="1"), piece("{}", "b", index=1, id="1")],
        [piece('{"x":1}', "a"), piece("{}", "b")],
        [piece('{"x":1}', "a", id="same"), piece("", "b", id="same"), piece("{}")],
    ],
    ids=["interleaved", "no index", "one index", "name repeated", "nothing but order", "one id"],
)
def test_fragments_join_into_the_same_two_calls(deltas):
    assert [(call.name, call.arguments) for call in decoded(Call, *deltas)] == [("a", '{"x":1}'), ("b", "{}")]


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_keeps_the_name_that_it_came_by(field):
    assert decoded(Thought, {field: ""}, {field: "a"}, {field: "b"}, {field: None}) == [Thought("ab", {field: "ab"})]


def test_the_fragments_of_a_signed_detail_become_one():
    fragments = [{"text": "a"}, {"text": "b"}, {"signature": "s"}]
    deltas = [{"reasoning_details": [{"type": "reasoning.text", "index": 0, **fragment}]} for fragment in fragments]
    whole = {"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}
    assert decoded(Thought, *deltas)[0].native == {"reasoning_details": [whole]}


def heard(*contents, **event):
    """The completion, and what was shown of each kind while it streamed."""
    shown = {"text": "", "reasoning": ""}
    decoder = ChatDecoder(lambda kind, text: shown.update({kind: shown[kind] + text}))
    for content in contents:
        decoder.event({"choices": [{"delta": {"content": content}}]})
    decoder.event({"choices": [{"delta": {}, "finish_reason": "stop"}], **event})
    return decoder.completion(), shown


def sent_back(completion):
    history = History(Head("Be brief."), Setup("chat", "m"))
    history.user("Hello.")
    return ChatDialect().replied(history.reply(completion.parts, "tool"), history.setup)[0]["content"]


def test_content_may_be_a_list_of_parts():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    completion, shown = heard([thinking], [{"type": "text", "text": "An "}], "answer.")
    assert (completion.text, shown) == ("An answer.", {"text": "An answer.", "reasoning": "Hm."})


@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize(
    "text", ["<think>a < b</think>\n\nYes <b>.", "\n<think>a < b</think>Yes <b>.", "[THINK]a < b[/THINK] Yes <b>."]
)
def test_tagged_reasoning_is_no_part_of_the_answer_and_goes_back_as_it_came(text, size):
    completion, shown = heard(*(text[at : at + size] for at in range(0, len(text), size)))
    assert (completion.text, shown) == ("Yes <b>.", {"text": "Yes <b>.", "reasoning": "a < b"})
    assert sent_back(completion) == text


@pytest.mark.parametrize("text", ["Let me see.\n</think>\n\nYes.", "Let me see.</think>Yes."])
def test_the_opening_tag_may_be_missing(text):
    completion, _ = heard(text)
    assert (completion.text, sent_back(completion)) == ("Yes.", text)


CALL = '<tool_call>\n{"name": "shell", "arguments": {"command": "ls"}}\n</tool_call>'


@pytest.mark.parametrize(
    "text",
    [
        "<",
        "<thinker> is a tag.",
        "It ends at `</think>`, or at </think> alone.",
        "It writes <think>so</think> at times.",
        "Like so:\n```\nhm\n</think>\n```",
        f"Like so:\n```xml\n{CALL}\n```",
        f"It looks like {CALL} and that is all.",
        'Write `<tool_call>{"name": "x"}</tool_call>`',
    ],
)
def test_tags_that_an_answer_quotes_are_just_text(text):
    completion, shown = heard(*text)
    assert (completion.parts, completion.stop, shown["text"]) == ((Text(text),), "done", text)


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"<think>Hm.</think>I will look.\n{CALL}\n",
        "<tool_call>\n<function=shell>\n<parameter=command>ls</parameter>\n</function>\n</tool_call>",
        '[TOOL_CALLS][{"name": "shell", "arguments": {}}]',
        '[TOOL_CALLS]shell[ARGS]{"command": "ls"}',
    ],
)
def test_a_call_left_in_the_text_is_noticed(text):
    assert heard(text)[0].stop == "unparsed"


def test_groqs_counts_are_read():
    completion, _ = heard("Hi.", x_groq={"usage": {"prompt_tokens": 10, "completion_tokens": 2}})
    assert completion.usage == Usage(10, None, None, 2)


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0}, 0),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": -1}, None),
        ({"cost": {"total": 1}}, None),
    ],
)
def test_a_reported_cost_is_read(usage, cost):
    assert heard("Hi.", usage=usage)[0].cost == cost
