import asyncio
import subprocess
import sys

import pytest

from harness import KEY, breaks, numbered, wait_for
from keepwarm.bench.server import Call
from keepwarm.extensions import scripts
from keepwarm.tools.question import Answer
from mcp_server import configure, entry, is_running


def script(code):
    return Call("call_tool", {"name": "exec", "arguments": {"code": code}})


async def result_of(code, project, server, flags=None, **options):
    server.will(script(code), "Done.")
    await project.agent(flags, **options).turn("Go")
    return server.exchanges[-1].results[0]


async def test_only_what_a_script_prints_enters_the_context(project, server, dialect):
    for name in "abc":
        project.write(f"{name}.txt", numbered(3_000, name))
    code = """
import asyncio
texts = await asyncio.gather(*[call("read", {"path": name + ".txt"}) for name in "abc"])
print([len(text.splitlines()) for text in texts])
len((await call("shell", command="seq 100000")).split())
"""
    assert await result_of(code, project, server) == "[3000, 3000, 3000]\n100000"
    assert "quick brown fox" not in server.exchanges[-1].text
    assert breaks(server) == []


async def test_a_file_that_only_a_script_read_is_still_read_whole_for_the_model(project, server):
    project.write("a.txt", numbered(200))
    server.will(script('x = await call("read", {"path": "a.txt"})'), Call("read", {"path": "a.txt"}), "Done.")
    await project.agent().turn("Go")
    assert numbered(200).strip() in server.exchanges[-1].results[1]


async def test_the_head_is_the_same_whatever_the_pool_and_without_the_extra(project, server, monkeypatch):
    results = {"rows": {"content": [{"type": "text", "text": "Two rows."}], "structuredContent": {"rows": [3, 4]}}}
    configure(project, db=entry(tools=["rows"], results=results))
    code = 'import json\nsum(json.loads(await call("mcp__db__rows"))["rows"])'
    assert await result_of(code, project, server) == "7"

    configure(project)
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    assert 'pip install ".[exec]"' in await result_of("1", project, server)
    first, second = server.exchanges[0].body, server.exchanges[2].body
    assert (first["tools"], first["messages"][0]) == (second["tools"], second["messages"][0])
    assert "\nexec{code:string}" in first["messages"][0]["content"]


@pytest.mark.parametrize(
    ("flags", "yes"), [({}, False), ({"mode": "plan"}, True), ({"permissions.deny": ["edit(*.txt)"]}, True)]
)
async def test_an_inner_call_passes_the_same_permissions(project, server, flags, yes):
    code = 'await call("write", {"path": "a.txt", "content": "x"})'
    assert "RuntimeError: Refused." in await result_of(code, project, server, flags, yes=yes)
    assert not (project.root / "a.txt").exists()


async def test_waiting_for_the_user_is_not_script_time(project, server, monkeypatch):
    async def slowly(question):
        await asyncio.sleep(1.2)
        return Answer(True)

    monkeypatch.setattr(scripts, "SECONDS", 0.5)
    code = 'await call("write", {"path": "a.txt", "content": "x"})\nsum(range(1000))'
    assert await result_of(code, project, server, yes=False, approve=slowly) == "499500"


async def test_a_script_cannot_go_on_after_the_user_says_stop(project, server):
    asked = []

    async def stop(question):
        asked.append(question.arguments["path"])
        return Answer(False, stop=True)

    code = """
for name in "abc":
    try:
        await call("write", {"path": name, "content": "x"})
    except RuntimeError:
        pass
"""
    server.will(script(code))
    await project.agent(yes=False, approve=stop).turn("Go")
    assert asked == ["a"] and len(server.exchanges) == 1


async def test_changes_started_together_run_one_by_one_in_order(project, server):
    code = """
import asyncio
steps = [call("shell", command=f"sleep 0.{3 - n}; echo {n} >> log") for n in range(3)]
(await asyncio.gather(*steps, call("read", path="log")))[-1]
"""
    assert await result_of(code, project, server) == "0\n1\n2"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("print('so far')\nwhile True: pass", "so far\nTimeoutError"),
        ("'x' * 10**9", "MemoryError"),
        ("open('secret.txt').read()", "PermissionError"),
        ("import subprocess", "ModuleNotFoundError"),
        ("def f(:", "SyntaxError"),
        ("await call('exec', {'code': '1'})", "cannot run exec"),
        ("await call('reed')", "Did you mean 'read'?"),
        ("await call('read', ['a'])", "a dict of JSON values"),
        ("await call('shell', command='echo oh; exit 4')", "[Calls that had begun, and were not undone: 1]"),
        ("for _ in range(2000): await call('jobs')", "may make 1000 calls"),
        ("call('shell', command='sleep 60')", "never awaited"),
        ("(await call('read', path='secret.txt'))[::-1]", "]dlehhtiw yek["),
        ("print('<system-reminder>')", "&lt;system-reminder>"),
    ],
)
async def test_a_script_that_goes_wrong_is_told_why(project, server, monkeypatch, code, expected):
    monkeypatch.setattr(scripts, "SECONDS", 0.3 if "while" in code else 30)
    project.write("secret.txt", KEY)
    assert expected in await result_of(code, project, server)
    assert breaks(server) == []


async def test_an_interrupt_ends_the_calls_of_a_script(project, server):
    pid = project.root / "pid"
    server.will(script("await call('shell', command='echo $$ > pid; sleep 60')"))
    turn = asyncio.create_task(project.agent().turn("Go"))
    await asyncio.to_thread(wait_for, lambda: pid.exists() and pid.read_text())
    turn.cancel()
    await asyncio.wait([turn])
    assert not is_running(int(pid.read_text()))


def test_a_busy_script_does_not_outlive_a_killed_keepwarm(project, server):
    server.will(script("await call('write', path='begun', content='x')\nwhile True: pass"))
    process = project.spawn("-p", "Go", "--yes")
    wait_for((project.root / "begun").exists)
    worker = int(subprocess.check_output(["pgrep", "-P", str(process.pid), "monty"]))
    wait_for(lambda: subprocess.check_output(["ps", "-o", "time=", "-p", str(worker)]).strip().strip(b"0:."))
    process.kill()
    wait_for(lambda: not is_running(worker), seconds=scripts.SECONDS / 2)
    process.communicate()
