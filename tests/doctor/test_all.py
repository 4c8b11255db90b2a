"""`doctor --all`, on a home with every agent's sessions."""

import json
import os
import sqlite3
from argparse import Namespace
from contextlib import closing
from datetime import datetime

import pexpect
import pytest
from doctor import agents
from doctor.agents import written
from doctor.logs import NOON

from harness import COMMAND
from keepwarm.cli.doctor import period
from keepwarm.cli.main import main
from keepwarm.errors import ConfigError

WEEK = 7 * 86_400


@pytest.fixture
def home(tmp_path, monkeypatch):
    """One request of 10,000 tokens for each agent, but for Claude Code, which has six. Much of it is there twice."""
    home = tmp_path / "everyone"
    monkeypatch.setattr(os, "environ", {"HOME": str(home), "KEEPWARM_HOME": str(tmp_path / "keepwarm")})
    session = agents.claude_session([0, 10, 1000, WEEK], head=10_000)
    written(home / ".claude/projects/-shop/s.jsonl", session)
    written(home / ".claude/projects/-shop/unmarked-copy.jsonl", session)
    for folder in ("s", "of-a-session-that-is-gone"):
        reply = agents.claude_reply(folder + "k", None, 10_000, 0, isSidechain=True, agentId="k")
        written(home / f".claude/projects/-shop/{folder}/subagents/agent-k.jsonl", [reply])
    for folder in ("sessions/2026/12/25", "archived_sessions"):
        written(home / f".codex/{folder}/rollout-1.jsonl", [*agents.codex_start(), agents.codex_count(1, 10_000, 0, 1)])
    written(home / ".pi/agent/sessions/--shop--/1.jsonl", [agents.pi_start(), agents.pi_reply(1, 10_000, 0)])
    fork = [agents.pi_start(9, parentSession="1.jsonl"), agents.pi_reply(1, 10_000, 0)]
    written(home / ".pi/agent/sessions/--shop--/2.jsonl", fork)
    chat = agents.gemini_reply("a", 10_000, 0)
    written(home / ".gemini/tmp/shop/chats/session-1.json", [agents.GEMINI_START | {"messages": [chat]}])
    written(home / ".gemini/tmp/shop/chats/session-1.jsonl", [agents.GEMINI_START, chat])
    (home / ".gemini/tmp/shop/.project_root").write_text("/garden")
    sessions = {"one": (0, [agents.opencode_reply("m", 10_000, 0)])}
    agents.opencode_database(home / ".local/share/opencode/opencode.db", sessions, journal="delete")
    for path in home.rglob("*"):
        os.utime(path, (NOON + 2 * WEEK, NOON + 2 * WEEK))
    return home


@pytest.fixture
def doctor(capsys):
    def run(*flags):
        assert main(["doctor", "--all", *flags]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in flags else out

    return run


def requests(result, heading):
    return {name: subtotal["requests"] for name, subtotal in result["by"][heading].items()}


def test_every_agent_is_found_nothing_counts_twice_and_nothing_is_written(home, doctor):
    before = {path: path.stat().st_mtime_ns for path in home.rglob("*")}
    result = doctor("--json")
    assert requests(result, "agent") == {"Claude Code": 6, "Codex": 1, "pi": 1, "Gemini CLI": 1, "OpenCode": 1}
    assert requests(result, "project") == {"/shop": 9, "/garden": 1}
    assert list(requests(result, "week").values()) == [9, 1]
    assert result["usage"]["prompt"] == 106_000
    assert {path: path.stat().st_mtime_ns for path in home.rglob("*")} == before


def test_every_breakdown_and_its_five_parts_add_up_to_the_bill(home, doctor):
    result = doctor("--json")
    assert result["parts"]["expiry"] == {"tokens": 23_000, "cost_usd": pytest.approx(23_000 * 3.45e-6)}
    assert list(result["bill"]) == ["breaks", "intake", "rent", "output"]
    assert result["bill"]["breaks"]["tokens"] == sum(miss["tokens"] for miss in result["misses"])
    assert sum(part["cost_usd"] for part in result["bill"].values()) == pytest.approx(result["cost_usd"])
    for subtotals in result["by"].values():
        parts = [part["cost_usd"] for subtotal in subtotals.values() for part in subtotal["parts"].values()]
        assert (len(parts), sum(parts)) == (5 * len(subtotals), pytest.approx(result["cost_usd"]))
    text = doctor()
    assert all(f"By {heading}" in text for heading in ("agent", "project", "model", "week"))


def test_since_picks_requests_and_a_miss_still_knows_its_earlier_parent(home, doctor):
    result = doctor("--json", "--since", datetime.fromtimestamp(NOON + 86_400).isoformat())
    assert (result["requests"], agents.causes(result)) == (1, [(4, "expiry")])


def test_what_cannot_be_read_is_named_and_the_rest_still_counts(home, doctor):
    (home / ".codex/sessions/rollout-diary.jsonl").write_text("Dear diary\n")
    os.mkfifo(home / ".codex/sessions/rollout-pipe.jsonl")
    with (home / ".pi/agent/sessions/--shop--/1.jsonl").open("a") as file:
        file.write('{"type": "mess')
    with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db")) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        text = doctor()
    assert text.startswith("9 requests")
    for told in ("opencode.db is locked", "rollout-diary.jsonl holds no request", "line 3 of 1.jsonl (torn"):
        assert told in text
    assert "diary" not in doctor("--redact") and "shop" not in doctor("--redact", "--json")


def test_a_cost_that_leaves_requests_out_says_so_where_it_stands(home, doctor):
    written(home / ".claude/projects/-shop/t.jsonl", [agents.claude_reply("t", None, 10_000, 0, model="house-7")])
    lines = doctor().splitlines()
    assert lines[0].endswith("(for 10 of 11 requests)")
    assert next(line for line in lines if line.startswith("  Claude Code ")).endswith("(for 6 of 7 requests)")


def test_an_agents_own_variable_moves_its_folder(home, doctor):
    (home / ".codex").rename(home / "elsewhere")
    assert "Codex" not in doctor("--json")["by"]["agent"]
    os.environ["CODEX_HOME"] = str(home / "elsewhere")
    assert "Codex" in doctor("--json")["by"]["agent"]


async def test_keepwarms_own_sessions_count_too_and_a_terminal_gets_a_bar(project, server):
    assert "No session of Keepwarm" in project.run("doctor", "--all").stdout
    await project.agent().turn("Hello")
    arguments = [*COMMAND[1:], "doctor", "--all"]
    with pexpect.spawn(
        COMMAND[0], arguments, env=project.env, cwd=project.root, encoding="utf-8", timeout=60
    ) as screen:
        screen.expect(r"(?s)\[#+\] Read 100%.*1 request in 1 session.*By agent.*Keepwarm")
        screen.expect(pexpect.EOF)


def test_all_takes_no_name(capsys):
    assert main(["doctor", "--all", "log.jsonl"]) == 2
    assert "Leave out --all" in capsys.readouterr().err


def test_a_period_with_nothing_in_it_says_so(home, doctor):
    said = doctor("--until", "2001-01-01")
    assert "Widen the period" in said and "No misses" not in said
    with pytest.raises(ConfigError, match="not before --until"):
        period(Namespace(since=2, until=1))
