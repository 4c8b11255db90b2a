"""Commands, background jobs, recall and the deferred tools, as the model meets them."""

import asyncio
import re
from pathlib import Path

import pytest

from harness import added, breaks, inside, wait_for
from keepwarm.bench.server import Call
from keepwarm.tools.base import Arguments, FreeTool
from keepwarm.tools.question import Answer
from keepwarm.workspace import sandbox


def shell(command, **more):
    return Call("shell", {"command": command, **more})


def deferred(name, **arguments):
    return Call("call_tool", {"name": name, "arguments": arguments})


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().split()[2] != "Z"


async def test_a_command_has_no_input_and_does_not_wait_for_its_children(project, server):
    server.will([shell("cat; read -p Name: x || echo ended"), shell("sleep 600 & echo ok"), shell("echo no; exit 3")])
    await project.agent().turn("go")
    assert server.exchanges[1].results == ["ended", "ok", "no\n[exit 3]"]


async def test_a_timeout_ends_the_whole_group_and_keeps_the_output(project, server):
    server.will(shell("(trap '' TERM; echo $BASHPID; sleep 600) & wait", timeout=1))
    await project.agent().turn("go")
    pid, ending = server.exchanges[1].results[0].splitlines()
    assert "timed out" in ending
    wait_for(lambda: not is_running(pid))


async def test_long_output_keeps_head_and_tail_and_recall_has_the_rest(project, server):
    def follow(exchange):
        ref = re.search(r"recall\((.+?)\)", exchange.results[-1])
        return Call("recall", {"ref": ref[1]}) if ref else "Done."

    server.will(shell("yes 1234567 | head -2000"), shell("seq 40000"), *[follow] * 9)
    await project.agent().turn("go")
    whole, cut, *pages = server.exchanges[-1].results
    assert whole == "\n".join(["1234567"] * 2000)
    assert (cut.split()[0], cut.split()[-1], len(cut) < 16_000) == ("1", "40000", True)
    numbers = [line for text in (cut.partition("[")[0], *pages) for line in text.splitlines() if line.isdigit()]
    assert numbers == [str(n) for n in range(1, 40001)]
    assert breaks(server) == []


@pytest.mark.parametrize(("window", "whole"), [(None, True), (30_000, False)])
async def test_output_enters_whole_up_to_the_limit_and_less_in_a_small_window(project, server, window, whole):
    project.set(context_window=window)
    server.will(shell("yes 1234567 | head -6000; exit 3"))
    await project.agent().turn("go")
    assert (server.exchanges[1].results == ["1234567\n" * 6000 + "[exit 3]"]) == whole


async def test_a_failure_among_thousands_of_coloured_passes_is_shown_and_each_gap_can_be_recalled(project, server):
    lines = [f"test {n} \x1b[32m{'FAILED' if n == 4000 else 'passed'}\x1b[0m é\n" for n in range(9000)]
    project.write("log", "".join(lines))

    def recall_the_last_gap(exchange):
        return Call("recall", {"ref": re.findall(r"recall\((.+?)\)", exchange.results[-1])[-1]})

    server.will(shell("cat log; exit 1"), recall_the_last_gap)
    await project.agent().turn("go")
    shown, recalled = server.exchanges[-1].results
    assert "test 4000 FAILED é\ntest 4001 passed é\ntest 4002 passed é\n[4," in shown
    assert shown.endswith("test 8999 passed é\n[exit 1]") and len(shown) < 7_000
    assert recalled.startswith("test 4003 passed é\n")
    assert breaks(server) == []


async def test_a_background_job_has_output_can_be_stopped_and_says_when_it_ends(project, server):
    server.will(
        shell("echo up; touch began; sleep 600", background=True),
        shell("until [ -e began ]; do sleep 0.01; done"),
        deferred("jobs", id=1, stop=True),
        shell("exit 4", background=True),
    )
    agent = project.agent()
    await agent.turn("go")
    assert server.exchanges[-1].results[2].endswith("stopped\nup\n")
    while "running" in inside(agent).workspace.jobs.describe():
        await asyncio.sleep(0.01)
    await agent.turn("and now?")
    assert server.exchanges[-1].text.count("<system-reminder>\nJob 2 (exit 4): exited with status 4") == 1
    assert breaks(server) == []


async def test_a_deferred_tool_is_found_and_called_without_touching_the_head(project, server, dialect):
    server.will(Call("find_tools", {"query": "steps of a task"}), deferred("todo", items=["a", "b"], done=1))
    await project.agent().turn("go")
    found, listed = server.exchanges[-1].results
    assert found.startswith("todo:")
    assert '"items":{"type":"array"' in found
    assert listed == "[x] a\n[ ] b"
    assert breaks(server) == []


async def test_reads_in_one_reply_run_together(project, server):
    class Meet(FreeTool):
        name, description, arguments, concurrent = "meet", "", Arguments, True
        barrier = asyncio.Barrier(3)

        async def run(self, args, context):
            await self.barrier.wait()
            return "met"

    server.will([deferred("meet")] * 3)
    await asyncio.wait_for(project.agent(tools=(Meet(),)).turn("go"), 20)
    assert server.exchanges[1].results == ["met"] * 3


async def test_without_approval_only_reading_in_the_project_runs(project, server):
    project.write("a.txt", "inside")
    project.write("../outside.txt", "secret")
    server.will(
        [
            Call("read", {"path": "a.txt"}),
            Call("read", {"path": "../outside.txt"}),
            Call("write", {"path": "b.txt", "content": "x"}),
            shell("touch c.txt"),
            deferred("fetch", url=server.url),
        ]
    )
    assert (await project.agent(yes=False).turn("go")).status == "done"
    allowed, *refused = server.exchanges[1].results
    assert "inside" in allowed
    assert all(result.startswith("Refused") and "--yes" in result for result in refused)
    assert [path.name for path in project.root.iterdir()] == ["a.txt"]


@pytest.mark.parametrize("joined", ["&& touch x", "; touch x", "| touch x", "\ntouch x", "$(touch x)"])
async def test_an_allowed_command_does_not_carry_another_with_it(project, server, joined):
    project.set(permissions_allow=["shell(git status*)"])
    server.will([shell("git status"), shell(f"git status {joined}")])
    await project.agent(yes=False).turn("go")
    assert [result.startswith("Refused") for result in server.exchanges[1].results] == [False, True]
    assert not (project.root / "x").exists()


async def test_a_command_that_the_sandbox_blocks_can_be_retried_outside_with_approval(project, server, tmp_path):
    if not sandbox.available():
        pytest.skip("needs bubblewrap")
    asked = []

    async def approve(question):
        asked.append(question.arguments)
        return Answer(True)

    reach = f"echo > /dev/tcp/{server.url.removeprefix('http://').replace(':', '/')} && echo reached"
    server.will(shell("touch inside"), shell(reach), shell(reach, unsandboxed=True))
    await project.agent({"mode": "accept-edits"}, yes=False, approve=approve).turn("go")
    _, blocked, outside = server.exchanges[-1].results
    assert ("unsandboxed=true" in blocked, outside) == (True, "reached")
    assert asked == [{"command": reach, "unsandboxed": True}]
    assert [path.name for path in project.root.iterdir()] == ["inside"]
    assert breaks(server) == []


async def test_only_a_person_can_accept_a_plan(project, server):
    server.will(deferred("propose_plan", plan="Do it."), Call("write", {"path": "a", "content": ""}))
    await project.agent({"mode": "plan"}).turn("go")
    assert "In plan mode" in added(server)
    assert not (project.root / "a").exists()


async def test_the_reference_of_a_run_of_similar_lines_opens_just_those(call):
    shown = await call("shell", command="seq -f 'test %g passed' 1000; echo FAILED; seq -f 'case %g ok' 9000")
    count, reference = re.search(r"\[([\d,]+) similar lines left out here: recall\((.+?)\)", shown).groups()
    lines = (await call("recall", ref=reference)).splitlines()
    assert len(lines) == int(count.replace(",", "")) and lines[-1] == "test 998 passed"
