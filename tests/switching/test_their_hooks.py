"""The events beyond the five around prompts and calls, and asynchronous hooks."""

import asyncio
import json
import shlex

import pytest
from switching.setups import further, hook, notices, read, results, settings, shell, write

from harness import added, breaks, wait_for
from keepwarm.bench.server import Fail
from keepwarm.errors import KeepwarmError
from keepwarm.extensions import hook_runner, hooks

LOG = "cat >> heard"


def heard(project, *fields):
    path = project.root / "heard"
    inputs = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    return [tuple(given.get(field) for field in ("hook_event_name", *fields)) for given in inputs]


def answering(**specific):
    return f"echo {shlex.quote(json.dumps({'hookSpecificOutput': specific}))}"


async def until(condition):
    await asyncio.to_thread(wait_for, condition)


async def test_the_users_own_hooks_run_and_only_a_trusted_project_can_turn_them_off(project):
    exec_form = hook("touch", args=["${CLAUDE_PROJECT_DIR}/a b"])
    settings(project, project.home / ".claude/settings.json", hooks={"Stop": exec_form})
    settings(project, disableAllHooks=True)
    await project.agent(trust=True).turn("Hi")
    assert not (project.root / "a b").exists()
    await project.agent().turn("Hi")
    assert (project.root / "a b").exists()


async def test_a_failed_call_has_its_own_event(project, server):
    project.set(hooks={"PostToolUseFailure": hook(f"{LOG}; echo Try again. >&2; exit 2"), "PostToolUse": hook(LOG)})
    await results(project, shell("exit 3"), read("missing"), write("a"))
    assert heard(project, "tool_name") == [
        ("PostToolUseFailure", "Bash"),
        ("PostToolUseFailure", "Read"),
        ("PostToolUse", "Write"),
    ]
    assert "Try again." in added(server)


@pytest.mark.parametrize(("behavior", "said"), [("deny", "Not today."), ("allow", "needs approval")])
async def test_a_permission_request_can_be_refused_but_not_granted(project, behavior, said):
    answer = answering(decision={"behavior": behavior, "message": "Not today."})
    project.set(hooks={"PermissionRequest": hook(f"{LOG}; {answer}")})
    _, result = await results(project, shell("true"), write("a"), yes=False)
    assert said in result and heard(project, "tool_name") == [("PermissionRequest", "Write")]
    assert ("approves this call" in " ".join(notices(project))) == (behavior == "allow")


async def test_notifications_tell_of_a_question_and_of_waiting(project, monkeypatch):
    monkeypatch.setattr(hooks, "IDLE_AFTER", 0.01)
    project.set(hooks={"Notification": hook(LOG)})
    await results(project, write("a"), yes=False, front_end="terminal")
    await until(lambda: len(heard(project)) == 2)
    assert sorted(kind for _, kind in heard(project, "notification_type")) == ["idle_prompt", "permission_prompt"]


async def test_a_subagent_has_its_own_start_and_stop(project, server):
    project.write(".claude/agents/scout.md", "---\ndescription: Scouts.\n---\nLook.")
    once = "grep -q 'active\":true' || { echo Look again. >&2; exit 2; }"
    project.set(
        hooks={
            "SubagentStart": hook(answering(additionalContext="Be brief."), "scout") + hook(LOG, "other"),
            "SubagentStop": hook(LOG) + hook(once),
            "Stop": hook(LOG),
        }
    )
    await results(project, further("subagent", agent="scout", task="Look"))
    first, second = (exchange.text for exchange in server.exchanges if exchange.source == "subagent")
    assert "Be brief." in first and "Look again." in second and "Be brief." not in server.exchanges[-1].text
    assert heard(project, "agent_type") == [("SubagentStop", "scout")] * 2 + [("Stop", None)]


async def test_hooks_around_a_compaction(project, server):
    project.set(
        hooks={
            "PreCompact": hook(f"{LOG}; test -e may || exit 2", "manual"),
            "PostCompact": hook(LOG),
            "SessionStart": hook("echo Mind the branch.", "compact"),
        }
    )
    agent = project.agent()
    for number in range(6):
        await agent.turn(f"Filler {number} " * 300)
    with pytest.raises(KeepwarmError, match="called the compaction off"):
        await agent.compact()
    project.write("may", "")
    assert await agent.compact("tests")
    await agent.turn("Go on")
    assert heard(project, "custom_instructions") == [("PreCompact", ""), ("PreCompact", "tests"), ("PostCompact", None)]
    assert server.exchanges[-1].text.count("Mind the branch.") == 1 and breaks(server) == ["compact"]


async def test_a_failed_turn_and_the_end_of_the_session(project, server):
    project.set(hooks={"StopFailure": hook(LOG), "Stop": hook(LOG), "SessionEnd": hook(LOG)})
    server.will(Fail(403))
    await project.agent().turn("Hi")
    await project.close()
    assert sorted(heard(project)) == [("SessionEnd",), ("StopFailure",)]


async def test_an_asynchronous_hooks_context_arrives_with_a_later_request(project, server):
    late = f"until [ -e go ]; do sleep 0.02; done; {answering(additionalContext='Tests pass.')}"
    project.set(hooks={"PostToolUse": hook(late, **{"async": True})})
    server.will(write("a"), "Done.")
    agent = project.agent()
    await agent.turn("Go")
    assert "Tests pass." not in server.exchanges[-1].text
    project.write("go", "")
    for _ in range(200):
        await asyncio.sleep(0.05)
        await agent.turn("Anything?")
        if "Tests pass." in added(server):
            break
    assert server.exchanges[-1].text.count("Tests pass.") == 1 and breaks(server) == []


async def test_context_that_comes_as_the_session_closes_is_there_on_resume(project, server, dialect, monkeypatch):
    monkeypatch.setattr(hook_runner, "GRACE", 30)
    project.set(hooks={"Stop": hook(answering(additionalContext="Tests pass."), **{"async": True})})
    await project.agent().turn("Go")
    await (await project.resumed()).turn("Again")
    assert "Tests pass." in added(server) and breaks(server) == []


def test_an_asynchronous_hook_is_not_stopped_in_silence_and_the_result_stays_last(project):
    project.set(hooks={"Stop": hook("sleep 60", **{"async": True})})
    ran = project.run("-p", "Go", "--json")
    assert "`sleep 60` was still running when the session ended" in ran.stderr
    assert json.loads(ran.stdout.splitlines()[-1])["type"] == "result"
