"""A call ends in a typed outcome, and the user is not shown what was written for the model."""

import asyncio
import json
import os

import pytest

from keepwarm.agent.events import ToolEnded, ToolProgress
from keepwarm.agent.views import Message
from keepwarm.bench.server import Call, Fail, Say
from keepwarm.tools.question import Answer

TOUCH = Call("shell", {"command": "touch made"})
BLOCKING_HOOK = {"PreToolUse": [{"command": "echo Not today >&2; exit 2"}]}


async def says_no(question):
    return Answer(False, feedback="Use make.")


@pytest.mark.parametrize(
    ("flags", "options", "by"),
    [
        ({"permissions.deny": ["shell(touch *)"]}, {}, "rule"),
        ({"mode": "plan"}, {}, "mode"),
        ({"hooks": BLOCKING_HOOK}, {}, "hook"),
        ({}, {"yes": False, "approve": says_no}, "user"),
        ({}, {"yes": False}, "unattended"),
    ],
)
async def test_a_refusal_says_whose_it_is(project, server, flags, options, by):
    server.will(TOUCH)
    ended = await project.agent(flags, **options).turn("go")
    (call,) = project.said(ToolEnded)
    assert (call.outcome, call.refused_by) == ("refused", by)
    assert [(one.tool, one.reason) for one in ended.refused] == [("shell", call.for_user)]
    assert not any(words in call.for_user for words in ("the user", "The user", "Use read and search"))


def test_a_headless_run_reports_a_hooks_refusal(project, server):
    project.set(hooks=BLOCKING_HOOK)
    server.will(TOUCH)
    ran = project.run("--yes", "--json", "-p", "go")
    (refused,) = json.loads(ran.stdout.splitlines()[-1])["refused"]
    assert "Not today" in ran.stderr and refused["tool"] == "shell" and "Not today" in refused["reason"]


async def test_a_failure_shows_its_cause_without_the_models_remedy(project, server):
    project.write("a.txt", "x\nx\n")
    server.will([Call("edit", {"path": "a.txt", "old": "x", "new": "y"}), Call("shell", {"command": "echo hi"})])
    await project.agent().turn("go")
    failed, ran = project.said(ToolEnded)
    assert (failed.outcome, ran.outcome, ran.for_user) == ("failed", "ran", "hi")
    assert failed.for_user == "Edit not applied: the old text appears 2 times in a.txt (lines 1, 2)."
    assert "Include more" in failed.text


async def test_an_interrupt_ends_each_open_call(project, server):
    server.will([Call("shell", {"command": "echo begun; sleep 60"}), TOUCH])
    agent = project.agent()
    turn = asyncio.create_task(agent.turn("go"))
    agent.listen(lambda event: isinstance(event, ToolProgress) and turn.cancel())
    await asyncio.wait([turn])
    assert [(call.outcome, call.for_user) for call in project.said(ToolEnded)] == [
        ("interrupted", "begun\nInterrupted before it finished."),
        ("interrupted", "Not run."),
    ]


async def test_nothing_meant_for_a_failed_turn_reaches_the_next(project, server):
    server.will(Say("Half a", stop="length"))
    agent = project.agent(max_steps=1)
    assert (await agent.turn("one")).stop_reason == "max_steps"
    server.will(Fail(401, "No"))
    agent.steer(Message("typed meanwhile"))
    assert (await agent.turn("two")).stop_reason == "error"
    assert (await agent.turn("three")).stop_reason == "finished"
    assert "cut off" not in server.exchanges[-1].text and "typed meanwhile" not in server.exchanges[-1].text


@pytest.mark.parametrize(
    "change", [Call("write", {"path": "new.txt", "content": "x"}), Call("shell", {"command": "touch new.txt"})]
)
async def test_the_log_is_on_the_disk_before_a_file_changes_and_when_a_turn_ends(project, server, monkeypatch, change):
    synced, real = [], os.fsync

    def fsync(descriptor):
        real(descriptor)
        if project.logs and os.path.samestat(os.fstat(descriptor), project.logs[0].stat()):
            synced.append((project.logs[0].read_text(), (project.root / "new.txt").exists()))

    monkeypatch.setattr(os, "fsync", fsync)
    server.will(change, "Done.", Fail(401, "No"))
    agent = project.agent()
    await agent.turn("go")
    (before, existed), (after, _) = synced
    assert "new.txt" in before and not existed
    assert after == project.logs[0].read_text()
    await agent.turn("and fail")
    assert synced[-1][0] == project.logs[0].read_text() != after
