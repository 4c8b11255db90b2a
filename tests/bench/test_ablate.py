import asyncio
import json
import os
from pathlib import Path

import pytest

from keepwarm.bench.ablate.play import WORKLOADS, Trial, ablation
from keepwarm.bench.ablate.variants import VARIANTS
from keepwarm.bench.workloads import tour

BASELINE = Path(__file__).with_name("ablate_baseline.json")
RENEW = "RENEW_BASELINE=1 pytest tests/bench/test_ablate.py -k baseline"


def ablate(workloads, variants, **trial):
    return asyncio.run(ablation(Trial(**trial), workloads, variants, lambda line: None))["variants"]


@pytest.fixture(scope="module")
def toured():
    return {row["name"]: row for row in ablate(["tour"], list(VARIANTS))}


def column(row, key):
    return [request[key] for request in row["requests"]]


@pytest.mark.parametrize("provider", ["deepseek", "anthropic"])
def test_the_cost_as_built_is_within_two_percent_of_the_baseline(provider):
    costs = {row["workload"]: row["cost_usd"] for row in ablate(WORKLOADS, ["as-built"], provider=provider)}
    baseline = json.loads(BASELINE.read_text())
    if os.environ.get("RENEW_BASELINE"):
        BASELINE.write_text(json.dumps(baseline | {provider: costs}, indent=2) + "\n")
        pytest.skip("renewed")
    for workload, cost in baseline[provider].items():
        assert costs[workload] <= cost * 1.02, f"{workload} costs more. If that is meant: {RENEW}"


@pytest.mark.parametrize("turns", [6, 12, 18])
def test_a_third_of_the_questions_read_a_file_again(turns):
    files = [question.file for question in tour.QUESTIONS[:turns]]
    assert len(files) == turns and len(set(files)) == turns * 2 // 3
    assert set(files) <= tour.sources().keys()


def test_without_the_ledger_nothing_differs_until_a_file_is_read_again(toured):
    built, forgetful = column(toured["as-built"], "prompt"), column(toured["no-ledger"], "prompt")
    assert built[:5] == forgetful[:5]
    assert forgetful[5] - built[5] > 2_000


@pytest.mark.parametrize("name", ["three-zone", "volatile-system"])
def test_a_moving_part_sends_as_much_and_reuses_far_less(toured, name):
    assert toured[name]["prompt_tokens"] == pytest.approx(toured["as-built"]["prompt_tokens"], rel=0.02)
    assert toured[name]["reusable_share"] < 0.5 < 0.9 < toured["as-built"]["reusable_share"]


def test_a_small_window_shows_the_drop_and_the_recovery(toured):
    row = toured["small-window"]
    at, prompts, reads = row["breaks"][0]["request"], column(row, "prompt"), column(row, "read")
    assert reads[at] < prompts[at - 1] / 2
    assert reads[at + 1] > prompts[at] - 128


def test_a_rolling_summary_pays_for_its_summaries(toured):
    row = toured["rolling-summary"]
    assert [broke["cause"] for broke in row["breaks"]] == ["compact", "compact"]
    assert len(row["requests"]) == len(toured["as-built"]["requests"]) + 2


def test_more_reasoning_replayed_makes_larger_prompts(toured):
    never, tool, always = (toured[f"replay-{policy}"]["prompt_tokens"] for policy in ("never", "tool", "always"))
    assert never < tool < always


def test_the_editing_model_reads_again_what_a_fold_took_and_only_then():
    kept, small = ablate(["editing"], ["no-fold", "small-window"], changes=8)
    assert kept["breaks"] == [] and "fold" in {broke["cause"] for broke in small["breaks"]}
    summaries, first = sum(broke["cause"] == "compact" for broke in small["breaks"]), small["breaks"][0]["request"]
    assert len(small["requests"]) - summaries > len(kept["requests"])
    assert column(small, "prompt")[: first - 1] == column(kept, "prompt")[: first - 1]


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_every_variant_is_a_valid_request_in_the_other_dialects(provider):
    rows = {row["name"]: row for row in ablate(["tour"], list(VARIANTS), provider=provider, turns=6)}
    assert rows["volatile-system"]["cost_usd"] > rows["as-built"]["cost_usd"] < rows["three-zone"]["cost_usd"]


def test_the_output_is_the_same_in_any_folder_zone_and_environment(project, tmp_path):
    command = "bench", "ablate", "--json", "--turns", "3", "--changes", "3", "--variant", "volatile-system"
    first = project.run(*command)
    project.write("a rather long folder name/AGENTS.md", "Use tabs.")
    elsewhere = str(project.root / "a rather long folder name")
    project.env |= {"TZ": "Pacific/Kiritimati", "TMPDIR": elsewhere, "PATH": "", "KEEPWARM_CONTEXT_WINDOW": "5000"}

    assert project.run(*command).stdout == first.stdout
    assert "[4/4]" in first.stderr and project.server.exchanges == [] and not project.data.exists()
    row = json.loads(first.stdout)["variants"][0]
    assert {"name", "workload", "prompt_tokens", "reusable_share", "cost_usd"} <= row.keys()
    assert list(row["requests"][0]) == ["prompt", "read", "written", "output", "cost_usd"]


def test_a_shorter_assumed_lifetime_makes_every_pause_a_miss():
    (row,) = ablate(["tour"], ["as-built"], turns=3, assumed={"lifetime": "20"})
    assert [read > 0 for read in column(row, "read")] == [False, True] * 3


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--turns", "19"], "from 1 to 18"),
        (["--cache", "mine"], "no cache simulator"),
        (["--assume", "lifetime"], "KEY=VALUE"),
        (["--provider", "llamacpp"], "No price is known"),
    ],
)
def test_wrong_options_name_the_cause(project, arguments, said):
    done = project.run("bench", "ablate", *arguments)
    assert done.returncode == 2 and said in done.stderr and "Traceback" not in done.stderr
