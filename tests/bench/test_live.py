"""`bench live` against the scripted server. This proves the measuring, and nothing about any provider."""

import json
import os
import re
import signal
import threading

import pytest

from harness import KEY, breaks
from keepwarm.bench.caches import simulator
from keepwarm.bench.live.results import Band, LiveResult, Measurement, Repeat
from keepwarm.bench.live.verdict import judged
from keepwarm.bench.server import Call, Fail, Say
from keepwarm.cli.main import main
from keepwarm.prompt.usage import Usage


def reader(exchange):
    """Reads the file that a question names, then answers."""
    last = exchange.blocks[-1]
    if last.kind == "result":
        return Say("It depends.", reasoning="Thinking about the answer.")
    return Say(calls=[Call("read", {"path": re.search(r"\w+\.py", last.text)[0]})], reasoning="Thinking what to read.")


@pytest.fixture
def live(project, server, monkeypatch, capsys):
    """Runs the command in this process, in the project's bare environment. Gives its status, stdout and stderr."""
    server.script = reader
    project.set(context_map_tokens=0)
    monkeypatch.chdir(project.root)

    def live(*args):
        monkeypatch.setattr(os, "environ", project.env)
        status = main(["bench", "live", "--repeat=1", "--turns=2", "--predictor=estimate", *args])
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in args else out, err

    return live


def requests(result, repeat=0):
    return result["repeats"][repeat]["requests"]


def test_a_run_shows_its_cost_first_then_each_request_then_a_verdict(live, dialect, server):
    server.cache = simulator({"chat": "deepseek", "messages": "anthropic", "responses": "openai-automatic"}[dialect])

    status, out, err = live("--turns=6")

    assert status == 0
    assert "Likely cost: $" in err.splitlines()[0]
    rows = [line.split() for line in err.splitlines() if line.endswith("yes")]
    assert [row[3] for row in rows] == [f"{exchange.usage.read:,}" for exchange in server.exchanges]
    assert len(rows) == 12
    assert "Predicted from estimated tokens" in out
    assert re.search(r"error is 0\.\d\d points, which is good", out)
    assert breaks(server) == []


def test_the_forecast_is_near_the_bill_and_a_dry_run_sends_nothing(live, project, server):
    project.speak("messages")
    _, _, err = live("--turns=12", "--dry-run")
    assert server.exchanges == []

    server.script = lambda exchange: Say("word " * 400, reader(exchange).calls)
    _, result, _ = live("--turns=12", "--json")

    assert result["spent_usd"] == pytest.approx(float(re.search(r"Likely cost: \$([\d.]+\d)", err)[1]), rel=0.25)


@pytest.mark.parametrize("tools_first", [True, False])
def test_repeats_do_not_warm_each_other_unless_asked(live, server, tools_first):
    server.cache = simulator("prefix", tools_first=tools_first)

    _, cold, _ = live("--repeat=2", "--json")
    _, warm, _ = live("--repeat=2", "--json", "--warm")

    assert requests(cold, 1)[0]["usage"]["read"] < 30
    assert requests(warm, 0)[0]["usage"]["read"] < 30
    assert requests(warm, 1)[0]["usage"]["read"] == requests(warm, 1)[0]["usage"]["prompt"]


def test_the_users_files_sessions_and_hooks_stay_out_of_it(live, project, server):
    project.write("AGENTS.md", "A private instruction.")
    project.data.mkdir()
    (project.data / "AGENTS.md").write_text("A private memory.")
    project.env["CLAUDE_CONFIG_DIR"] = str(project.write("../claude/CLAUDE.md", "A private habit.").parent)
    project.set(mode="accept-edits", permissions_allow=["shell(*)", "read(**)"])
    project.set(hooks={"PreToolUse": [{"hooks": [{"type": "command", "command": f"touch {project.root}/hooked"}]}]})
    before = sorted(project.root.parent.rglob("*"))
    calls = [
        Call("write", {"path": "new.py", "content": "x"}),
        Call("shell", {"command": f"touch {project.root}/made"}),
        Call("read", {"path": f"{project.root}/AGENTS.md"}),
    ]
    server.script = lambda exchange: "No." if exchange.results else calls

    assert live()[0] == 0

    assert sorted(project.root.parent.rglob("*")) == before
    assert len(server.exchanges[-1].results) == 3
    assert "A private" not in server.exchanges[-1].text
    assert not os.path.exists(re.search("Project root: (.*)", server.exchanges[0].text)[1])


def test_the_users_deny_rules_hold_in_a_live_run(live, project, server):
    project.set(permissions_deny=["read(orders.py)"])
    server.script = lambda exchange: "No." if exchange.results else Call("read", {"path": "orders.py"})

    assert live()[0] == 0

    assert "read(orders.py)" in server.exchanges[-1].text


def test_the_replay_policy_decides_which_reasoning_is_paid_for_again(live, project):
    project.use("glm", "glm-5.4")
    results = [live("--json", f"--replay={policy}")[1] for policy in ("never", "tool", "always")]

    never, tool, always = (requests(r)[-1]["usage"]["prompt"] - requests(r)[0]["usage"]["prompt"] for r in results)
    assert never < tool < always
    assert [result["replay"] for result in results] == ["never", "tool", "always"]


def test_pinning_goes_on_and_off(live, project, server):
    project.use("openrouter", "deepseek/deepseek-v4-pro")
    project.set(pin="saved")

    for flags, order in ((), ["saved"]), (["--pin=other"], ["other"]), (["--no-pin"], None):
        live("--turns=1", *flags)
        assert server.exchanges[-1].body.get("provider", {}).get("order") == order


def test_a_run_stops_at_its_budget_and_keeps_its_finished_repeats(live):
    one = live("--json")[1]["spent_usd"]

    status, result, err = live("--json", "--repeat=50", f"--budget={one * 2.5}")

    assert status == 1
    assert 1 <= len(result["repeats"]) <= 2
    assert result["spent_usd"] <= one * 2.5
    assert "Raise --budget" in err


@pytest.mark.parametrize("usage", [{}, {"prompt_tokens": 3000, "completion_tokens": 5}])
def test_no_cache_counts_is_unmeasured_never_zero_and_the_budget_still_holds(live, server, usage):
    server.script = lambda exchange: Say("Yes.", usage=usage)

    status, out, err = live()
    _, result, _ = live("--json", "--repeat=50", "--budget=0.02")

    assert status == 0
    assert "hit rate unmeasured" in out
    assert "%" not in out
    assert err.count("unmeasured") == 2
    assert (result["hit_rate"], result["error"]) == (None, None)
    assert "budget" in result["stopped"]


def test_hits_and_misses_that_do_not_make_the_prompt_are_pointed_out(live, server):
    missed = iter([900, 500])
    counts = {"prompt_tokens": 1000, "completion_tokens": 1, "prompt_cache_hit_tokens": 100}
    server.script = lambda exchange: Say("Yes.", usage=counts | {"prompt_cache_miss_tokens": next(missed)})

    _, result, _ = live("--json")

    assert [request["adds_up"] for request in requests(result)] == [True, False]
    assert any("do not add up to the prompt in 1 of 2" in line for line in result["verdict"])


def test_a_pause_between_questions_shows_as_idle_time(live):
    first, _, after_pause, _ = requests(live("--json", "--pause=0.3")[1])

    assert first["idle"] is None
    assert after_pause["idle"] >= 0.3


def test_a_request_that_cannot_be_rendered_is_still_measured(live, project):
    project.set(body={"reasoning_effort": "unheard of"})

    status, result, err = live("--json", "--predictor=deepseek")

    assert (status, result["error"]) == (0, None)
    assert result["hit_rate"]["median"] > 0.5
    assert "This request has no prediction" in err


def test_a_cache_that_keeps_nothing_gets_a_bad_verdict(live, server):
    server.cache = simulator("prefix", lifetime=0)

    _, out, err = live()

    assert "which is not good" in out
    assert "3 of 4 requests missed" in out
    assert err.count("  miss") == 3


def test_a_failed_run_keeps_its_finished_repeats(live, project, server):
    server.script = lambda e: reader(e) if len(server.exchanges) < 6 else Fail(401, f"Bad key {KEY}")

    status, result, err = live("--repeat=3", "--json", "--out=run.json")

    assert (status, len(result["repeats"])) == (1, 1)
    assert json.loads((project.root / "run.json").read_text()) == result
    assert "Bad key" in err
    assert KEY not in err + json.dumps(result)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_an_interrupted_run_keeps_its_finished_repeats(project, server, tmp_path, number, status):
    in_second_repeat, over = threading.Event(), threading.Event()

    def script(exchange):
        if len(server.exchanges) > 2:
            in_second_repeat.set()
            over.wait(60)
        return reader(exchange)

    server.script, project.env["TMPDIR"] = script, str(tmp_path)
    process = project.spawn("bench", "live", "--turns=1", "--out=run.json")
    assert in_second_repeat.wait(60)
    process.send_signal(number)
    _, err = process.communicate()
    over.set()

    result = json.loads((project.root / "run.json").read_text())
    assert process.returncode == status
    assert "Traceback" not in err
    assert len(result["repeats"]) == 1
    assert result["stopped"]
    assert "DeepSeek-V4-Pro" in result["predictor"]


def test_a_model_that_never_stops_calling_is_measured_and_the_run_goes_on(live, server):
    server.script = lambda exchange: Call("read", {"path": "gate.py", "end": len(server.exchanges)})

    status, result, _ = live("--small", "--json")

    assert (status, result["repeats"][0]["unanswered"]) == (0, 2)
    assert [request["question"] for request in requests(result)] == [1, 1, 1, 2, 2, 2]
    assert breaks(server) == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--out=kept.json"], "Give --out a new name"),
        (["--out=nowhere/run.json"], "not a folder"),
        (["--pin=x"], "no upstreams to pin"),
        (["--provider=llamacpp", "--budget=1"], "No price is known"),
    ],
)
def test_wrong_usage_is_refused_before_anything_is_spent(live, project, server, flags, words):
    project.write("kept.json", "{}")

    status, _, err = live(*flags)

    assert (status, server.exchanges) == (2, [])
    assert words in err


@pytest.mark.parametrize("flag", ["--turns=19", "--repeat=0", "--budget=nan", "--pause=-1", "--repeat=1.5"])
def test_a_number_out_of_range_names_the_range(live, capsys, flag):
    with pytest.raises(SystemExit):
        live(flag)

    assert "number from" in capsys.readouterr().err


def verdict(*reads, idle=1.0):
    """For repeats of one request each, of 1,000 tokens, of which 900 were predicted to be read."""
    repeats = [Repeat([Measurement(1, "turn", 1000, 900, Usage(1000, read), True, idle, None)]) for read in reads]
    run = {"provider": "p", "model": "m", "host": "h", "workload": "tour", "replay": "tool", "pin": "", "predictor": ""}
    return " ".join(judged(LiveResult(**run, turns=1, warm=False, repeats=repeats)).verdict)


def test_the_band_is_interpolated_between_repeats():
    assert Band.of([0, 100, None]) == Band(10, 50, 90)
    assert Band.of([7]) == Band(7, 7, 7)
    assert Band.of([None]) is None


@pytest.mark.parametrize(("read", "grade"), [(871, "good"), (870, "middling"), (800, "middling"), (799, "not good")])
def test_an_error_is_good_under_3_points_and_not_good_over_10(read, grade):
    assert f"error is {(900 - read) / 10:.2f} points, which is {grade}." in verdict(read)


def test_the_spread_is_from_p10_to_p90_and_errors_do_not_cancel():
    assert "spread is 1.60 points, which is good" in verdict(890, 910)
    assert "spread is 16.00 points, which is not good" in verdict(800, 1000)
    assert "error is 10.00 points" in verdict(800, 1000)


@pytest.mark.parametrize(("idle", "cause"), [(5, "not eviction"), (20, "eviction or routing"), (60, "likely eviction")])
def test_a_miss_is_explained_by_the_idle_time_before_it(idle, cause):
    assert cause in verdict(0, idle=idle)
