"""Transcripts that Claude Code 2.1.358, Codex 0.177.3 and pi 1.10.0 wrote against `bench serve`.

Each is of two turns and three requests. Prompt text, tool output and paths were trimmed away.
"""

import json
from pathlib import Path

import pytest
from doctor.logs import saved

from keepwarm.doctor import summary
from keepwarm.doctor.diagnosis import Diagnosis
from keepwarm.doctor.files import examine_file

# What the server metered in those runs: prompt, read, written, output.
METERED = {"claude-code": (71516, 46570, 24946, 36), "codex": (29033, 18529, 0, 31), "pi": (8647, 4951, 3696, 28)}


def sample(agent):
    return list(map(json.loads, (Path(__file__).parent / f"transcripts/{agent}.jsonl").read_text().splitlines()))


def examined(tmp_path, lines):
    examine_file(saved(tmp_path / "transcript", lines), diagnosis := Diagnosis())
    return json.loads(summary.as_json(diagnosis)) | {"turns": diagnosis.spending.total().turns}


@pytest.mark.parametrize("agent", METERED)
def test_the_totals_are_the_servers_and_the_limits_are_stated(tmp_path, agent):
    result = examined(tmp_path, [*sample(agent), 7])
    assert tuple(result["usage"].values()) == METERED[agent]
    assert (result["requests"], result["turns"], result["misses"], result["skipped"]) == (3, 2, [], 1)
    assert "Which byte changed" in result["notes"][0]


def test_a_reply_whose_usage_is_repeated_on_three_lines_is_one_request_with_the_final_output(tmp_path):
    lines = [line for line in sample("claude-code") if line["type"] == "assistant"][:3]
    for line, output in zip(lines, (5, 5, 90), strict=True):
        line["message"]["usage"]["output_tokens"] = output
    result = examined(tmp_path, lines)
    assert (result["requests"], result["usage"]["prompt"], result["usage"]["output"]) == (1, 21658, 90)


def test_counts_that_codex_repeats_are_one_request(tmp_path):
    assert examined(tmp_path, [line for line in sample("codex") for _ in range(2)])["requests"] == 3


@pytest.mark.parametrize("cause", ["unknown", "expiry", "model", "declared"])
def test_a_miss_gets_only_a_cause_that_a_transcript_can_show(tmp_path, cause):
    *lines, last = sample("pi")
    last["message"]["usage"] |= {"cacheRead": 0, "cacheWrite": 3696}
    if cause == "expiry":
        last["timestamp"] = "2026-12-25T20:37:07Z"
    if cause == "model":
        last["message"]["model"] = "claude-opus-5-6"
    if cause == "declared":
        lines.append({"type": "compaction"})
    (miss,) = examined(tmp_path, [*lines, last])["misses"]
    assert (miss["request"], miss["cause"], miss["tokens"], miss["path"]) == (2, cause, 3685, None)
