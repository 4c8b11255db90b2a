"""Advice, against sums done by hand. Prices are those of doctor.agents.SONNET."""

import pytest
from doctor import agents
from doctor.agents import claude_reply, claude_session, examined, written
from doctor.logs import body, metered
from msgspec import Raw
from pytest import approx

from keepwarm.cli.main import main
from keepwarm.doctor.advice import replay
from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.files import examine_file
from keepwarm.doctor.tool_use import ToolUse
from keepwarm.prompt import policy


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.jsonl"


def advice(result):
    return {each["kind"]: each for each in result["advice"]}


def reading(step):
    return "Read", {"file_path": f"/shop/private_{step}.py"}


def test_the_long_lifetime_is_advised_where_it_pays_with_the_agents_own_setting(path):
    result = examined(path, claude_session([0, 600, 600], head=10_000))
    recorded = 33_000 * 3.75
    with_an_hour = 12_000 * 6 + 21_000 * 0.3
    lifetime = advice(result)["lifetime"]
    assert lifetime["saving_usd"] == approx((recorded - with_an_hour) / 1e6)
    assert "CLAUDE_CODE_PROMPT_CACHE_TTL=1h" in lifetime["setting"]
    assert lifetime["setting"] in result["misses"][0]["remedy"]


def test_the_long_lifetime_is_never_advised_where_it_is_predicted_to_cost_more(path):
    result = examined(path, claude_session([0, 600, *[5] * 20]))
    assert result["predicted_cost_usd"]["long"] > result["cost_usd"]
    assert "lifetime" not in advice(result)
    assert result["misses"][0]["remedy"] == "None is predicted to cost less than these misses did."


def test_the_short_lifetime_is_advised_to_one_who_never_pauses(path):
    lifetime = advice(examined(path, claude_session([0, 5, 5], head=10_000, long=True)))["lifetime"]
    assert lifetime["saving_usd"] == approx(12_000 * 2.25e-6) and "TTL=5m" in lifetime["setting"]


def test_a_summary_before_a_pause_is_priced_with_what_it_costs(path):
    result = examined(path, claude_session([0, 5, 7200], head=10_000, growth=70_000))
    not_written = (150_000 - 10_000 - 24_000) * 3.75
    summary = 150_000 * 0.3 + 4_000 * 15
    assert advice(result)["pauses"]["saving_usd"] == approx((not_written - summary) / 1e6, abs=1e-4)
    assert "/compact" in result["misses"][0]["remedy"]


def test_a_change_of_model_is_priced_and_advice_under_two_percent_is_left_out(path):
    def switching(output):
        first = claude_reply("a", None, 10_000, 0, model="claude-opus-5-6")
        return examined(path, [first, claude_reply("b", "a", 11_000, 0, output=output)])

    assert advice(switching(10))["model"]["saving_usd"] == approx(10_000 * 3.45e-6)
    assert list(advice(switching(200_000))) == ["policy"]


def test_a_large_head_is_priced_by_its_excess_and_the_users_own_words_are_no_part_of_it(path):
    lines = claude_session([0, 5, 5], head=51_000)
    assert advice(examined(path, lines))["head"]["saving_usd"] == approx(30_000 * (3.75 + 0.6) / 1e6, rel=1e-3)
    lines[0]["message"]["content"] = "x" * 120_000
    assert "head" not in advice(examined(path, lines))


def test_only_mcp_tools_that_are_in_the_prompt_and_never_called_are_unused(path):
    def saving(called="Bash", **fields):
        tool = {"name": "mcp__shop__till", "description": "x" * 14_000} | fields
        shape = {"type": "api-request-shape", "sessionId": "s", "shape": {"tools": [tool]}}
        result = examined(path, [shape, *claude_session([0, 5, 5], head=10_000, call=lambda step: (called, {}))])
        return advice(result).get("unused_tools", {}).get("saving_usd")

    assert saving() == approx(4_000 * (3.75 + 0.6) / 1e6, rel=0.01)
    assert saving(called="mcp__shop__till") is None and saving(defer_loading=True) is None


def test_a_request_log_gets_advice_on_its_unused_tools_and_its_faults(path):
    tools = ["read", *(f"mcp__shop__{number}" for number in range(30))]
    bodies = [body("messages", step, tools=tools if step < 3 else tools[::-1]) for step in range(4)]
    found = advice(result := examined(path, metered("messages", bodies)))
    assert found["fault"]["saving_usd"] == approx(result["misses"][0]["cost_usd"])
    assert found["unused_tools"]["saving_usd"] > 0


def test_a_result_pays_rent_on_every_branch_that_holds_it_and_one_that_paid_none_is_not_named(path):
    lines = claude_session([5] * 3, growth=10_020, call=reading)
    for name, parent in [("rewound", "s1"), ("next", "rewound"), ("rewound_again", "rewound")]:
        lines.append(claude_reply(name, parent, 15_100, 15_020, at=20))
    (paid,) = advice(examined(path, lines))["results"]["rent"]
    assert (paid["name"], paid["cost_usd"]) == ("Read /shop/private_0.py", approx(4 * 0.003, rel=0.01))


def test_the_results_that_paid_the_most_rent_are_named_and_redacting_hides_them(path, capsys):
    results = advice(examined(path, claude_session([5] * 5, growth=10_020, call=reading)))["results"]
    rent = [(paid["name"], paid["cost_usd"]) for paid in results["rent"]]
    assert rent[:2] == [
        ("Read /shop/private_0.py", approx(0.009, rel=0.01)),
        ("Read /shop/private_1.py", approx(0.006, rel=0.01)),
    ]
    assert results["saving_usd"] == approx(7_500 * (4 * 3.75 + 6 * 0.3) / 1e6, rel=0.01)
    page = path.with_name("page.html")
    for command in (["doctor"], ["doctor", "--json"], ["report", "-o", str(page)]):
        assert main([*command, str(path), "--redact"]) == 0
    shown = capsys.readouterr().out + page.read_text()
    assert shown.count("file or command 1") == 3 and "private_" not in shown and "shop" not in shown


@pytest.mark.parametrize(
    ("arguments", "label"),
    [
        (rb'{"command": "cd /shop && API_KEY=hunter2 git diff --stat"}', "git diff"),
        (rb'{"command": "curl -u me:hunter2 -H \"Authorization: hunter2\" http://127.0.0.1/?key=hunter2"}', "curl"),
        (rb'"{\"cmd\": \"sed -n 1,90p src/till.py\"}"', "sed src/till.py"),
        (rb'{"command": ["bash", "-lc", "npm test"]}', "npm test"),
        (rb"[7]", "tool"),
    ],
)
def test_a_command_is_named_without_its_other_arguments(arguments, label):
    assert ToolUse("tool", Raw(arguments)).label() == label


def test_keepwarms_row_stands_even_when_it_saves_nothing(path):
    result = examined(path, claude_session([0, 5, 5]))
    row = advice(result)["policy"]
    assert (row["saving_usd"], row["misses"], row["cost_usd"]) == (0, 0, approx(result["cost_usd"]))


def test_keepwarms_row_comes_from_its_own_policy(path, monkeypatch):
    lines = claude_session([5] * 40 + [7200] + [5] * 9, growth=3_000, call=reading)
    result = examined(path, lines)
    row = advice(result)["policy"]
    assert 0.1 * result["cost_usd"] < row["saving_usd"] < 0.6 * result["cost_usd"] and row["misses"] == 0
    assert [each["saving_usd"] for each in result["advice"]] == sorted(
        (each["saving_usd"] for each in result["advice"]), reverse=True
    )
    monkeypatch.setattr(policy, "decide", lambda history, now: None)
    assert advice(examined(path))["policy"]["saving_usd"] == 0


def test_an_edit_of_a_folded_file_is_a_miss_that_is_paid_for(path):
    def row(edited):
        def call(step):
            return ("Edit", {"file_path": f"/shop/private_{edited}.py"}) if step == 42 else reading(step)

        return advice(examined(path, claude_session([5] * 40 + [7200] + [5] * 5, growth=3_000, call=call)))["policy"]

    folded, recent = row(edited=2), row(edited=41)
    assert (folded["misses"], recent["misses"]) == (1, 0)
    assert folded["saving_usd"] < recent["saving_usd"] - 3_000 * 3.75e-6


def test_a_sample_says_that_it_is_one_and_is_scaled_to_the_whole(tmp_path, monkeypatch):
    steps = [5] * 30 + [7200]
    paths = [written(tmp_path / f"{name}.jsonl", claude_session(steps, name, growth=3_000)) for name in "abcd"]

    def row():
        diagnosis = Diagnosis()
        for path in paths:
            examine_file(path, diagnosis)
        return next(each for each in diagnosis.advisor.advice if each.kind == "policy")

    whole = row()
    monkeypatch.setattr(replay, "MOST_REQUESTS", 70)
    sampled = row()
    assert "all 124 requests" in whole.basis and "sample of 62 of the 124" in sampled.basis
    assert "off by half" in sampled.basis and "off by half" not in whole.basis
    assert whole.saving_usd > 0 and sampled.saving_usd == approx(whole.saving_usd, rel=0.01)


def test_a_policy_that_costs_more_says_so(path, capsys):
    """The session ends with the fold, so its price is paid and nothing is won."""
    for steps in range(30, 200, 3):
        result = examined(path, claude_session([5] * steps, growth=4_000))
        if advice(result)["policy"]["saving_usd"]:
            break
    assert advice(result)["policy"]["cost_usd"] > result["cost_usd"]
    main(["doctor", str(path)])
    assert " more. Edits" in capsys.readouterr().out


def test_an_agent_with_no_setting_for_the_lifetime_is_not_told_to_change_it(path):
    replies = [agents.opencode_reply(f"m{n}", 10_000 + n, 0, 600 * n) for n in range(4)]
    result = examined(path, [{"info": {"id": "ses"}, "messages": replies}])
    assert result["predicted_cost_usd"]["long"] < result["cost_usd"] and "lifetime" not in advice(result)
