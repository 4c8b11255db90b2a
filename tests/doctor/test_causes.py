"""The byte, the cause and the price of a miss."""

import copy
import json

import pytest
from doctor.logs import DIALECTS, MARKER, SYSTEM, SYSTEM_PATH, body, diagnosis, found, history, metered, said
from hypothesis import given, settings
from hypothesis import strategies as st

from keepwarm.prompt.usage import Usage
from keepwarm.wire.blocks import without_markers


def strings(value, path="", steps=()):
    """Every string that a provider renders, with its path."""
    if isinstance(value, str):
        yield path, steps
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from strings(item, f"{path}[{index}]", (*steps, index))
    elif isinstance(value, dict):
        for key in [key for key in value if key not in ("type", "role", "cache_control")]:
            yield from strings(value[key], f"{path}.{key}".lstrip("."), (*steps, key))


@settings(max_examples=200)
@given(st.sampled_from(DIALECTS), st.integers(1, 4), st.booleans(), st.data())
def test_one_planted_change_is_found_at_its_very_byte(dialect, at, bare, data):
    bodies = [body(dialect, step) for step in range(5)]
    as_log = list if bare else lambda some: metered(dialect, some)
    assert found(as_log(bodies)) == []

    path, (*steps, last) = data.draw(st.sampled_from(list(strings(bodies[at - 1]))))
    place = data.draw(st.floats(0, 1))
    for made in bodies[at:]:
        for step in steps:
            made = made[step]
        kept = made[last][: round(place * len(made[last]))]
        made[last] = kept + "\a" + made[last][len(kept) :]
    misses = found(as_log(bodies), "request", "path", "offset")
    # A simulated cache reads whole blocks, so every change costs something.
    assert misses == [(at, path, len(kept.encode()))]


@pytest.mark.parametrize(
    ("old", "new", "culprit"),
    [
        ("Now: 2026-12-25T10:00:01Z", "Now: 2026-12-25T10:00:09Z", "clock"),
        ("Today is Friday, Dec 25", "Today is Saturday, Dec 26", "clock"),
        ("run 0b0179f6-b711-41b6", "run 7e2a5438-7b29-4096", "id"),
        ("Be  brief.", "Be brief.", "spacing"),
        ("At 10:00 use tabs.", "At 10:00 use spaces.", "system"),
    ],
)
def test_the_usual_culprits_in_the_system_text_are_named_and_others_are_not(spoken, old, new, culprit):
    bodies = [body(spoken, step, system=f"{text}\n{SYSTEM}") for step, text in enumerate((old, new))]
    assert found(bodies, "cause", "culprit") == [("system", culprit)]


def test_the_offset_is_the_first_byte_that_differs_even_inside_a_character(spoken):
    bodies = [body(spoken, 1, system="文é"), body(spoken, 2, system="文è")]
    assert found(bodies, "path", "offset", "before", "after") == [(SYSTEM_PATH[spoken], 4, "文é", "文è")]


def with_billing_hash(step):
    made = body("messages", step)
    made["system"].insert(0, {"type": "text", "text": f"x-anthropic-billing-header: cc_version=2; cch={step}af3;"})
    return made


def test_a_billing_hash_is_named_where_the_provider_counts_it_as_prompt():
    lines = metered("messages", [with_billing_hash(step) for step in range(3)])
    assert found(lines, "cause", "culprit", "path", "offset") == [("system", "billing", "system[0].text", 46)] * 2


def test_a_billing_hash_that_the_provider_leaves_out_is_not_blamed_and_hides_nothing():
    plain = [body("messages", 0), body("messages", 1), body("messages", 2), body("messages", 3, "Mend the till.")]
    lines = metered("messages", plain, [0, 10, 2000, 2010])
    for step, line in enumerate(lines):
        line["request"]["system"].insert(0, with_billing_hash(step)["system"][0])
    assert found(lines, "request", "cause", "path") == [
        (2, "expiry", None),
        (3, "history", "messages[0].content[0].text"),
    ]


def test_the_order_of_keys_counts_in_a_schema_and_in_a_calls_input_but_not_in_a_message():
    def changed(owner, key):
        later = body("messages", 2)
        owner(later)[key] = dict(reversed(owner(later)[key].items()))
        return found([body("messages", 1), later], "cause", "culprit", "path", "offset")

    schema = changed(lambda made: made["tools"][1]["input_schema"], "properties")
    assert schema == [("tools", "key_order", "tools[1].input_schema.properties", 2)]
    arguments = changed(lambda made: made["messages"][1]["content"][2], "input")
    assert arguments == [("history", "key_order", "messages[1].content[2].input", 2)]
    assert changed(lambda made: made["messages"], 1) == []


def test_a_tool_that_comes_or_goes_is_named_by_its_place(spoken, log):
    two, three = ("read", "write"), ("read", "write", "grep")
    for old, new in ((two, three), (three, two)):
        lines = log([body(spoken, 1, tools=old), body(spoken, 2, tools=new)])
        assert found(lines, "cause", "culprit", "path", "offset") == [("tools", "tool_set", "tools[2]", 0)]


def test_when_both_change_the_one_that_the_provider_renders_first_is_the_cause(spoken):
    bodies = [body(spoken, 1), body(spoken, 2, system="New.", tools=("write", "read"))]
    assert found(bodies) == [(1, "system" if spoken == "chat" else "tools")]


def test_a_cut_that_moves_with_the_history_is_one_fault_however_often_it_strikes(spoken, log):
    bodies = [body(spoken, step) for step in range(1, 5)]
    for made in bodies:
        results = [part for item in history(made) for part in ([item] if spoken != "messages" else item["content"])]
        for result in [r for r in results if r.get("role") == "tool" or r.get("type", "").endswith(("ut", "lt"))][:-1]:
            result["output" if spoken == "responses" else "content"] = "[cleared]"
    assert found(log(bodies), "request", "culprit", "offset") == [(n, "cut", 0) for n in (1, 2, 3)]


def test_a_sliding_window_misses_at_every_step(spoken, log):
    bodies = [body(spoken, step) for step in range(3, 7)]
    start, each = (2, 2) if spoken == "chat" else (1, 2) if spoken == "messages" else (1, 4)
    for dropped, made in enumerate(bodies):
        del history(made)[start : start + each * dropped]
    assert found(log(bodies), "request", "parent", "culprit") == [(n, n - 1, "dropped") for n in (1, 2, 3)]


def test_dropped_reasoning_is_named_where_it_stood(spoken, log):
    later = body(spoken, 3)
    owner, key, path = {
        "chat": lambda: (later["messages"][2], "reasoning_content", "messages[2].reasoning_content"),
        "messages": lambda: (later["messages"][1]["content"], 0, "messages[1].content[0].thinking"),
        "responses": lambda: (later["input"], 1, "input[1].summary"),
    }[spoken]()
    del owner[key]
    assert found(log([body(spoken, 2), later]), "culprit", "path", "offset") == [("reasoning", path, 0)]


def test_only_settings_in_a_cache_key_count():
    def after(dialect, old, new):
        return found([body(dialect, 1, **old), body(dialect, 2, **new)], "cause", "path")

    efforts = ({"reasoning": {"effort": effort}} for effort in ("low", "high"))
    assert after("responses", *efforts) == [("settings", "reasoning.effort")]
    assert after("messages", {}, {"tool_choice": {"type": "none"}}) == [("settings", "tool_choice")]
    assert after("responses", {}, {"tool_choice": "none"}) == []
    assert after("chat", {"temperature": 1}, {"tool_choice": "auto", "max_tokens": 5, "metadata": {"n": 1}}) == []


def test_a_pause_is_told_from_a_change_and_each_conversation_has_its_own_clock():
    person, subagent = [body("messages", n) for n in (0, 1, 2)], [body("messages", n, "Search.") for n in range(6)]
    times = [0, 10, *range(20, 1220, 200), 1210]
    lines = metered("messages", [*person[:2], *subagent, person[2]], times)
    assert found(lines, "request", "cause", "path", "avoidable") == [(8, "expiry", None, False)]
    assert found([line | {"usage": None} for line in lines], "cause", "measured") == [("expiry", False)]


def test_keep_alives_and_the_long_lifetime_rule_out_expiry():
    first, second = body("messages", 1), body("messages", 2)
    cold = metered("messages", [second], [600])
    assert found([*metered("messages", [first, said(first, ".", "ping"), first], [0, 240, 480]), *cold]) == [
        (3, "provider")
    ]
    hourly = json.loads(json.dumps(first).replace('"ephemeral"', '"ephemeral", "ttl": "1h"'))
    assert found([*metered("messages", [hourly]), *cold]) == [(1, "provider")]


def test_expiry_is_not_guessed_where_no_lifetime_is_published_unless_the_user_gives_one():
    lines = metered("chat", [body("chat", 1), body("chat", 2)], [0, 1200])
    assert found(lines) == [(1, "provider")]
    assert "may have expired" in diagnosis(lines)["misses"][0]["detail"]
    assert diagnosis(lines, lifetime=300)["misses"][0]["cause"] == "expiry"


def test_when_the_same_prefix_is_not_read_ten_seconds_later_no_cause_is_invented(spoken):
    lines = [*metered(spoken, [body(spoken, 1)]), *metered(spoken, [body(spoken, 2)], [10])]
    (miss,) = diagnosis(lines)["misses"]
    assert (miss["cause"], miss["path"], miss["offset"]) == ("provider", None, None)
    assert miss["tokens"] == Usage.parse(lines[0]["usage"]).prompt
    assert "The client changed nothing" in miss["finding"]


@pytest.mark.parametrize(
    ("cache", "model"), [("deepseek", "deepseek-v4-pro"), ("kimi", "kimi-k3.1-pro"), ("gemini", "gemini-4-argon")]
)
def test_a_providers_rounding_and_minimum_are_no_misses(cache, model):
    assert found(metered("chat", [body("chat", step, model=model) for step in range(12)], cache=cache)) == []


def test_claude_behind_a_gateway_without_markers_is_told_so():
    bodies = [body("chat", step, model="anthropic/claude-sonnet-4.5") for step in range(3)]
    assert found(metered("chat", bodies, cache="anthropic"), "cause", "culprit") == [("markers", "unmarked")] * 2
    assert "no cache markers" in " ".join(diagnosis(bodies)["notes"])


@pytest.mark.parametrize(("pause", "cause"), [(10, "provider"), (1200, "expiry")])
def test_markers_are_not_blamed_where_the_counts_show_that_a_gateway_adds_them(pause, cause):
    lines = metered("messages", [body("messages", 1), body("messages", 2)], [0, pause])
    lines[1]["usage"]["cache_read_input_tokens"] = 0
    lines[1]["usage"]["input_tokens"] = lines[0]["usage"]["cache_creation_input_tokens"]
    assert found([line | {"request": without_markers(line["request"])} for line in lines]) == [(1, cause)]


def test_a_marker_on_the_system_text_alone_leaves_the_history_unstored():
    bodies = [body("messages", step) for step in (3, 4)]
    bodies = [without_markers(made) | {"system": made["system"]} for made in bodies]
    assert found(metered("messages", bodies), "cause", "culprit") == [("markers", "short_marker")]


def test_a_step_of_more_than_twenty_blocks_needs_a_second_marker():
    first, long_step = body("messages", 3), body("messages", 9)
    for lines in (metered("messages", [first, long_step]), [first, long_step]):
        assert found(lines, "cause", "path") == [("lookback", "messages[18].content[0].content")]
    mended = copy.deepcopy(long_step)
    mended["messages"][6]["content"][0]["cache_control"] = MARKER
    assert found(metered("messages", [first, mended])) == []


def test_a_miss_costs_its_write_less_the_read_and_the_parts_of_the_bill_add_up():
    lines = metered("messages", [body("messages", 1), body("messages", 2), body("messages", 3, system="New." + SYSTEM)])
    result, (first, second, third) = diagnosis(lines), (Usage.parse(line["usage"]) for line in lines)
    (miss,) = result["misses"]
    assert miss["tokens"] == second.prompt
    assert miss["cost_usd"] == pytest.approx(second.prompt * (3.75 - 0.3) / 1e6)
    assert result["cost_usd"] == pytest.approx(((second.prompt + third.prompt) * 3.75 + first.prompt * 0.3) / 1e6)
    assert sum(part["cost_usd"] for part in result["bill"].values()) == pytest.approx(result["cost_usd"])
    assert result["bill"]["breaks"] == {"tokens": miss["tokens"], "cost_usd": pytest.approx(miss["cost_usd"])}
    assert result["bill"]["intake"]["tokens"] == third.prompt


def test_an_unknown_price_is_null_not_zero():
    bodies = [body("chat", step, system=f"{step}{SYSTEM}", model="home-made") for step in (1, 2)]
    result = diagnosis(metered("chat", bodies))
    assert (result["cost_usd"], result["misses"][0]["cost_usd"], result["bill"]["rent"]["cost_usd"]) == (None,) * 3


def test_the_other_lifetime_is_predicted_at_what_it_then_costs():
    bodies, times = [body("messages", step) for step in range(4)], [0, 1000, 1010, 3000]
    hourly = json.loads(json.dumps(bodies).replace('"ephemeral"', '"ephemeral", "ttl": "1h"'))
    short, long = (diagnosis(metered("messages", some, times)) for some in (bodies, hourly))
    assert short["predicted_cost_usd"] == {"long": pytest.approx(long["cost_usd"])}
    assert long["predicted_cost_usd"] == {"short": pytest.approx(short["cost_usd"])}


def test_the_largest_tenant_and_text_sent_twice_are_named():
    page = "".join(f"{n}\tdef function_{n}(argument): return argument\n" for n in range(300))
    first = said(body("chat", 1), "Paste it.", page)
    aside, again = said(first, "Hm.", "Why?"), said(first, "Once more?", "Here:\n" + page)
    assert diagnosis([first, aside])["sent_twice"] == 0
    result = diagnosis([first, aside, again, said(again, "Yes.", "Good.")])
    top = result["tenants"][0]
    assert (top["path"], top["requests"]) == ("messages[5].content", 4)
    assert 0.7 * top["tokens"] < result["sent_twice"] < top["tokens"]


def test_a_small_change_at_the_end_of_a_long_conversation_is_not_taken_for_rounding(spoken):
    trunk = body(spoken, 8)
    bodies = [trunk, said(trunk, "Done.", "Is it sure?"), said(trunk, "Done.", "Is it true?", "Yes.", "Good.")]
    if spoken == "messages":
        bodies = [without_markers(made) | {"cache_control": MARKER} for made in bodies]
    assert found(metered(spoken, bodies), "request", "offset") == [(2, 6)]
