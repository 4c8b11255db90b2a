"""What saves the model a step: context in a search, waiting for a job, reads through the shell, and asking."""

import re

import pytest

from harness import added, breaks, numbered
from keepwarm.agent import waiting
from keepwarm.agent.questions import CALLS_AND_PLANS
from keepwarm.bench.server import Call
from keepwarm.prompt.entries import Result
from keepwarm.tools import verdict
from keepwarm.tools.question import DISMISSED

ALL_KINDS = CALLS_AND_PLANS | {"inquiry"}
ASK = Call("ask", {"question": "Which?", "options": ["red", "blue"]})


def shell(command, **more):
    return Call("shell", {"command": command, **more})


def results_in(agent):
    return [entry for entry in agent.history.entries if isinstance(entry, Result)]


@pytest.mark.parametrize(
    ("call", "rows"),
    [
        (Call("search", {"pattern": "x", "context": 1}), "a 1-1 2:x 3:x 4-4 6-6 7:x d/b 1:x 2-2"),
        (Call("Grep", {"pattern": "X", "-i": True, "-A": 1, "path": "a"}), "a 2:x 3:x 4-4 7:x"),
        (Call("Grep", {"pattern": "x", "output_mode": "count"}), "a:3 d/b:1"),
        (Call("Grep", {"pattern": "x", "output_mode": "files_with_matches"}), "a d/b"),
        (Call("Grep", {"pattern": "x", "offset": 2, "head_limit": 2}), "a 7:x d/b 1:x"),
        (Call("ls", {}), "a d/"),
        (Call("list", {"ignore": ["d/**"]}), "a"),
        (Call("LS", {"ignore": ["d", "*.x"]}), "a"),
    ],
)
async def test_a_search_shows_what_was_asked_for(project, server, call, rows):
    project.write("a", "1\nx\nx\n4\n5\n6\nx\n")
    project.write("d/b", "x\r\n2\r\n")
    server.will(call)
    await project.agent().turn("go")
    assert server.exchanges[1].results[0].split("\n") == rows.split()


async def test_a_script_gets_every_match_and_all_of_a_recall(project, server):
    pytest.importorskip("pydantic_monty")
    project.write("a", numbered(2_000))
    code = """
found = await call("search", {"pattern": "quick"})
recalled = await call("recall", {"ref": "REF"})
print(found.count("quick"), len(recalled.split()), (await call("recall", {"find": "9"})).count("\\n") > 5000)
"""
    agent = project.agent()
    server.will(shell("seq 40000"), lambda _: Call("exec", {"code": code.replace("REF", str(results_in(agent)[0].id))}))
    await agent.turn("go")
    assert server.exchanges[-1].results[-1] == "2000 40000 True"


async def test_a_result_too_large_for_a_script_raises(project, server, monkeypatch):
    pytest.importorskip("pydantic_monty")
    monkeypatch.setattr("keepwarm.tools.search.LONGEST_FOR_SCRIPT", 1_000)
    project.write("a", numbered(100))
    scripts = ['await call("search", {"pattern": "quick"})', 'await call("jobs", {"id": 1, "wait": 60})']
    server.will(shell("seq 200000", background=True), [Call("exec", {"code": code}) for code in scripts])
    await project.agent().turn("go")
    _, search, job = server.exchanges[-1].results
    assert "RuntimeError: The result is over" in search
    assert "RuntimeError: Job 1" in job and "too long to hold" in job


async def test_jobs_waits_for_the_end_and_no_longer_than_it_is_told(project, server):
    server.will(
        shell("until [ -e go ]; do sleep 0.02; done; echo built", background=True),
        Call("jobs", {"id": 1, "wait": 0.05}),
        [shell("touch go"), Call("jobs", {"wait": 60})],
    )
    await project.agent().turn("go")
    _, early, _, late = server.exchanges[-1].results
    assert "running" in early
    assert late.endswith("exited with status 0\nbuilt\n")


async def test_a_headless_turn_waits_for_the_job_that_the_model_waits_for(project, server):
    jobs = [shell("sleep 600", background=True), shell("sleep 0.3; echo built; exit 3", background=True)]
    server.will(jobs, "I'll wait for the build.", "It failed. The server is running and waiting for connections.")
    ended = await project.agent(front_end="headless").turn("go")
    assert "exited with status 3" in added(server) and "ends:\nbuilt" in added(server)
    assert ended.text.startswith("It failed.") and len(server.exchanges) == 3
    assert breaks(server) == []


async def test_the_wait_is_bounded_and_a_user_is_never_kept_waiting(project, server, monkeypatch):
    monkeypatch.setattr(waiting, "LONGEST_WAIT", 0.05)
    server.will(shell("sleep 600", background=True), "Waiting for it.", "Still waiting.")
    await project.agent(front_end="headless").turn("go")
    assert "still running" in added(server) and len(server.exchanges) == 3
    server.will(shell("sleep 600", background=True), "Waiting for it.")
    await project.agent(front_end="terminal").turn("go")
    assert len(server.exchanges) == 5


@pytest.mark.parametrize(
    ("reply", "waits"),
    [
        ("The tests are running; I’ll report the results once they finish.", True),
        ("Started the build. When it completes, I will check the log.", True),
        ("Now waiting for job 1.", True),
        ("I'll report when the tests end.", True),
        ("Once the tests pass, I'll update the changelog.", True),
        ("I'll go on when the checks come back.", True),
        ("I'll leave the server up until the end of the session.", False),
        ("I'll be notified.", True),
        ("Let me wait for that.", True),
        ("构建已启动，等待它完成。", True),
        ("The server is up on port 8000, waiting for requests.", False),
        ("It is running. I'll stop it when you are done.", False),
        ("It is running. I'll wait for your feedback.", False),
        ("I added await to the handler, and left the server running.", False),
        ("Done.", False),
    ],
)
def test_a_reply_says_whether_it_waits(reply, waits):
    assert waiting.says_it_waits(reply) is waits


@pytest.mark.parametrize(
    ("command", "first", "last"),
    [
        ("cat 'a b'", 1, 40),
        ("head -n 20 'a b'", 1, 20),
        ("head 'a b'", 1, 10),
        ("sed -n '5,$p' 'a b'", 5, 40),
        ("cd . && cat 'a b' | head -30 | tail -n 20", 11, 30),
    ],
)
async def test_a_plain_read_through_the_shell_counts(project, server, command, first, last):
    path = project.write("a b", numbered(40))
    printed = "\n".join(path.read_text().splitlines()[first - 1 : last])
    read = Call("read", {"path": "a b", "start": first, "end": last})
    server.will(shell(command), shell(command), shell(command), shell("true"), read)
    server.will(Call("write", {"path": "a b", "content": "new"}))
    agent = project.agent()
    await agent.turn("go")
    whole, pointer, insisted, _, by_read, _ = server.exchanges[-1].results
    assert whole == insisted == printed
    assert pointer == by_read and pointer.startswith(f"[lines {first}-{last} unchanged")
    assert path.read_text() == "new"
    assert results_in(agent)[0].gist == f"a b lines {first}-{last}"
    assert breaks(server) == []


@pytest.mark.parametrize(
    "command", ["cat a d/b", "nl -ba a | sed -n '5,9p'; echo ---\ncd d && tail -n +3 b", "cat -n a && cat d/b"]
)
async def test_files_that_one_command_prints_have_been_read_and_are_not_pointed_at(project, server, command):
    project.write("a", numbered(40))
    project.write("d/b", numbered(40, 1).rstrip())
    writes = [Call("write", {"path": name, "content": "new"}) for name in ("a", "d/b")]
    server.will(shell(command), Call("read", {"path": "a"}), writes)
    await project.agent().turn("go")
    _, read, *written = server.exchanges[-1].results
    assert read.startswith("[lines 1-40 of 40]") and written == ["Wrote 1 lines"] * 2
    assert breaks(server) == []


NUMBERED = "nl -ba a | sed -n 10,35p"
ADDS_LINES = {"path": "a", "old": "line 1:", "new": "\n\n\nline 1:"}


@pytest.mark.parametrize(
    "steps",
    [
        [Call("edit", ADDS_LINES), shell(NUMBERED)],
        [Call("edit", ADDS_LINES | {"then": NUMBERED})],
        [shell("{ echo; cat a; } > b; mv b a"), shell(NUMBERED)],
    ],
)
async def test_no_pointer_uses_a_number_that_a_command_has_given_to_another_line(project, server, steps):
    project.write("a", numbered(60))
    server.will(Call("read", {"path": "a"}), *steps, Call("read", {"path": "a", "start": 20, "end": 60}))
    await project.agent().turn("go")
    result = server.exchanges[-1].results[-1]
    assert "line 20:" in result and "you have them above as lines 36-" in result


@pytest.mark.parametrize("command", ["cat a", "cat -n a"])
async def test_a_file_that_was_printed_and_cut_is_marked_when_it_is_recalled_outdated(project, server, command):
    project.write("a", numbered(4_000))
    server.will(shell(command), shell("echo more >> a"))
    server.will(lambda exchange: Call("recall", {"ref": re.search(r"recall\((.*?)\)", exchange.results[0])[1]}))
    await project.agent().turn("go")
    assert server.exchanges[-1].results[-1].startswith("[Outdated: a has changed since.]")


async def test_a_numbered_part_of_a_changed_file_does_not_hide_the_change(project, server):
    project.write("a", numbered(40))
    server.will(shell("cat a"), shell("echo more >> a"), shell("cat -n a | head -3"))
    server.will(Call("write", {"path": "a", "content": "new"}))
    await project.agent().turn("go")
    assert "has changed since" in server.exchanges[-1].results[-1]


@pytest.mark.parametrize("command", ["cat a | cut -c1-5", "cat a > /dev/null", "cat a long", "cat long"])
async def test_output_that_is_not_the_files_lines_whole_does_not_count(project, server, command):
    project.write("a", numbered(40))
    project.write("long", numbered(4_000))
    server.will(shell(command), [Call("write", {"path": name, "content": "new"}) for name in ("a", "long")])
    await project.agent().turn("go")
    assert all("have not read it" in result for result in server.exchanges[-1].results[1:])


async def test_files_in_a_result_that_did_not_fit_the_window_have_not_been_read(project, server):
    project.write("a", numbered(100))
    project.write("b", numbered(100, 1))
    server.will([*[shell(f"seq -f '{n} %g quick brown foxes' 400") for n in range(12)], shell("cat a b")])
    agent = project.agent({"context.window": 30_000})
    await agent.turn("go")
    last = results_in(agent)[-1]
    assert last.text.startswith("[Not shown") and not any(seen.is_read for seen in last.files)


async def test_a_read_of_the_wrong_path_says_what_is_there(project, call):
    for name in ("lib/a.js", "lib/deep/b.js", "private/a.js"):
        project.write(name, "")
    project.set(permissions_deny=["read(private/**)"])
    assert await call("read", path="lib") == "[lib is a folder]\nlib/a.js\nlib/deep/"
    assert await call("read", path="src/a.js") == "src/a.js does not exist. Files of that name: lib/a.js."
    assert (await call("read", path="private")).startswith("Refused.")


async def test_a_search_of_one_file_does_not_blame_gitignore(project, call):
    project.write("a", "x")
    project.write("a.pdf", "%PDF-1.4\0")
    assert await call("search", pattern="y", path="a") == "No matches."
    assert "cannot be searched" in await call("search", pattern="y", path="a.pdf")


async def test_a_command_is_told_where_it_began_and_that_it_had_no_terminal(project, call):
    project.write("build/a", "")
    assert await call("exec_command", cmd="cd build && ls", tty=True) == (
        "a\n[No tty: a command has no terminal and no input.]"
    )
    assert f"[This began in {project.root / 'build'}," in await call("shell", command="cd build && ls")


async def test_a_read_through_the_shell_tells_of_a_change(project, server):
    project.write("a", numbered(40))
    server.will(shell("cat a"), shell("sed -i 's/line 30:/changed:/' a"), shell("head -5 a"))
    await project.agent().turn("go")
    assert "has changed" in server.exchanges[-1].results[-1] and "changed: the" in server.exchanges[-1].results[-1]


@pytest.mark.parametrize(
    ("status", "output", "gist"),
    [
        (1, "FAILED a\n=== 2 failed, 41 passed ===\nmake: *** Error 1\n", 'exit 1, "2 failed, 41 passed"'),
        (0, "Ran 3 tests\n\nOK\n", 'exit 0, "OK"'),
        (2, "ls: no such file\n", 'exit 2, "ls: no such file"'),
        (0, "a.py\nb.py\n", "exit 0"),
        (None, "", "timed out"),
    ],
)
def test_a_commands_gist_is_its_status_and_verdict(status, output, gist):
    assert verdict.gist(status, output) == gist


async def test_a_folded_command_keeps_its_gist(project, server):
    server.will(shell("seq 900; echo 2 failed, 41 passed; exit 1"))
    server.will(*[Call("read", {"path": str(project.write(f"{n}.txt", numbered(200, n)))}) for n in range(16)])
    agent = project.agent({"context.policy": "keep"})
    await agent.turn("go")
    assert agent.fold()
    assert 'shell error, exit 1, "2 failed, 41 passed": recall(' in results_in(agent)[0].text


async def test_a_subagents_result_lists_the_files_that_it_changed(project, server):
    task = Call("Task", {"prompt": "Write.", "subagent_type": "general-purpose"})
    server.will(task)
    server.will([Call("write", {"path": name, "content": "x"}) for name in ("a", "d/b")], "Written.", source="subagent")
    await project.agent().turn("go")
    assert server.exchanges[-1].results == ["Written.\n[Files that it changed: a, d/b.]"]


async def test_the_user_answers_the_models_question_and_the_answer_is_never_folded(project, server):
    async def approve(question):
        assert (question.kind, question.reason) == ("inquiry", "Which?")
        return question.options[1].answer

    server.will(ASK)
    agent = project.agent(approve=approve, answers=ALL_KINDS)
    await agent.turn("go")
    assert server.exchanges[1].results == ["Which?\nThe user answers: blue"]
    assert results_in(agent)[0].quotes_user
    assert breaks(server) == []


async def test_a_dismissed_question_ends_the_turn(project, server):
    async def approve(question):
        return DISMISSED

    server.will([ASK, shell("touch x")])
    ended = await project.agent(approve=approve, answers=ALL_KINDS).turn("go")
    assert ended.stop_reason == "stopped" and not (project.root / "x").exists()


async def test_a_programs_approve_and_a_subagents_user_are_not_asked(project, server):
    asked = []

    async def approve(question):
        asked.append(question)

    server.will(ASK, "Done.", Call("subagent", {"task": "Choose."}))
    server.will(ASK, source="subagent")
    await project.agent(approve=approve).turn("go")
    await project.agent(approve=approve, answers=ALL_KINDS).turn("go")
    assert "Decide for yourself" in server.exchanges[1].results[0]
    assert "Decide for yourself" in server.exchanges[4].results[0]
    assert asked == []


async def test_the_stub_of_a_cut_read_names_only_the_lines_that_it_gave(project, server):
    project.write("a", numbered(20_000))
    server.will(Call("read", {"path": "a"}), Call("read", {"path": "a", "start": 50}))
    agent = project.agent()
    await agent.turn("go")
    first, second = results_in(agent)
    assert "unchanged: you have them above" in second.text
    for start, result in ((1, first), (50, second)):
        left_out = int(result.text.partition("read from start=")[2].partition("]")[0])
        assert result.gist == f"a lines {start}-{left_out - 1}"
