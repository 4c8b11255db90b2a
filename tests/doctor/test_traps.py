"""What each agent's transcript does that would make a plain sum wrong."""

import json
import sqlite3
from contextlib import closing

import pytest
from doctor import agents
from doctor.agents import (
    GEMINI_START,
    causes,
    claude,
    claude_reply,
    claude_usage,
    claude_user,
    codex,
    codex_count,
    codex_start,
    examined,
    gemini_reply,
    opencode_database,
    opencode_reply,
    pi_reply,
    pi_start,
    pi_usage,
    totals,
    written,
)
from doctor.logs import NOON, SYSTEM, body, metered, said

from keepwarm.cli.main import main
from keepwarm.errors import ConfigError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.jsonl"


def says(result, words):
    return any(words in note for note in result["notes"])


# Claude Code

TREE = [
    claude_user("u", None),
    claude_reply("a", "u", 20_000, 0),
    claude_reply("b", "a", 30_000, 20_000),
    claude_reply("c", "b", 35_000, 30_000),
    claude("system", "x", "a"),
    claude("progress", "y", "x", data={"type": "hook_progress"}),
    claude_user("z", "y"),
    claude_reply("d", "z", 34_000, 20_000),
]
SIDE = {"isSidechain": True, "agentId": "k"}


def test_a_branch_is_held_against_its_parent_and_the_abandoned_one_was_still_billed(path):
    result = examined(path, TREE)
    assert (totals(result), result["misses"], result["chains"]) == ((4, 119_000, 40), [], 1)
    (miss,) = examined(path, [*TREE[:-1], claude_reply("d", "z", 34_000, 0)])["misses"]
    assert (miss["request"], miss["parent"], miss["tokens"]) == (3, 0, 20_000)


def test_two_requests_whose_replies_a_gateway_gave_one_id_are_two(path):
    second = claude_reply("b", "a", 30_000, 20_000)
    second["message"]["id"] = "msg_a"
    assert totals(examined(path, [*TREE[:2], second, second])) == (2, 50_000, 20)


def test_a_parent_may_come_later_in_the_file(path):
    result = examined(path, TREE[::-1])
    assert (totals(result), result["misses"], result["chains"]) == ((4, 119_000, 40), [], 1)


@pytest.mark.parametrize(
    ("more", "told"),
    [
        ([claude_reply("e", "gone", 40_000, 0)], "parent is missing for 1 request"),
        ([claude_user("p", "q"), claude_user("q", "p"), claude_reply("e", "p", 40_000, 0)], "form a cycle"),
        ([claude_user("p", "e"), claude_reply("e", "p", 40_000, 0)], "form a cycle"),
    ],
)
def test_a_missing_parent_or_a_cycle_is_named_and_makes_no_miss(path, more, told):
    result = examined(path, [*TREE, *more])
    assert (totals(result), result["misses"]) == ((5, 159_000, 50), [])
    assert says(result, told)


def test_inline_subagents_without_ids_are_each_a_chain(path):
    lines = TREE[:2]
    for name in "123":
        lines.append(claude_user(f"u{name}", None, isSidechain=True))
        lines.append(claude_reply(f"first{name}", f"u{name}", 9_000, 0, isSidechain=True))
    lines += [claude_reply(f"next{name}", f"first{name}", 12_000, 9_000, isSidechain=True) for name in "123"]
    result = examined(path, [*lines, TREE[2]])
    assert (result["requests"], result["chains"], result["misses"]) == (8, 4, [])


def test_lines_without_a_session_and_lines_of_new_kinds_are_good_lines(path):
    opening = [{"type": "of-next-year", "message": [1]}, {"type": "summary", "summary": "A till", "leafUuid": "c"}]
    result = examined(path, [*opening, {"type": "file-history-snapshot", "snapshot": {}}, *TREE])
    assert (result["requests"], result["skipped"]) == (4, 0)


def test_a_compaction_is_followed_through_its_logical_parent(path):
    boundary = claude("system", "k", None, subtype="compact_boundary", logicalParentUuid="c")
    result = examined(path, [*TREE[:4], boundary, claude_user("v", "k"), claude_reply("e", "v", 12_000, 5_000)])
    assert (causes(result), result["chains"]) == ([(3, "declared")], 1)


@pytest.mark.parametrize("folder", ["s/subagents", "."])
def test_a_session_includes_its_subagents_and_compactions_once(path, folder):
    first = claude_reply("k1", "ku", 9_000, 0, output=1, **SIDE)
    last = claude_reply("k2", "k1", 12_000, 9_000, output=1, **SIDE)
    written(path.parent / folder / "agent-k.jsonl", [claude_user("ku", None, **SIDE), first, last])
    summary = claude_reply("sum", None, 170_000, 0, isSidechain=True, agentId="acompact-1")
    written(path.parent / folder / "agent-acompact-1.jsonl", [TREE[1] | {"isSidechain": True}, summary])
    written(path.parent / "agent-other.jsonl", [claude_reply("o", None, 7, 0, sessionId="another", **SIDE)])
    repeated = [
        claude("progress", f"p{n}", "a", data={"type": "agent_progress", "agentId": "k", "message": line})
        for n, line in enumerate((first, last))
    ]
    done = {"agentId": "k", "usage": claude_usage(12_000, 9_000, output=5_108)}
    ending = claude_user("r", "a", [{"type": "tool_result", "tool_use_id": "t"}], toolUseResult=done)
    result = examined(path, [*TREE[:2], *repeated, ending])
    assert (totals(result), result["misses"]) == ((4, 211_000, 10 + 1 + 5_108 + 10), [])


def test_without_its_file_a_subagent_is_counted_from_progress_or_else_named(path):
    repeat = {"type": "agent_progress", "agentId": "k", "message": claude_reply("k1", None, 9_000, 0)}
    assert totals(examined(path, [*TREE[:2], *[claude("progress", "p", "a", data=repeat)] * 2])) == (2, 29_000, 20)
    done = {"agentId": "k", "usage": claude_usage(9_000, 0)}
    result = examined(path, [*TREE[:2], claude_user("r", "a", [{"type": "tool_result"}], toolUseResult=done)])
    assert totals(result) == (1, 20_000, 10) and says(result, "1 subagent whose file was not found")


def test_a_compaction_that_is_recorded_as_a_model_call_is_counted(path):
    halves = [{"sent": {"model": agents.SONNET}}, {"came": {"usage": claude_usage(21_000, 20_000)}}]
    lines = [claude("attachment", f"m{n}", None, attachment={"source": "compact"} | h) for n, h in enumerate(halves)]
    written(path.parent / "s/subagents/model-calls/calls.jsonl.record", lines)
    result = examined(path, TREE[:2])
    assert (totals(result), result["priced"]["requests"]) == ((2, 41_000, 20), 2)


@pytest.mark.parametrize(
    "mark", [{"forkedFrom": {"sessionId": "old"}}, {"requestSessionId": "old"}, {"sessionId": "old"}]
)
def test_a_forks_copied_history_was_not_paid_again(path, mark):
    written(path.with_name("old.jsonl"), TREE[:4])
    result = examined(path, [*(line | mark for line in TREE[:4]), claude_reply("e", "c", 36_000, 35_000)])
    assert (totals(result), result["misses"]) == ((1, 36_000, 10), [])
    assert says(result, "copies, which another session paid for: 3 requests")


def test_a_file_that_is_being_written_gives_what_is_there_and_names_the_torn_line(path):
    text = written(path, TREE).read_bytes()
    path.write_bytes(text[:-40])
    result = examined(path)
    assert (totals(result), result["skipped_lines"]) == ((3, 85_000, 30), [8])


@pytest.mark.parametrize(
    "saved_as",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        lambda text: json.dumps([json.loads(line) for line in text.splitlines()], indent=2).encode(),
        lambda text: text.replace("Go on.", "half a smile \\ud83d").encode(),
        lambda text: text.replace("Go on.", "café").encode("cp1252"),
    ],
)
def test_however_a_transcript_is_saved_its_totals_are_the_same(path, saved_as):
    path.write_bytes(saved_as(written(path, TREE).read_text()))
    result = examined(path)
    assert (totals(result), result["skipped"], result["chains"]) == ((4, 119_000, 40), 0, 1)


# Codex

PARENTS = [(10_000, 0, 10_000), (20_000, 10_000, 30_000)]


def timed_id(seconds):
    digits = f"{int((NOON + seconds) * 1000):012x}"
    return f"{digits[:8]}-{digits[8:]}-7000-8000-000000000000"


def test_codex_events_with_the_same_total_in_any_key_order_or_with_no_input_are_no_requests(path):
    again = codex_count(3, 10_000, 0, 10_000)
    total = again["payload"]["info"]["total_token_usage"]
    again["payload"]["info"]["total_token_usage"] = dict(reversed(total.items()))
    nothing = [codex("event_msg", 0, type="token_count", info=None), codex_count(4, 0, 0, 10_001)]
    lines = [*codex_start(), codex_count(2, *PARENTS[0]), again, *nothing, codex_count(9, *PARENTS[1])]
    result = examined(path, lines)
    assert (totals(result), result["usage"]["read"], result["skipped"]) == ((2, 30_000, 20), 10_000, 0)


def test_a_codex_fork_ends_where_the_burst_of_times_does(path):
    copies = [codex_count(100 + n / 1000, *counts) for n, counts in enumerate(PARENTS)]
    start = [*codex_start(100, "two", forked_from_id="one"), *codex_start(100)]
    result = examined(path, [*start, *copies, codex_count(102, *PARENTS[1]), codex_count(110, 21_000, 20_000, 51_000)])
    assert (totals(result), result["misses"]) == ((1, 21_000, 10), [])


def test_a_codex_fork_ends_at_its_own_first_turn_however_soon_that_is_answered(path):
    lines = codex_start(100, timed_id(100), forked_from_id=timed_id(0))
    lines += [codex("event_msg", 100, type="task_started", turn_id=timed_id(1)), codex_count(100, *PARENTS[0])]
    lines += [codex("event_msg", 100, type="task_started", turn_id=timed_id(100.01)), codex_count(100.05, *PARENTS[1])]
    assert totals(examined(path, lines)) == (1, 20_000, 10)


def test_a_codex_subagent_with_two_headers_may_inherit_no_counts(path):
    start = [*codex_start(0, "two", forked_from_id="one", thread_source="subagent"), *codex_start(0)]
    lines = [*start, codex_count(10, *PARENTS[0]), codex_count(10.1, *PARENTS[1])]
    assert totals(examined(path, lines)) == (2, 30_000, 20)


def test_after_a_codex_rollback_a_request_goes_on_from_the_turn_that_was_kept(path):
    turn = codex("event_msg", 0, type="task_started")
    lines = [*codex_start(), turn, codex_count(1, 15_000, 0, 15_000), turn, codex_count(2, 25_000, 15_000, 40_000)]
    lines += [codex("event_msg", 3, type="thread_rolled_back", num_turns=1), turn]
    result = examined(path, [*lines, codex_count(4, 24_000, 15_000, 64_000)])
    assert (result["requests"], result["misses"]) == (3, [])


def test_codexs_own_request_for_a_summary_is_billed_and_is_no_unexplained_miss(path):
    summary = codex("token_usage_record", 3, response_id="r", usage={"input_tokens": 18_000, "cached_input_tokens": 0})
    lines = [*codex_start(), codex_count(1, 20_000, 0, 20_000), summary]
    lines += [codex("compacted", 3, compaction_response_id="r"), codex_count(4, 9_000, 0, 47_000)]
    result = examined(path, lines)
    assert (totals(result)[:2], causes(result), result["misses"][0]["parent"]) == ((3, 47_000), [(2, "declared")], 0)


@pytest.mark.parametrize("folder", ["sessions/2026/12/01", "archived_sessions"])
@pytest.mark.parametrize("fork", [{}, {"forked_from_id": timed_id(0)}])
def test_a_codex_rewind_or_fork_in_a_new_file_goes_on_from_the_place_that_it_names(tmp_path, folder, fork):
    base = {"thread_id": timed_id(0), "end_ordinal_exclusive": 3}
    lines = [*codex_start(900, timed_id(900), history_base=base, **fork), codex_count(905, 30_000, 0, 45_000)]
    path = written(tmp_path / "sessions/2026/12/02/rollout-new.jsonl", lines)
    assert says(examined(path), "The parent is missing for 1 request")

    earlier = [*codex_start(), codex_count(1, 15_000, 0, 15_000), codex_count(2, 25_000, 15_000, 40_000)]
    numbered = [line | {"ordinal": number} for number, line in enumerate(earlier)]
    written(tmp_path / folder / f"rollout-{timed_id(0)}.jsonl", numbered)
    result = examined(path)
    assert (totals(result), causes(result), result["misses"][0]["tokens"]) == ((1, 30_000, 10), [(0, "expiry")], 15_000)


# pi


def test_pi_makes_a_tree_of_its_ids_and_a_reply_of_zeros_is_no_request(path):
    replies = [("a", None, 20_000, 0), ("b", "a", 30_000, 20_000), ("z", "a", 0, 0), ("d", "z", 29_000, 20_000)]
    lines = [pi_reply(1, prompt, read, id=name, parentId=parent) for name, parent, prompt, read in replies]
    result = examined(path, [pi_start(), *lines])
    assert (totals(result), result["misses"], result["chains"]) == ((3, 79_000, 30), [], 1)


@pytest.mark.parametrize(("header", "requests"), [({"branchedFrom": "x"}, 1), ({"parentSession": "x"}, 1), ({}, 2)])
def test_what_is_older_than_the_header_of_a_pi_fork_is_a_copy(path, header, requests):
    result = examined(path, [pi_start(50, **header), pi_reply(1, 20_000, 0), pi_reply(60, 21_000, 20_000)])
    assert (result["requests"], result["misses"]) == (requests, [])


def test_pis_renewals_and_summaries_are_billed_and_a_renewal_restarts_the_lifetime(path):
    renewal = {"type": "usage", "kind": "cache_warm", "timestamp": agents.stamp(250), "usage": pi_usage(20_000, 20_000)}
    summary = {"type": "compaction", "timestamp": agents.stamp(510), "usage": pi_usage(9_000, 0)}
    result = examined(path, [pi_start(), pi_reply(1, 20_000, 0), renewal, pi_reply(500, 21_000, 0), summary])
    assert (totals(result), causes(result)) == ((4, 70_000, 40), [(2, "unknown")])


# Gemini CLI


def test_geminis_one_object_is_no_request_body_and_its_thoughts_are_output(path):
    zeros = gemini_reply("z", 0, 0)
    messages = [{"id": "u", "type": "user", "content": "Hi"}, gemini_reply("a", 9_000, 0), zeros]
    path.write_text(json.dumps(GEMINI_START | {"messages": [*messages, gemini_reply("b", 9_500, 8_000)]}, indent=2))
    result = examined(path)
    assert (totals(result), result["usage"]["read"]) == ((2, 18_500, 30), 8_000)


def test_one_object_that_is_being_written_is_called_torn(path):
    path.write_text(json.dumps(GEMINI_START | {"messages": [gemini_reply("a", 9_000, 0)]}, indent=2)[:-40])
    with pytest.raises(ConfigError, match=r"holds no request \(line 1: torn"):
        examined(path)


def test_geminis_lines_are_rewritten_patched_and_rewound_and_its_subagents_lie_beside_it(path):
    first, second = gemini_reply("a", 20_000, 0), gemini_reply("b", 30_000, 20_000)
    lines = [GEMINI_START, gemini_reply("a", 19_000, 0), first, {"$set": {"lastUpdated": agents.stamp(1)}}]
    lines += [{"$set": {"messages": [first, second]}}, {"$rewindTo": "b"}, gemini_reply("d", 29_000, 20_000)]
    written(path.parent / "g/k.jsonl", [GEMINI_START | {"sessionId": "k"}, gemini_reply("a", 7_000, 0)])
    result = examined(path, lines)
    assert (totals(result), result["misses"], result["skipped"]) == ((4, 86_000, 60), [], 0)


# OpenCode

REPLIES = [opencode_reply("m1", 20_000, 0, 1), opencode_reply("m2", 21_000, 20_000, 2)]


def test_opencodes_export_counts_parts_or_messages_and_its_input_leaves_the_cache_out(path):
    path.write_text(json.dumps({"info": {"id": "ses"}, "messages": REPLIES}, indent=2))
    assert totals(examined(path)) == (2, 41_000, 30)
    both_steps = {"info": REPLIES[1]["info"], "parts": REPLIES[0]["parts"] + REPLIES[1]["parts"]}
    assert totals(examined(path, [{"info": {"id": "ses"}, "messages": [both_steps]}])) == (2, 41_000, 30)


def test_opencodes_database_is_only_read_and_a_fork_in_it_counts_once(tmp_path):
    fork = [*REPLIES, opencode_reply("m3", 22_000, 21_000, 60)]
    path = opencode_database(tmp_path / "odd? name#/opencode.db", {"one": (0, REPLIES), "fork": (50, fork)})
    before = path.read_bytes()
    result = examined(path)
    assert (totals(result), result["misses"], result["sessions"]) == ((3, 63_000, 45), [], 2)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == before


def test_what_a_running_opencode_has_only_in_its_write_ahead_log_is_counted(tmp_path):
    path = opencode_database(tmp_path / "opencode.db", {"one": (0, REPLIES[:1])})
    with closing(sqlite3.connect(path)) as writer:
        rows = [("z", json.dumps(REPLIES[1]["info"])), ("zz", "{torn")]
        writer.executemany("INSERT INTO message VALUES (?, 'one', ?)", rows)
        writer.commit()
        result = examined(path)
    assert totals(result) == (2, 41_000, 30) and result["left_out"][0]["name"].startswith("zz in")


def test_opencodes_older_folders(tmp_path):
    for message in REPLIES:
        name = message["info"]["id"]
        written(tmp_path / f"storage/message/ses/{name}.json", [message["info"]])
        written(tmp_path / f"storage/part/{name}/p.json", message["parts"])
    assert totals(examined(tmp_path / "storage/message/ses")) == (2, 41_000, 30)


# claude-trace

TOKEN = "made-up-credential-0123456789"


def traced(record, streamed):
    usage = record["usage"]
    response = {"status_code": 200, "headers": {}, "body": {"usage": usage}}
    if streamed:
        events = [{"message": {"usage": usage | {"output_tokens": 1}}}, {"usage": {"output_tokens": 50}}]
        response |= {"body": None, "body_raw": "".join(f"event: x\ndata: {json.dumps(e)}\n\n" for e in events)}
    request = {"timestamp": record["time"], "method": "POST", "url": "http://127.0.0.1/v1/messages?beta=true"}
    request |= {"headers": {"authorization": f"Bearer {TOKEN}"}, "body": record["request"]}
    return {"request": request, "response": response, "logged_at": "2026"}


def test_a_trace_is_put_in_order_and_its_usage_comes_from_the_body_or_the_stream(path):
    records = metered("messages", [body("messages", step) for step in range(2, 5)])  # it starts in the middle
    lines = [traced(record, streamed=n > 0) for n, record in enumerate(records)]
    counting = {"request": lines[0]["request"] | {"url": "http://127.0.0.1/v1/messages/count_tokens"}, "response": {}}
    result = examined(path, [lines[2], counting, lines[0], lines[1], lines[2] | {"response": None}])
    prompts = sum(r["usage"]["cache_read_input_tokens"] + r["usage"]["cache_creation_input_tokens"] for r in records)
    assert totals(result) == (3, prompts, records[0]["usage"]["output_tokens"] + 100)
    assert (result["misses"], result["chains"], result["failed"], result["skipped"]) == ([], 1, 1, 0)


def test_a_side_request_with_the_users_words_is_not_the_conversations_opening(path):
    side = body("messages", 0, system="Name this task.", tools=(), model="claude-haiku-4-5")
    records = metered("messages", [side, body("messages", 3), said(body("messages", 3), "Done.", "Thanks.")])
    assert examined(path, [traced(record, streamed=True) for record in records])["misses"] == []


@pytest.mark.parametrize("secret", [TOKEN, "sk-made-up-0123456789abc", "Bearer made.up.0123456789"])
def test_no_credential_in_a_log_is_printed_even_where_the_difference_is(path, capsys, secret):
    records = metered("messages", [body("messages", n, system=f"{n} {secret}\n{SYSTEM}") for n in (1, 2)])
    written(path, [traced(record, streamed=False) for record in records])
    page = path.with_name("page.html")
    for command in (["doctor"], ["doctor", "--json"], ["report", "-o", str(page)]):
        assert main([*command, str(path)]) == 0
    shown = capsys.readouterr().out + page.read_text()
    assert "system[0].text" in shown and "0123456789" not in shown


@pytest.mark.parametrize(
    "stored",
    [
        {"messages": [{"author": "me", "text": "Hi"}]},
        {"info": {"cost": 1}, "messages": [{"role": "user", "content": "Hi"}]},
        {"model": "m", "messages": [{"role": "assistant", "content": "Hi", "usage": {"in": 9}}]},
        {"type": "session.start", "data": {"sessionId": "s"}},
    ],
)
def test_another_programs_conversation_is_refused_by_name(path, stored):
    with pytest.raises(ConfigError, match=r"s\.jsonl holds no request"):
        examined(path, [stored])


def odd_variants(value):
    """The value, with each part of it in turn replaced by something odd."""
    yield from (None, -7, 10**15, "", [], {"a": [1]}, "\ud800")
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for odd in odd_variants(value[key]):
                changed = value.copy()
                changed[key] = odd
                yield changed


@pytest.mark.parametrize(
    "lines",
    [
        agents.claude_session([0, 600]),
        [*codex_start(forked_from_id="x"), codex_count(5, *PARENTS[0]), codex_count(900, 20_000, 0, 30_000)],
        [pi_start(parentSession="x"), pi_reply(1, 9_000, 0, id="a"), pi_reply(900, 9_500, 0, id="b", parentId="a")],
        [GEMINI_START, gemini_reply("a", 9_000, 0), {"$set": {"messages": [gemini_reply("b", 9_500, 0)]}}],
        [{"info": {"id": "ses"}, "messages": REPLIES}],
        [traced(record, streamed=False) for record in metered("messages", [body("messages", 0, system="", tools="")])],
    ],
    ids=["claude", "codex", "pi", "gemini", "opencode", "trace"],
)
def test_odd_values_in_any_place_never_crash(path, lines):
    for changed in odd_variants(lines):
        if not isinstance(changed, list):
            continue
        path.write_text("\n".join(map(json.dumps, changed)))
        try:
            assert examined(path)["requests"] <= 2
        except ConfigError as error:
            assert "s.jsonl holds no request" in str(error)
