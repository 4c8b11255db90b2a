"""A wrong request is hard to write, and one that is written does not get out."""

import pytest

from keepwarm.dialects import DIALECTS
from keepwarm.prompt.entries import Call, Result, Text
from keepwarm.prompt.gate import Gate
from keepwarm.prompt.head import Head, Setup
from keepwarm.prompt.history import History, PrefixError, Rewrite


@pytest.fixture
def history():
    made = History(Head("Static.", "Session."), Setup("messages", "m", "four"))
    made.user("one")
    return made


def test_a_request_that_does_not_extend_its_parent_raises(history):
    gate, other = Gate(DIALECTS), history.at(0)
    gate.request(history, {})
    other.user("something else")
    with pytest.raises(PrefixError, match="entry 0, and no break is declared"):
        gate.request(other, {})


def test_a_break_is_carried_until_the_provider_has_taken_it(history):
    gate = Gate(DIALECTS)
    first = gate.request(history, {})
    history.rewind(0)
    history.user("two")
    broke = gate.request(history, {}).broke
    assert (broke.cause, broke.index, broke.old) == ("rewind", 0, first.hash)
    assert gate.request(history, {}).broke == broke
    gate.answered()
    assert gate.request(history, {}).broke is None


@pytest.mark.parametrize(
    "mistake",
    [
        lambda history: history.user("before the result"),
        lambda history: history.note("before the result"),
        lambda history: history.reply([Text("before the result")]),
        lambda history: history.result(Result("another id", "text")),
        lambda history: Gate(DIALECTS).request(history, {}),
    ],
)
def test_nothing_comes_between_a_call_and_its_result(history, mistake):
    history.reply([Call("id", "read", "{}")])
    with pytest.raises(PrefixError):
        mistake(history)
    assert len(history.entries) == 2


@pytest.mark.parametrize("dropped", [(2,), (3,), (2, 3)], ids=["call", "result", "what is pointed at"])
def test_a_rewrite_cannot_leave_the_history_in_pieces(history, dropped):
    history.reply([Call("a", "read", "{}")])
    history.result(Result("a", "text"))
    history.reply([Call("b", "read", "{}")])
    history.result(Result("b", "see above", needs=(3,)))
    with pytest.raises(PrefixError):
        history.rewrite(Rewrite("compact", dropped=dropped))


def test_a_change_that_cannot_be_journalled_does_not_happen(history):
    def full(change):
        raise OSError

    history.journal = full
    with pytest.raises(OSError):
        history.user("two")
    assert [entry.text for entry in history.entries] == ["one"]
