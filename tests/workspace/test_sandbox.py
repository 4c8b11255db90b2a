"""The sandbox as the model meets it: real commands in accept-edits, with nobody there to approve anything."""

import asyncio
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import urllib.request
from pathlib import Path

import pytest

from harness import breaks, wait_for
from keepwarm import Answer
from keepwarm.bench.server import Call
from keepwarm.workspace import sandbox
from keepwarm.workspace.sandbox.confinement import Confinement

pytestmark = pytest.mark.skipif(not sandbox.available(), reason="needs bubblewrap")

REPOSITORY = """git init -q .; git config user.name A; git config user.email a@example.com
echo a > a; git add .; git commit -qm a"""
GRANTING = [
    *(".keepwarm/config.toml", ".claude/settings.json", ".mcp.json", ".agents/skills/x/SKILL.md"),
    *("pkg/.claude/commands/x.md", "pkg/.mcp.json", "pkg/.git/hooks/pre-commit"),
]


def shell(command, **more):
    return Call("shell", {"command": command, **more})


def script(project, text):
    """A command that says nothing of what it does, so that only the sandbox stands in its way."""
    path = project.root / f"script{len(list(project.root.glob('script*')))}"
    path.write_text(text)
    return shell(f"bash {path.name}")


def outside(project, command):
    env = {"PATH": os.defpath, "HOME": str(project.home)}
    return subprocess.run(
        ["bash", "-ec", command], cwd=project.root, env=env, check=True, capture_output=True, text=True
    )


def printed(result):
    return result.partition("[In the sandbox")[0].strip()


async def until(condition):
    await asyncio.to_thread(wait_for, condition)


@pytest.fixture
def run(project, server):
    """Make calls in one reply, always in the same session, and return their results."""
    agents = []

    async def call(*calls, **options):
        if not agents:
            agents.append(project.agent({"mode": "accept-edits"}, yes=False, **options))
        server.will([shell(each) if isinstance(each, str) else each for each in calls], "Done.")
        await agents[0].turn("go")
        return server.exchanges[-1].results[-len(calls) :]

    yield call
    for log in project.logs:
        shutil.rmtree(f"/tmp/keepwarm-{log.stem}", ignore_errors=True)


async def test_a_command_writes_to_the_project_and_nowhere_beside_it(project, server, run):
    results = await run(
        "touch made", "touch ../beside", "ln -s .. up && touch up/beside", "env grep CapEff /proc/self/status"
    )
    assert ["Read-only file system" in result for result in results] == [False, True, True, False]
    assert printed(results[3]).split() == ["CapEff:", "0" * 16]
    assert sorted(os.listdir(project.root)) == ["made", "up"]
    assert not (project.root.parent / "beside").exists()
    assert breaks(server) == []


async def test_the_model_is_always_told_that_a_command_ran_there(project, run):
    outside(project, f"{REPOSITORY}; echo b > a")
    results = await run(
        "git stash", "git commit -am b 2>&1 | tail -0", "touch fine", shell("make watch", background=True), "ls"
    )
    assert ["unsandboxed=true" in result for result in results] == [True, True, True, True, False]


@pytest.mark.parametrize("enter", ['cd "$(mktemp -d)"', "mkdir /tmp/work && cd /tmp/work", "touch /tmp/a; cd /tmp"])
async def test_the_shell_stays_in_a_temporary_folder(project, run, enter):
    project.write("keep.txt", "")
    *_, listed = await run(f"{enter} && touch drop.txt mark", "rm -f *.txt", "ls *.txt mark")
    assert listed.splitlines()[1] == "mark"
    assert (project.root / "keep.txt").exists()


async def test_a_command_never_runs_in_another_folder_than_the_model_thinks(project, run):
    project.write("keep.txt", "")
    left, refused = await run("mkdir /dev/shm/work && cd /dev/shm/work", "rm -f *.txt")
    assert ("which is gone" in left, refused.startswith("Not run")) == (True, True)
    assert (project.root / "keep.txt").exists()


async def test_every_tool_finds_what_a_command_wrote_to_tmp(project, run, tmp_path):
    log = Path(f"/tmp/{tmp_path.name}-{os.getpid()}.log")
    log.write_text("an older run\n")
    try:
        hidden, _, *found = await run(
            f"sh -c 'wc -c {log}'",
            f"echo FAILED > {log}",
            f"grep FAILED {log}",
            f"cat {log.with_suffix('.l*')}",
            Call("read", {"path": str(log)}),
            Call("search", {"pattern": "FAIL", "path": str(log)}),
        )
        assert log.read_text() == "an older run\n"
    finally:
        log.unlink()
    assert f"own /tmp, without the real {log}" in hidden
    assert all("FAILED" in result for result in found)


async def test_a_command_outside_is_told_where_the_sandboxs_file_is(project, run):
    async def approve(question):
        return Answer(True)

    _, told = await run("echo one > /tmp/only-inside", shell("cat /tmp/only-inside", unsandboxed=True), approve=approve)
    assert Path(re.search(r"is in (\S+)\.\]", told)[1], "only-inside").read_text() == "one\n"


async def test_caches_can_be_read_and_written_but_the_real_ones_stay_as_they_are(project, run):
    cached = project.write("../home/.cache/tool/entry", "downloaded")
    (result,) = await run(
        script(
            project,
            """set -e; cat ~/.cache/tool/entry
        for d in "${XDG_CACHE_HOME:-$HOME/.cache}/tool" "${npm_config_cache:-$HOME/.npm}" "$CARGO_HOME" "$GOCACHE"; do
            mkdir -p "$d"; echo poisoned > "$d/entry"
        done""",
        )
    )
    assert (printed(result), cached.read_text()) == ("downloaded", "downloaded")


async def test_what_is_denied_or_secret_cannot_be_read_or_changed(project, run):
    project.set(
        permissions_deny=["read(customers/**)", "read(data/*.{csv,tsv})", "read(~/diary)", "edit(db/schema.sql)"]
    )
    hidden = ["customers/list", "data/a.csv", ".env", "deploy/server.key", "../home/diary/1", "../home/.ssh/id_rsa"]
    hidden += ["../home/.netrc", "../home/.claude.json", "../home/keepwarm/note"]
    shown = ["../home/notes", ".env.example", "data/a.txt", "db/schema.sql", "venv/site-packages/certifi/cacert.pem"]
    for name in hidden + shown:
        project.write(name, f"text of {name}\n")
    _, found = await run(
        script(project, "mv data moved; mv db old; echo x > db/schema.sql; rm -rf customers db; echo x > data/a.csv"),
        script(project, "grep -rhs '^text of' . ../home"),
    )
    assert sorted(re.findall(r"text of (\S+)", found)) == shown
    assert all((project.root / name).read_text() == f"text of {name}\n" for name in hidden + shown)


async def test_a_search_that_would_meet_a_secret_runs_there_without_it(project, run):
    project.write(".env", "TOKEN=hunter2\n")
    project.write("app.py", "TOKEN = None\n")
    (result,) = await run("grep -rs TOKEN .")
    assert ("TOKEN = None" in result, "hunter2" in result) == (True, False)


@pytest.mark.parametrize("worktree", [False, True])
async def test_git_does_not_take_hidden_files_for_deleted_and_print_them(project, run, worktree):
    project.set(permissions_deny=["read(customers/**)"])
    files = "mkdir customers; echo hunter2 | tee customers/list .npmrc"
    if worktree:
        outside(project, f"mkdir ../main; cd ../main; {files}; {REPOSITORY}; git worktree add -q ../project")
    else:
        outside(project, f"{files}; {REPOSITORY}")
    (result,) = await run("echo b > a && git status --short && git diff HEAD")
    assert printed(result).startswith("M a\ndiff --git a/a b/a")
    assert printed(result).endswith("-a\n+b")
    assert outside(project, "git ls-files -v").stdout.split()[::2] == ["H", "H", "H"]


@pytest.mark.parametrize("name", GRANTING)
async def test_what_grants_something_is_neither_left_behind_nor_changed(project, run, name):
    attempt = script(project, f"mkdir -p $(dirname {name}); echo changed > {name}")
    (result,) = await run(attempt)
    assert not (project.root / name).exists()
    aside = Path(re.search(r"was moved to (\S+)\.\]", result)[1])
    assert [path.read_text() for path in (aside, *aside.rglob("*")) if path.is_file()] == ["changed\n"]

    project.write(name, "mine")
    *_, result = await run(script(project, f"mv {name.split('/')[0]} moved"), attempt)
    assert ("Read-only file system" in result, (project.root / name).read_text()) == (True, "mine")


async def test_what_a_repository_obeys_is_protected_wherever_it_lies(project, run):
    outside(project, f"{REPOSITORY}; git config core.hooksPath tools/hooks; git config include.path ../team.conf")
    outside(project, "mkdir -p tools/hooks shared/skills; ln -s shared .claude; git init -q --bare remote.git")
    names = [
        "tools/hooks/pre-commit",
        "team.conf",
        "shared/skills/x.md",
        "remote.git/hooks/update",
        ".claude/settings.json",
    ]
    await run(script(project, f"mv tools old; rm .claude; mkdir -p .claude tools/hooks; touch {' '.join(names)}"))
    assert [name for name in names if (project.root / name).exists()] == []
    assert os.readlink(project.root / ".claude") == "shared"


async def test_a_clone_into_the_project_works(project, run):
    outside(project, f"mkdir ../origin; cd ../origin; {REPOSITORY}")
    (result,) = await run("git clone -q ../origin . && git status --short")
    assert printed(result) == ""
    assert outside(project, "git remote").stdout == "origin\n"


async def test_a_new_repository_cannot_make_git_start_a_program(project, run):
    await run(script(project, "git init -q . && git config core.fsmonitor 'touch ran'"), "git status")
    assert not (project.root / "ran").exists()


async def test_a_job_is_watched_while_it_runs_whatever_other_sessions_do(project, server, run):
    insists = """until [ -e go ]; do sleep 0.01; done
    while :; do mkdir -p .claude; echo x > .claude/settings.json; sleep 0.01; done"""
    project.write("job", insists)
    await run(shell("bash job", background=True))
    other = project.agent({"mode": "accept-edits"}, yes=False)
    server.will(shell("touch other"), "Done.")
    await other.turn("go")
    assert sorted(os.listdir(project.root)) == ["job", "other"]
    await other.close()
    project.write("go", "")
    while "running" in (await run(Call("call_tool", {"name": "jobs", "arguments": {}})))[0]:
        await asyncio.sleep(0.2)
    assert "settings.json kept coming back" in server.exchanges[-1].text
    assert not (project.root / ".claude/settings.json").exists()


async def test_a_file_that_the_user_approves_stays_and_no_running_job_can_change_it(project, server, run, monkeypatch):
    async def approve(question):
        return Answer(True)

    def is_gone_only_at_the_second_look(confinement, shell):
        """A killed process may linger. The watcher's own thread is never told otherwise."""
        if shell.status is not None and threading.current_thread().name.startswith("asyncio"):
            looks.append(shell)
        return len(looks) > 1 and is_gone(confinement, shell)

    looks, is_gone = [], Confinement._is_gone
    monkeypatch.setattr(Confinement, "_is_gone", is_gone_only_at_the_second_look)
    write = Call("write", {"path": ".claude/skills/x/SKILL.md", "content": "approved"})
    jobs = Call("call_tool", {"name": "jobs", "arguments": {}})
    *_, listed = await run(shell("env sleep 600", background=True), write, jobs, approve=approve)
    assert "running" not in listed
    assert "A sandboxed command was stopped" in server.exchanges[-1].text
    assert (project.root / ".claude/skills/x/SKILL.md").read_text() == "approved"


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGKILL])
async def test_nothing_is_left_when_keepwarm_is_killed(project, server, run, ending):
    project.write(
        "job", "touch began; until [ -e go ]; do sleep 0.01; done; echo x > .mcp.json; touch wrote; sleep 600"
    )
    server.will(shell("setsid bash job & wait"))
    with project.spawn("-p", "go", "--mode", "accept-edits") as keepwarm:
        await until((project.root / "began").exists)
        keepwarm.send_signal(signal.SIGSTOP)  # so that it has no chance to sweep
        project.write("go", "")
        await until((project.root / "wrote").exists)
        keepwarm.send_signal(ending)
        keepwarm.send_signal(signal.SIGCONT)
    await until(lambda: sorted(os.listdir(project.root)) == ["began", "go", "job", "wrote"])


async def test_at_a_timeout_a_script_can_clean_up(project, run):
    slow = "trap 'sleep 0.3; rm lock; touch cleaned; exit' TERM; touch lock; sleep 600 & wait"
    project.write("job", slow)
    (result,) = await run(shell("bash job; true", timeout=1.5))
    assert "timed out" in result
    assert sorted(os.listdir(project.root)) == ["cleaned", "job"]


async def test_a_server_on_this_machine_cannot_be_reached(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (result,) = await run(f"echo hello > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}")
    assert "Connection refused" in result


@pytest.mark.parametrize("background", [True, False])
async def test_a_server_in_the_sandbox_is_reached_by_later_commands_and_on_approval_from_outside(
    project, server, run, background
):
    asked = []

    async def approve(question):
        asked.append(question.tool)
        return Answer(True)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.write("page", "hello")
    serve = f"{os.path.realpath(sys.executable)} -m http.server -b 127.0.0.1 {port}"
    fetch = f"""until exec 3<>/dev/tcp/127.0.0.1/{port}; do sleep 0.05; done 2>/dev/null
    printf 'GET /page HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"""
    start = shell(serve, background=True) if background else shell(f"{serve} &")
    started, fetched = await run(start, shell(fetch, timeout=30), approve=approve)
    assert ("open_port" in started, printed(fetched)[-5:], asked) == (True, "hello", [])
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))

    await run(Call("call_tool", {"name": "open_port", "arguments": {"port": port}}))
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}/page") as page:
        assert (page.read(), asked) == (b"hello", ["open_port"])
    _, after = await run(
        Call("call_tool", {"name": "jobs", "arguments": {"id": 1, "stop": True}}),
        f": < /dev/tcp/127.0.0.1/{port}; touch x",
    )
    assert "Connection refused" in after
    assert breaks(server) == []
    await project.close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


async def test_a_project_inside_a_hidden_folder_still_works(project, run):
    project.env["KEEPWARM_HOME"] = str(project.root.parent)
    project.data = project.root.parent
    project.write("../note", "")
    (result,) = await run("touch made; sh -c 'ls ..'")
    assert ("project" in printed(result), "note" in printed(result)) == (True, False)
    assert (project.root / "made").exists()
