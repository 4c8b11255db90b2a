"""The flags that scripts use."""

import codecs
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import COMMAND, added, breaks, numbered
from keepwarm import ConfigError, Session, SystemPrompt
from keepwarm.bench.server import Call
from keepwarm.cli.habits import mistaken_for_a_prompt
from keepwarm.cli.main import main
from keepwarm.store.unkept import PassingFolder

SCHEMA = {
    "type": "object",
    "properties": {"count": {"$ref": "#/$defs/count"}},
    "required": ["count"],
    "$defs": {"count": {"type": "integer"}},
}


def results(stdout):
    return [event for event in map(json.loads, stdout.splitlines()) if event["type"] == "result"]


def line(text):
    return json.dumps({"type": "user", "text": text}) + "\n"


def sent(server, index=-1):
    return "\n".join(block.text for block in server.exchanges[index].blocks)


def on_disk(project, word):
    return [path for path in project.home.rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


def git(project, *args):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *args]
    return subprocess.run(command, cwd=project.root, env=project.env, check=True, capture_output=True, text=True).stdout


def commit_all(project):
    for args in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(project, *args)


@pytest.fixture
def refusal(project, server, monkeypatch, capsys):
    """What the command says as it exits with 2, having sent nothing. It runs in this process, which is quicker."""
    monkeypatch.chdir(project.root)
    monkeypatch.setattr(os, "environ", dict(project.env))
    monkeypatch.setattr("sys.stdin", None)

    def refused(*args):
        assert (main(list(args)), server.exchanges) == (2, [])
        return capsys.readouterr().err

    return refused


# --output-schema


def test_an_answer_that_does_not_fit_goes_back_and_the_value_is_printed(project, server):
    project.write("schema.json", json.dumps(SCHEMA, indent=2).replace("\n", "\r\n").encode("utf-16"))
    server.will("Three.", '{"count": "3"}', '```json\n{"count": 3}\n```')
    ran = project.run("-p", "count them", "--output-schema", "schema.json")
    assert (ran.returncode, ran.stdout) == (0, '{"count":3}\n')
    assert '"required":["count"]' in sent(server, 0)
    assert "is not JSON" in added(server, 1) and "$.count, '3' is not of type 'integer'" in added(server, 2)
    assert breaks(server) == []


def test_the_third_misfit_fails_the_run(project, server):
    project.write("schema.json", json.dumps(SCHEMA))
    server.will("{}", "{}", "{}", '{"count": 1}')
    ran = project.run("-p", "count", "--json", "--output-schema", "schema.json")
    (result,) = results(ran.stdout)
    assert (ran.returncode, len(server.exchanges), result["status"], result["output"]) == (1, 3, "failed", None)
    assert "'count' is a required property" in ran.stderr


async def test_each_turn_has_its_own_tries_and_a_later_run_is_released_from_the_schema(project, server, dialect):
    server.will("no", "no", '{"count": 0}', "no", '{"count": 1}', "Words.")
    async with Session(project.root, env=project.env, output_schema=SCHEMA) as session:
        assert [(await session.send("count")).output for _ in range(2)] == [{"count": 0}, {"count": 1}]
    async with Session(project.root, env=project.env, resume=True) as session:
        assert (await session.send("explain")).output is None
    assert "no longer be JSON" in added(server) and breaks(server) == []


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ("{", "not a JSON object"),
        ("[1]", "not a JSON object"),
        ('{"type": "objec"}', "wrong at $.type"),
        ('{"pattern": "("}', "wrong at $.pattern"),
        ('{"$schema": 3}', "not a JSON Schema"),
        ('{"items": {"$ref": "#/$defs/none"}}', "which is not in it"),
        ('{"$ref": "other.json"}', "refers to other.json"),
        (None, "cannot be read"),
    ],
)
def test_a_schema_that_cannot_be_used_stops_the_start(project, refusal, schema, words):
    if schema:
        project.write("schema.json", schema)
    assert words in refusal("-p", "go", "--output-schema", "schema.json")


@pytest.mark.parametrize(("blocking", "status"), [([], 0), (["It drops a table."], 1)])
def test_the_manuals_ci_recipe(project, server, blocking, status):
    manual = (Path(__file__).parents[2] / "docs" / "scripting.md").read_text()
    script = manual.partition("works in any other CI too:\n\n```sh\n")[2].partition("```")[0]
    project.write("a.sql", "SELECT 1;\n")
    commit_all(project)
    project.write("a.sql", "DROP TABLE users;\n")
    git(project, "commit", "-am", "Second")
    server.will(json.dumps({"blocking": blocking}))
    env = project.env | {"PATH": f"{Path(COMMAND[0]).parent}:{project.env['PATH']}", "TMPDIR": str(project.home)}
    ran = subprocess.run(["sh", "-c", script, "sh", "HEAD~"], cwd=project.root, env=env, capture_output=True)
    assert (ran.returncode, json.loads(ran.stdout)) == (status, {"blocking": blocking})
    assert "+DROP TABLE users;" in sent(server)


# The system prompt, rules and folders


def test_a_system_prompt_replaces_ours_and_an_appended_one_follows_it(project, server):
    project.write("AGENTS.md", "Use tabs.")
    project.run("-p", "go", "--system-prompt", "You review code.", "--append-system-prompt", "Be brief.")
    system = server.exchanges[0].body["messages"][0]["content"]
    assert system.startswith("You review code.") and system.endswith("Be brief.")
    assert "You are Keepwarm" not in sent(server) and "Use tabs." not in sent(server)
    assert sent(server).count("Be brief.") == 1


async def test_an_appended_prompt_keeps_ours_and_a_changed_one_is_a_note(project, server, dialect):
    project.write("AGENTS.md", "Use tabs.")
    for resume, text in ((False, "Be brief."), (True, "Be brief."), (True, "Be thorough.")):
        async with Session(project.root, env=project.env, resume=resume, system=SystemPrompt(appended=text)) as session:
            await session.send("go")
    assert all(words in sent(server, 0) for words in ("You are Keepwarm", "Use tabs.", "Be brief."))
    assert "Be brief." not in added(server, 1) and "Be thorough." in added(server, 2)
    assert breaks(server) == []


def test_rules_and_folders_hold_for_one_run_and_the_result_lists_what_was_refused(project, server, tmp_path):
    shared = tmp_path / "shared"
    shared.mkdir()
    project.write("data/a.csv", "private rows")
    calls = [
        Call("shell", {"command": "touch one"}),
        Call("write", {"path": str(shared / "two"), "content": "2"}),
        Call("read", {"path": "data/a.csv"}),
        Call("write", {"path": str(tmp_path / "three"), "content": "3"}),
    ]
    server.will(*calls)
    flags = ["--allow", "Bash(touch:*)", "--allow", "shell(ls)", "--deny", "read(data/**)", "--add-dir", "../shared"]
    ran = project.run("-p", "go", "--json", "--mode", "accept-edits", *flags)
    (result,) = results(ran.stdout)
    assert (project.root / "one").exists() and (shared / "two").exists() and not (tmp_path / "three").exists()
    assert [(list(each), each["tool"]) for each in result["refused"]] == [
        (["tool", "reason"], "read"),
        (["tool", "reason"], "write"),
    ]
    assert "read(data/**)" in result["refused"][0]["reason"]
    assert str(shared) in sent(server, 0) and "private rows" not in sent(server)

    server.will(Call("read", {"path": "data/a.csv"}), Call("read", {"path": str(shared / "two")}))
    (later,) = results(project.run("-c", "-p", "again", "--json").stdout)
    assert "private rows" in sent(server) and "outside the project" in later["refused"][0]["reason"]
    assert breaks(server) == []


def test_claude_codes_names_for_tools_hold_and_one_that_we_lack_is_named(project, server):
    project.speak("messages")
    project.set(web_search=True)
    server.will(Call("call_tool", {"name": "subagent", "arguments": {"task": "look around"}}))
    ran = project.run("-p", "go", "--json", "--yes", "--deny", "Agent", "--deny", "WebSearch", "--deny", "CronCreate")
    assert [each["tool"] for each in results(ran.stdout)[0]["refused"]] == ["subagent"]
    assert b"web_search" not in server.exchanges[0].raw
    assert ran.stderr.count("does nothing") == 1 and "--deny CronCreate does nothing" in ran.stderr


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["-p", "go", "--deny", "shell(rm"], "malformed"),
        (["-p", "go", "--deny", ""], "malformed"),
        (["-p", "go", "--add-dir", "nowhere"], "'nowhere' cannot be added"),
        (["-p", "go", "--resume"], "needs an id"),
        (["-p", "--input", "jsonl"], "Add --json"),
        (["-p", "--json", "--input", "jsonl"], "no prompt"),
        (["--output-schema", "x.json"], "Add -p"),
        (["-p", "go", "--output-schema", '{"type": "object"}'], "takes a file"),
        (["-p", "go", "--worktree", "x"], "not a git repository"),
        (["-p", "go", "--worktree", "../x"], "cannot name a worktree"),
        (["-p", "go", "--worktree", "fix the bug"], "put it before --worktree"),
        (["-c", "-p", "go", "--worktree"], "no session"),
    ],
)
def test_wrong_usage_names_its_cause(refusal, args, words):
    assert words in refusal(*args)


# --no-session


def test_no_session_leaves_nothing_of_the_conversation(project, server):
    project.write("a.txt", "zebra\n")
    server.will(
        Call("shell", {"command": "seq -f 'zebra %g' 100000"}),
        Call("edit", {"path": "a.txt", "old": "zebra", "new": "horse"}),
        Call("call_tool", {"name": "subagent", "arguments": {"task": "find the zebra"}}),
    )
    ran = project.run("-p", "the zebra", "--yes", "--no-session")
    assert ran.returncode == 0 and "subagent" in [exchange.source for exchange in server.exchanges]
    assert (project.root / "a.txt").read_text() == "horse\n"
    assert (on_disk(project, "zebra"), project.logs, list(project.data.glob("unkept/*"))) == ([], [], [])


async def test_a_stored_session_can_be_continued_without_a_trace(project, server):
    await project.agent().turn("first")
    before = project.logs[0].read_bytes()
    agent = await project.resumed(keep=False)
    await agent.turn("the zebra " + numbered(3))
    assert on_disk(project, "zebra") == []  # even while it runs, so a kill leaves no log
    assert project.logs[0].read_bytes() == before and breaks(server) == []


def test_the_files_of_a_killed_run_go_with_the_next_but_those_of_a_live_one_stay(tmp_path):
    live = PassingFolder(tmp_path)
    (tmp_path / "killed" / "spill").mkdir(parents=True)
    for folder in tmp_path.iterdir():
        os.utime(folder, (0, 0))
    PassingFolder(tmp_path).remove()
    assert list(tmp_path.iterdir()) == [live.path]
    live.remove()


# Input


def test_only_the_argument_attaches_files_and_names_commands(project, server):
    project.write("a.txt", "in the first file")
    project.write("b.txt", "in the second file")
    project.write(".keepwarm/commands/check-up.md", "Look at <$ARGUMENTS> closely.")
    ran = project.run("-p", "/check-up @a.txt", stdin="piped @b.txt")
    assert "Look at <@a.txt> closely.\n\npiped @b.txt" in sent(server) and "Attached a.txt" in ran.stderr
    assert "in the first file" in sent(server) and "in the second file" not in sent(server)

    project.run("-p", stdin="/check-up @b.txt")
    assert server.exchanges[-1].blocks[-1].text == "/check-up @b.txt"

    ran = project.run("-p", "/check-op now")
    assert (ran.returncode, server.exchanges[-1].blocks[-1].text) == (0, "/check-op now")
    assert "no command /check-op" in ran.stderr and "Did you mean 'check-up'" in ran.stderr


def test_each_line_is_a_turn_that_ends_before_the_next_is_needed(project, server):
    project.write("a.txt", "in the file")
    project.write(".keepwarm/commands/check-up.md", "Look closely.")
    server.will("One.", "Two.")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*COMMAND, "-p", "--json", "--input", "jsonl"]
    with subprocess.Popen(command, cwd=project.root, env=project.env, text=True, **pipes) as run:
        answers = []
        for text in ("/check-up", "see @a.txt"):
            run.stdin.write(line(text))
            run.stdin.flush()
            answers.append(next(event for event in map(json.loads, run.stdout) if event["type"] == "result")["text"])
        run.send_signal(signal.SIGTERM)
        assert run.wait(60) == 130 and "Traceback" not in run.stderr.read()
    assert answers == ["One.", "Two."] and breaks(server) == []
    assert [exchange.blocks[-1].text for exchange in server.exchanges] == ["/check-up", "see @a.txt"]


def test_lines_as_saved_on_windows_work_and_a_wrong_one_stops_the_run(project, server):
    lines = codecs.BOM_UTF8.decode() + line("é") + "\n" + line("two") + '{"type": "user"}\n' + line("never")
    ran = project.run("-p", "first", "--json", "--input", "jsonl", stdin=lines.replace("\n", "\r\n"))
    assert (ran.returncode, len(results(ran.stdout))) == (2, 3) and "Line 4 of the input" in ran.stderr
    assert [exchange.blocks[-1].text for exchange in server.exchanges] == ["first", "é", "two"]


def test_a_failed_turn_has_its_result_and_fails_the_run_at_its_end(project, server):
    ran = project.run("-p", "--json", "--input", "jsonl", stdin=line(" ") + line("go"))
    assert (ran.returncode, [result["status"] for result in results(ran.stdout)]) == (1, ["failed", "done"])


def test_a_long_wait_for_piped_input_is_told(project, server):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "-p"], cwd=project.root, env=project.env, text=True, **pipes) as run:
        run.stdin.write("the start")
        run.stdin.flush()
        assert "Waiting for piped input" in run.stderr.readline()
        run.communicate(" and the end")
    assert server.exchanges[0].blocks[-1].text == "the start and the end"


# --worktree


def test_a_worktree_is_made_once_and_keeps_the_checkouts_rules(project, server, tmp_path):
    project.write("data/a.csv", "private rows")
    commit_all(project)
    project.write(".keepwarm/config.toml", 'permissions.deny = ["read(data/**)"]')  # untracked, so not checked out
    project.write(".git/hooks/post-checkout", f"#!/bin/sh\ntouch {tmp_path}/hooked").chmod(0o755)
    server.will(Call("write", {"path": "new.txt", "content": "x"}), Call("read", {"path": "data/a.csv"}))
    first = project.run("-p", "go", "--yes", "--worktree", "fix")
    there = tmp_path / "project.worktrees" / "fix"
    assert (first.returncode, (there / "new.txt").exists(), (project.root / "new.txt").exists()) == (0, True, False)
    assert str(there) in first.stderr and "private rows" not in sent(server) and not (tmp_path / "hooked").exists()

    assert project.run("-c", "-p", "go on", "--worktree", "fix").returncode == 0
    assert breaks(server) == [] and git(project, "worktree", "list").count("[fix]") == 1


async def test_a_worktree_keeps_a_deny_rule_that_was_never_committed(project, server):
    project.write("pkg/data/a.csv", "private rows")
    project.write(".claude/settings.json", "{}")
    commit_all(project)
    project.write(".claude/settings.json", json.dumps({"permissions": {"deny": ["Read(./pkg/data/**)"]}}))
    server.will(Call("read", {"path": "data/a.csv"}))
    async with Session(project.root / "pkg", env=project.env, worktree="fix") as session:
        assert "forbids" in (await session.send("go")).refused[0].reason


async def test_worktrees_from_a_subfolder_of_a_branch_and_with_no_name(project, server, tmp_path):
    project.write("pkg/a.txt", "a")
    commit_all(project)
    git(project, "branch", "feature/old")
    async with Session(project.root / "pkg", env=project.env, worktree="feature/old") as session:
        assert session.root == tmp_path / "project.worktrees/feature/old/pkg"
    async with Session(project.root, env=project.env, worktree=True) as session:
        assert (session.root.parent.name, (session.root / "pkg/a.txt").exists()) == ("project.worktrees", True)

    async with Session(project.root, env=project.env) as session:
        await session.send("in the checkout")
    with pytest.raises(ConfigError, match="Resume it without a worktree"):
        Session(project.root, env=project.env, resume=session.id, worktree="feature/old")


def test_one_flag_may_list_several_rules(project, server):
    server.will(*(Call("shell", {"command": command}) for command in ("touch a", "mkdir b", "touch c")))
    allowed, denied = "Edit,Bash(touch:*), Bash(mkdir:*)", "Bash(touch a) Bash(mkdir:*)"
    assert project.run("-p", "go", "--allow", allowed, "--deny", denied).returncode == 0
    assert [path.name for path in project.root.iterdir()] == ["c"]


def test_a_bare_command_is_not_taken_for_a_list_of_rules(project):
    done = project.run("-p", "go", "--deny", "git push")
    assert done.returncode == 2 and "malformed" in done.stderr


@pytest.mark.parametrize(
    ("argv", "advice"),
    [
        (["-p", "go", "--output-format=json", "--max-turns", "3"], "In place of --max-turns, use --max-steps N."),
        (["--dangerously-skip-permissions"], "use --yes."),
        (["resume", "--last"], "use --continue."),
        (["resume"], "Use --resume"),
        (["exec", "--json", "fix it"], "Use -p"),
        (["-p", "go", "-c", "model_reasoning_effort=high"], "-c means --continue"),
        (["-p", "go", "--deny", "Edit", "Bash(rm -rf:*)"], "Repeat --deny before it."),
        (["-p", "--allow", "Read", "Grep,mcp__db__*", "go"], "Repeat --allow before it."),
        (["-p", "go", "--add-dir", ".", "../"], "Repeat --add-dir before it."),
    ],
)
def test_another_agents_flag_is_answered_with_ours(project, server, argv, advice):
    done = project.run(*argv)
    assert (done.returncode, server.exchanges) == (2, [])
    assert advice in done.stderr


@pytest.mark.parametrize("prompt", ["Hello", "task", "fix(parser): say why", "Read it", "Edit, then test"])
def test_a_prompt_after_a_rule_is_a_prompt(prompt):
    assert mistaken_for_a_prompt(["-p", "--deny", "Bash", prompt]) == ""


def test_a_dash_stands_for_the_piped_text(project, server):
    assert project.run("-p", "-", stdin="Explain it.").returncode == 0
    assert server.exchanges[0].blocks[-1].text == "Explain it."


def test_a_resumed_turn_without_a_call_loads_no_tool(project):
    project.run("-p", "Hi")
    code = "import sys; from keepwarm.cli.main import main; main(['-cp', 'Hi']); print(*sys.modules)"
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, cwd=project.root, env=project.env, input="", capture_output=True, text=True)
    answer, *loaded = done.stdout.split()
    assert answer == "Done." and "keepwarm.tools.shell" not in loaded
