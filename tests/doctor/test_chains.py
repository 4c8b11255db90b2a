"""Which requests belong together."""

import pytest
from doctor.logs import SYSTEM, SYSTEM_PATH, body, diagnosis, found, history, metered, said


def test_a_parent_and_two_subagents_are_three_cold_starts_and_no_miss(spoken, log):
    tasks = "Search folder A.", "Search folder B.", "Search folder C."
    result = diagnosis(log([body(spoken, step, task) for step in range(4) for task in tasks]))
    assert (result["chains"], result["misses"]) == (3, [])


def test_a_change_in_one_of_several_look_alike_conversations_is_held_against_its_own_parent(spoken, log):
    bodies = [body(spoken, step, task) for step in range(3) for task in ("Task A", "Task B", "Task C")]
    bodies += [body(spoken, 3, "Task A"), body(spoken, 3, "Task B", SYSTEM + "More."), body(spoken, 3, "Task C")]
    assert found(log(bodies), "request", "parent", "path") == [(10, 7, SYSTEM_PATH[spoken])]


def test_retries_forks_and_side_requests_are_no_misses(spoken, log):
    steps = [body(spoken, step) for step in range(5)]
    ping = steps[2] | {"max_tokens": 1, "stream": False, "temperature": 0}
    fork = said(steps[1], "Done.", "Try another way.")
    summary, aside = said(steps[2], "Step 2 → look.", "Summarise."), said(steps[2], "Step 2 → look.", "Why?")
    bodies = [*steps[:3], steps[2], ping, summary, aside, steps[3], fork, said(fork, "Done.", "Go on."), steps[4]]
    result = diagnosis(log(bodies))
    assert (result["chains"], result["misses"]) == (1, [])


def test_a_change_straight_after_a_side_request_is_still_found(spoken, log):
    bodies = [body(spoken, 1), body(spoken, 2), said(body(spoken, 2), "Hm.", "Why?"), body(spoken, 3, system="New.")]
    assert found(log(bodies), "request", "parent", "cause") == [(3, 1, "system")]


def test_a_request_for_a_title_shares_the_first_message_but_is_a_conversation_of_its_own(spoken, log):
    title = body(spoken, 0, system="Name this chat.", tools=(), model="small")
    for bodies in ([title, body(spoken, 0), body(spoken, 1)], [body(spoken, 0), title, body(spoken, 1)]):
        result = diagnosis(log(bodies))
        assert (result["chains"], result["misses"]) == (2, [])


def test_the_same_task_begun_again_next_day_is_a_cold_start(spoken):
    bodies = [body(spoken, 0), body(spoken, 1), body(spoken, 0), body(spoken, 1)]
    result = diagnosis(metered(spoken, bodies, [0, 10, 90_000, 90_010]))
    assert (result["chains"], result["misses"]) == (2, [])


def test_a_log_that_begins_midway_or_has_gaps_shows_no_false_miss(spoken, log):
    other = said(body(spoken, 0, "Something else entirely."), "Gladly.", "Thanks.")
    fork = said(body(spoken, 3), "Hm.", "Why?")
    assert found(log([body(spoken, 3), other, fork, body(spoken, 5), body(spoken, 7)])) == []


@pytest.mark.parametrize("steps", [(0, 0), (0, 1), (2, 2), (2, 3)])
def test_two_requests_are_enough_to_show_a_changed_head(spoken, log, steps):
    for cause, change in {"model": {"model": "m"}, "system": {"system": "Be brief."}, "tools": {"tools": "r"}}.items():
        assert found(log([body(spoken, steps[0]), body(spoken, steps[1], **change)])) == [(1, cause)]


def test_a_first_message_that_is_rewritten_stays_in_its_chain(spoken, log):
    assert found(log([body(spoken, 2), body(spoken, 3, "Quite other words.")])) == [(1, "history")]


def test_a_first_message_that_is_replaced_in_the_second_request_is_a_miss(spoken, log):
    bodies = [
        body(spoken, 0, "Mend it. " * 40),
        body(spoken, 0, "Be thorough.", "A subagent."),
        body(spoken, 1, "Why?"),
    ]
    assert found(log(bodies), "request", "parent", "cause", "offset") == [(2, 0, "history", 0)]


def test_an_unknown_second_request_is_not_blamed_on_an_opening_that_may_be_anothers(spoken):
    opening, unknown = body(spoken, 0), body(spoken, 1, "Why so slow?")
    for before in (
        [opening, body(spoken, 1)],  # it has gone on
        [body(spoken, 0, system="Another agent.")],
        [body(spoken, 2, "Earlier work.", "Another agent."), opening],  # the log began late
        [opening, {"request": body(spoken, 0, "Why so slow?"), "status": 499}],
    ):
        assert found([*before, unknown]) == []


def test_a_head_that_flips_back_pays_only_for_what_came_between(spoken, log):
    orders = ("read", "write"), ("write", "read")
    misses = found(log([body(spoken, 4 + n, tools=orders[n % 2]) for n in range(4)]), "request", "culprit", "tokens")
    assert [miss[:2] for miss in misses] == [(n, "tool_order") for n in (1, 2, 3)]
    assert misses[1][2] == misses[2][2] < misses[0][2] / 4


def test_a_failed_request_is_nobodys_parent(spoken):
    first, retry = metered(spoken, [body(spoken, 1), body(spoken, 2, system="New.")])
    assert found([first, retry | {"usage": None, "status": 529}, retry]) == [(2, "system")]
    first, retry = metered(spoken, [body(spoken, 1), body(spoken, 5)])
    assert found([first, retry | {"usage": None}, retry]) == []


def test_a_declared_summary_stays_in_its_chain_though_no_message_survives(spoken):
    lines = metered(spoken, [body(spoken, 3), body(spoken, 0, "What has happened so far: " + "much " * 50)])
    lines[1]["break"] = "compact"
    assert found(lines, "cause", "detail", "avoidable") == [("declared", "compact", False)]
    assert diagnosis(lines)["chains"] == 1


def test_a_reminder_that_is_moved_to_the_end_of_each_request_is_a_change(spoken):
    bodies = [body(spoken, step) for step in (1, 2, 3)]
    for made in bodies:
        history(made).append({"role": "user", "content": "Remember to be brief."})
    assert found(bodies) == [(1, "history"), (2, "history")]


def test_two_tasks_that_took_the_same_steps_before_the_log_began_are_two_chains(spoken, log):
    result = diagnosis(log([body(spoken, step, task) for step in (2, 3) for task in ("Mend it.", "Why so slow?")]))
    assert (result["chains"], result["misses"]) == (2, [])
