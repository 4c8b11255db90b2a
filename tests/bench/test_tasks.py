import json
import signal
import threading

import pytest
from msgspec.structs import replace

from harness import wait_for
from keepwarm.bench.server import Call, Fail
from keepwarm.bench.tasks import figures
from keepwarm.bench.tasks.attempt import POLICIES, Run, passes
from keepwarm.bench.tasks.catalogue import tasks

TASKS = tasks()


def bench(project, *arguments):
    done = project.run("bench", "tasks", "--json", *arguments)
    return done, json.loads(done.stdout or "null")


def fixing(name):
    return [Call("edit", {"path": f"{name}.py", "old": old, "new": new}) for old, new in TASKS[name].change.fix]


def test_a_solver_passes_every_task_and_the_long_ones_fold_away_what_it_needs(project):
    done, result = bench(project, "--scripted", "pass")

    assert done.returncode == 0 and result["label"] == "simulated" and project.server.exchanges == []
    assert len(result["runs"]) == 2 * len(TASKS) >= 24 and all(run["passed"] for run in result["runs"])
    long = [(run["policy"], run["folds"] > 0, run["recalls"] > 0) for run in result["runs"] if run["long"]]
    assert sorted(long) == [("keep", False, False)] * 3 + [("thrifty", True, True)] * 3


def test_a_solver_that_only_claims_to_be_done_fails_every_task(project):
    _, result = bench(project, "--scripted", "fail")

    assert len(result["runs"]) == 2 * len(TASKS) and not any(run["passed"] for run in result["runs"])
    assert all(row["success"]["mean"] == 0 < row["success"]["high"] for row in result["summary"])


@pytest.mark.parametrize("source", ["raise SystemExit(0)", "import os; os._exit(0)", "def page(:", None])
async def test_a_module_that_exits_is_broken_or_is_gone_does_not_pass(project, source):
    if source:
        project.write("paging.py", source)
    assert not await passes(TASKS["paging"].change, project.root)


def test_nothing_is_sent_until_the_cost_and_the_commands_are_accepted(project):
    done, _ = bench(project)

    assert done.returncode == 2 and project.server.exchanges == []
    assert "Likely cost: $" in done.stderr and "commands" in done.stderr and "--yes" in done.stderr


def test_a_model_is_judged_by_tests_that_it_cannot_see_and_its_commands_get_no_key(project):
    project.server.will(fixing("paging"), Call("shell", {"command": "env; grep -r raises .."}), "Done.", "Done too.")

    done, result = bench(project, "--yes", "--task", "paging")

    assert done.returncode == 0 and result["label"] == "measured"
    assert [(run["policy"], run["passed"], run["calls"]) for run in result["runs"]] == [
        ("thrifty", True, 3),
        ("keep", False, 1),
    ]
    first, second, third, _ = project.server.exchanges
    assert second.extends(first) and third.extends(second)
    assert "PATH=" in third.text and "page_count(n, 5)" not in third.text and "KEEPWARM_API_KEY" not in third.text
    assert project.logs == [] and list(project.root.iterdir()) == []


def test_the_ladder_is_an_arm_that_goes_up_when_the_examples_fail_and_every_arm_has_that_check(project):
    project.use("anthropic", "claude-sonnet-5-6")
    at_once = [fixing("paging"), "Done."]
    project.server.will(*at_once, "Done?", *at_once, "Done?", *at_once)

    done, result = bench(project, "--yes", "--task", "paging", "--effort", "medium", "--ladder", "low,high")

    assert done.returncode == 0
    assert [(run["policy"], run["passed"], run["checks"], run["rung"]) for run in result["runs"]] == [
        ("thrifty", True, 1, None),
        ("keep", True, 2, None),
        ("ladder", True, 2, "high"),
    ]
    exchanges = project.server.exchanges
    assert [exchange.body["output_config"]["effort"] for exchange in exchanges[4:6]] == ["medium", "low"]
    assert '"effort":"high"' in exchanges[6].raw.decode()
    assert "page_count(n, 5)" in exchanges[-1].text and "raises(IndexError, page" not in exchanges[-1].text
    ladder = result["summary"][-1]
    assert ladder["policy"] == "ladder" and ladder["solved_cost_usd"]["mean"] == result["runs"][-1]["cost_usd"]


@pytest.mark.parametrize(("rungs", "said"), [("low,hihg", "unknown"), ("", "not a rung"), ("low,unheard-of@", "price")])
def test_a_wrong_ladder_stops_the_start(project, rungs, said):
    done, _ = bench(project, "--yes", "--ladder", rungs)

    assert done.returncode == 2 and said in done.stderr and project.server.exchanges == []


def test_the_users_own_check_and_ladder_stay_out_of_it(project):
    project.set(check_command=f"touch {project.root}/checked; false", ladder=["low", "high"])

    done, result = bench(project, "--yes", "--task", "paging")

    assert done.returncode == 0 and [run["checks"] for run in result["runs"]] == [0, 0]
    assert list(project.root.iterdir()) == []


@pytest.mark.parametrize("change", [task.change for task in TASKS.values()], ids=TASKS)
async def test_the_examples_are_not_the_hidden_tests_and_fail_until_the_task_is_done(project, change):
    examples = replace(change, tests=change.examples)
    fixed = change.source
    for old, new in change.fix:
        fixed = fixed.replace(old, new)

    project.write(change.file, change.source)
    assert not await passes(examples, project.root)
    project.write(change.file, fixed)
    assert await passes(examples, project.root)
    assert change.examples.count("assert") < change.tests.count("assert") or "sha256" in change.examples


def test_the_budget_stops_it_and_an_unfinished_run_is_not_counted_as_failed(project):
    project.server.will("Done.", Call("search", {}))
    project.set(providers={"deepseek": {"price": {"input": 0, "output": 1e6}}})  # a dollar a token

    done, result = bench(project, "--yes", "--budget", "7")

    assert done.returncode == 1 and "budget of $7" in done.stderr
    assert len(result["runs"]) == 1 and len(project.server.exchanges) == 2


def test_a_providers_refusal_ends_the_trial_but_a_model_that_never_stops_only_fails(project):
    project.server.will(*(Call("search", {"glob": f"*{n}"}) for n in range(25)), Fail(401, "Bad key"))

    done, result = bench(project, "--yes")

    assert done.returncode == 1 and "Bad key" in result["stopped"]
    assert [(run["passed"], len(run["errors"])) for run in result["runs"]] == [(False, 1)]


def test_an_interrupt_keeps_the_finished_runs(project):
    released = threading.Event()
    project.server.will(fixing("paging"), "Done.", lambda exchange: released.wait(30) and "Too late.")
    process = project.spawn("bench", "tasks", "--yes", "--out", "result.json")
    wait_for(lambda: len(project.server.exchanges) == 3)

    process.send_signal(signal.SIGINT)
    page, _ = process.communicate()
    released.set()

    assert process.returncode == 130 and "short thrifty" in page and "says nothing about folding" in page
    assert [run["passed"] for run in json.loads((project.root / "result.json").read_text())["runs"]] == [True]
    assert project.run("bench", "tasks", "--yes", "--out", "result.json").returncode == 2


def test_wilsons_interval_matches_the_textbook():
    for (passed, runs), bounds in {(8, 10): (0.4902, 0.9433), (0, 20): (0, 0.1611)}.items():
        found = figures.share(passed, runs)
        assert (found.low, found.high) == pytest.approx(bounds, abs=1e-4)


def test_the_interval_of_a_mean_is_near_two_standard_errors():
    found = figures.mean([0, 10] * 50)
    assert (found.low, found.mean, found.high) == pytest.approx((4.02, 5, 5.98), abs=0.15)


def test_the_cost_of_a_solved_task_includes_the_runs_that_failed():
    def runs(passed, failed, cost=0.25):
        outcomes = [True] * passed + [False] * failed
        return [Run("paging", False, "keep", 0, outcome, cost, 9, 1, 0, 0, ()) for outcome in outcomes]

    half = figures.cost_of_a_solved_task(runs(20, 20))

    assert 0.35 < half.low < half.mean == 0.5 < half.high < 0.8
    assert figures.cost_of_a_solved_task(runs(1, 3)) == figures.Estimate(1)
    assert figures.cost_of_a_solved_task(runs(0, 3)) is figures.cost_of_a_solved_task(runs(3, 0, None)) is None
    assert "none solved" in figures.table(list(figures.summaries(runs(0, 3))))


@pytest.mark.parametrize(("lost", "said"), [(5, "(p = 0.06).\nThat shows no difference"), (6, "Folding cost")])
def test_the_verdict_needs_six_lost_pairs_to_blame_folding(lost, said):
    runs = [
        Run("shipping", True, policy, repeat, policy == "keep", 0.1, 9, 1, int(policy == "thrifty"), 0, ())
        for repeat in range(lost)
        for policy in POLICIES
    ]
    assert said in figures.verdict(runs)
