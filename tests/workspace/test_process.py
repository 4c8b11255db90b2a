import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from keepwarm.errors import ToolError
from keepwarm.workspace import capture, shell
from keepwarm.workspace.process import Jobs, run
from keepwarm.workspace.shell import ShellCommand

ENV = {"PATH": os.defpath}
STUBBORN = "sh -c 'trap \"\" TERM; echo $$; exec sleep 600' & wait"


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    monkeypatch.setattr(shell, "GRACE_SECONDS", 0.3)


@pytest.fixture(params=["bash", "sh"])
def sh(request, tmp_path, monkeypatch):
    if request.param == "sh":
        monkeypatch.setattr(shutil, "which", lambda *_, **__: None)

    def call(command, cwd=tmp_path, wrap=(), spill=tmp_path / "out/1", timeout=60, **options):
        return run(ShellCommand(command, cwd, ENV, wrap), capture.Capture(spill, ()), timeout=timeout, **options)

    return call


async def until(condition):
    async with asyncio.timeout(30):
        while not (result := condition()):
            await asyncio.sleep(0.01)
    return result


def gone(pid):
    if sys.platform != "linux":
        return subprocess.run(["kill", "-0", str(int(pid))], capture_output=True).returncode != 0
    try:
        return ") Z" in Path(f"/proc/{int(pid)}/stat").read_text()
    except OSError:
        return True


async def test_output_and_errors_come_merged_with_the_status(sh, tmp_path):
    seen = []
    done = await sh("echo one; echo two >&2; printf 'caf\\351'; false", on_output=seen.append)
    assert (done.status, done.head, done.tail, done.omitted) == (1, "one\ntwo\ncaf\ufffd", "", 0)
    assert "".join(seen).startswith("one\ntwo\ncaf")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("ending", "status"), [("true", 0), ("exit 3", 3), ("set -eu; false", 1), ("trap : EXIT", 0)])
async def test_the_folder_in_which_the_shell_ended_is_reported(sh, tmp_path, ending, status):
    done = await sh(f"mkdir 'a b\n'; cd 'a b\n'; (cd /); {ending}")
    assert (done.cwd, done.status, done.head) == (tmp_path / "a b\n", status, "")


async def test_a_command_that_deletes_its_folder_does_not_strand_the_next(sh, tmp_path):
    (tmp_path / "a").mkdir()
    assert (await sh("rmdir ../a", cwd=tmp_path / "a")).cwd == tmp_path
    with pytest.raises(ToolError, match="No such file"):
        await sh("true", cwd=tmp_path / "a")


async def test_nothing_waits_for_a_person(sh):
    done = await sh("cat; read x || echo end; (: </dev/tty) 2>/dev/null || echo no tty; echo $GIT_PAGER")
    assert done.head == "end\nno tty\ncat\n"


async def test_broken_and_killed_commands_give_their_status(sh):
    broken = await sh("echo 'open")
    assert broken.status == 2 and broken.head and "_kw" not in broken.head
    assert (await sh("kill -9 $$")).status == 137
    with pytest.raises(ToolError, match="NUL"):
        await sh("echo \0")


async def test_a_command_larger_than_an_argument_may_be_runs(sh):
    assert (await sh(f"wc -c <<'END'\n{'x' * 1_000_000}\nEND")).head.strip() == "1000001"


async def test_a_background_child_neither_delays_the_result_nor_dies_of_writing(sh, tmp_path):
    done = await sh("(until [ -e go ]; do sleep 0.01; done; seq 100000 && touch survived) & echo ok")
    assert (done.status, done.head) == (0, "ok\n")
    (tmp_path / "go").touch()
    await until((tmp_path / "survived").exists)
    assert not (tmp_path / "out").exists()


async def test_a_timeout_kills_a_child_that_ignores_sigterm_and_returns_the_output_so_far(sh):
    done = await sh(STUBBORN, timeout=1)
    assert (done.timed_out, done.status) == (True, None)
    await until(lambda: gone(done.head.split()[0]))


@pytest.mark.parametrize("prefix", ["", "timeout 600 "] if sys.platform == "linux" else [""])
async def test_cancelling_kills_the_children_even_in_another_group(sh, prefix):
    seen = []
    task = asyncio.create_task(sh(prefix + STUBBORN, on_output=seen.append))
    await until(lambda: seen)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await until(lambda: gone(seen[0]))


async def test_forty_eight_thousand_characters_are_whole_however_many_bytes(sh, tmp_path):
    (tmp_path / "a").write_text("🙂" * 48_000)
    assert (await sh("cat a")).head == "🙂" * 48_000
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("content", ["🙂" * 48_001, "123456\n" * 9_000, "é123456\n" * 90_000], ids=len)
async def test_long_output_keeps_both_ends_and_all_of_it_is_saved(sh, tmp_path, content):
    (tmp_path / "a").write_text(content)
    done = await sh("cat a")
    assert content.startswith(done.head) and content.endswith(done.tail)
    assert 5_990 < len(done.head) <= 6_000 and 7_990 < len(done.tail) <= 8_000
    assert set((done.head + done.tail).splitlines()) == set(content.splitlines()) or "\n" not in content
    assert len((done.head + done.tail).encode()) + done.omitted == len(content.encode())
    assert ((tmp_path / "out/1").read_text(), (tmp_path / "out/1").stat().st_mode & 0o777) == (content, 0o600)


async def test_output_that_cannot_all_be_saved_says_so(sh, tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "MAX_SPILL_BYTES", 1 << 20)
    assert (await sh("seq 400000")).tail.endswith("400000\n\n[Only the first 1 MB of the output were saved.]")
    assert (tmp_path / "out/1").stat().st_size == 1 << 20
    assert "could not be saved" in (await sh("seq 40000", spill=tmp_path / "out/1/under-a-file")).tail


async def test_a_wrapper_that_fails_is_heard(sh):
    done = await sh("true", wrap=["sh", "-c", "echo no sandbox >&2; exit 7"])
    assert (done.status, done.head) == (7, "no sandbox\n")


async def test_the_folder_is_reported_from_inside_bubblewrap(sh, tmp_path):
    wrap = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--unshare-all", "--die-with-parent", "--new-session"]
    if subprocess.run(" ".join([*wrap, "true"]), shell=True, capture_output=True).returncode:
        pytest.skip("bubblewrap does not work here")
    done = await sh("cd ..; echo hi; exit 3", wrap=wrap)
    assert (done.status, done.head, done.cwd) == (3, "hi\n", tmp_path.parent)


async def test_commands_leak_no_descriptors(sh):
    await sh("true")
    before = len(os.listdir("/dev/fd"))
    results = await asyncio.gather(*(sh(f"echo {number}") for number in range(30)))
    assert [int(done.head) for done in results] == list(range(30))
    await until(lambda: len(os.listdir("/dev/fd")) <= before)


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "pass"])
async def test_no_child_outlives_the_agent(tmp_path, ending):
    script = f"""
import asyncio, os, pathlib
from keepwarm.workspace.process import Jobs, run
from keepwarm.workspace.capture import Capture
from keepwarm.workspace.shell import ShellCommand
here, spill = pathlib.Path.cwd(), pathlib.Path("out")
asyncio.run(Jobs().start(ShellCommand("echo $$ >job; sleep 600", here, os.environ), spill))
command = "until [ -s job ]; do sleep 0.01; done; cat job; nohup sleep 600 >/dev/null 2>&1 & echo $!"
print(asyncio.run(run(ShellCommand(command, here, os.environ), Capture(spill, ()), timeout=60)).head, flush=True)
{ending}
"""
    agent = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=ENV, capture_output=True, text=True)
    job, stray = agent.stdout.split()
    await until(lambda: gone(job) and gone(stray))
    assert not agent.stderr


async def test_a_job_gives_only_what_is_new_and_its_end_is_told_once(tmp_path):
    jobs = Jobs()
    command = "printf 'one \\303'; until [ -e go ]; do sleep 0.01; done; printf '\\251'; seq 190000; exit 4"
    number = await jobs.start(ShellCommand(command, tmp_path, ENV), tmp_path / "out")
    await until(lambda: jobs.output(number).endswith("running\none "))
    assert jobs.output(number).endswith("running. No new output.")
    (tmp_path / "go").touch()
    (line,) = await until(jobs.ended)
    assert line.endswith("exited with status 4") and jobs.ended() == []
    rest = jobs.output(number)
    assert rest.startswith(f"{line}\né1\n") and rest.endswith("\n190000\n") and "bytes left out" in rest
    assert (tmp_path / "out").read_text().startswith("one é1\n")


async def test_jobs_can_be_listed_stopped_and_closed(tmp_path):
    jobs = Jobs()
    for name in "ab":
        await jobs.start(ShellCommand(STUBBORN, tmp_path, ENV), tmp_path / name)
    first, second = [await until((tmp_path / name).read_text) for name in "ab"]
    await jobs.stop(1)
    await until(lambda: gone(first))
    assert [line.split()[-1] for line in jobs.describe().splitlines()] == ["stopped", "running"]
    with pytest.raises(ToolError, match="no job 3"):
        jobs.output(3)
    await jobs.close()
    await until(lambda: gone(second))
