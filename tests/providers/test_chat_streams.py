"""The ways in which compatible servers stream calls and reasoning."""

import pytest

from keepwarm.dialects.chat import ChatDecoder
from keepwarm.prompt.entries import Call, Thought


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
