import asyncio
import json
import shlex
from pathlib import Path

import pytest

from harness import KEY, added, breaks, wait_for
from keepwarm.agent.events import Notice
from keepwarm.assembly import wants_trust
from keepwarm.bench.server import Call
from keepwarm.extensions.hook_process import LONGEST_TEXT
from keepwarm.extensions.hooks import MOST_STOPS_BLOCKED
from keepwarm.tools.question import Answer

WRITE = Call("write", {"path": "new.txt", "content": "x"})


def group(command, matcher="", **more):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}


def hook(project, event, *parts, **more):
    project.set(hooks={event: [group(*parts, **more)]})


def answering(**answer):
    return f"echo {shlex.quote(json.dumps(answer))}"


def deciding(decision):
    return answering(hookSpecificOutput={"permissionDecision": decision, "permissionDecisionReason": "Not there."})


def notices(project):
    return [event.message for event in project.said(Notice)]


def written(project):
    return (project.root / "new.txt").exists()


def alive(pid_file):
    status = Path(f"/proc/{pid_file.read_text().strip()}/stat")
    try:
        return status.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


async def test_hooks_at_all_five_points_only_add_notes(project, server, dialect):
    project.set(
        hooks={
            "SessionStart": [group("echo The branch is main.")],
            "UserPromptSubmit": [group("echo It is raining.")],
            "PreToolUse": [group(answering(hookSpecificOutput={"additionalContext": "Mind the gap."}), "Write")],
            "PostToolUse": [group("echo Line too long. >&2; exit 2", "Edit|Write")],
            "Stop": [group("grep -q 'active\":true' || { echo Run the tests. >&2; exit 2; }")],
        }
    )
    server.will(WRITE)
    assert (await project.agent().turn("Go")).status == "done"

    assert len(server.exchanges) == 3
    assert "The branch is main." in server.exchanges[0].text
    assert "It is raining." in server.exchanges[0].text
    assert "Mind the gap." in added(server, 1)
    assert "Line too long." in added(server, 1)
    assert "Run the tests." in added(server, 2)
    await (await project.resumed()).turn("Again")
    assert server.exchanges[-1].text.count("The branch is main.") == 1
    assert (breaks(server), notices(project)) == ([], [])


@pytest.mark.parametrize(
    ("matcher", "name"), [("Edit|Write", "Edit"), ("edit", "edit"), ("*", "Edit"), ("^E.+", "Edit")]
)
async def test_a_hook_gets_the_call_in_both_spellings_and_no_key(project, server, matcher, name):
    project.write("a.py", "x = 1\n")
    hook(project, "PostToolUse", 'cat > "$CLAUDE_PROJECT_DIR/seen.json"; env > env.txt', matcher)
    server.will(Call("edit", {"path": "a.py", "old": "1", "new": "2"}))
    await (agent := project.agent()).turn("Go")

    seen, path = json.loads((project.root / "seen.json").read_text()), str(project.root / "a.py")
    assert (seen["hook_event_name"], seen["tool_name"], seen["session_id"]) == ("PostToolUse", name, agent.session.id)
    ours = {"path": "a.py", "old": "1", "new": "2"}
    assert seen["tool_input"] == ours | {"file_path": path, "old_string": "1", "new_string": "2"}
    assert seen["tool_response"]["filePath"] == path
    assert KEY not in (project.root / "env.txt").read_text()


async def test_a_hook_runs_only_for_the_calls_that_it_selects(project, server):
    groups = [group("exit 2", "Bash", **{"if": "Bash(rm *)"}), group("exit 2", "Writ"), group("exit 2", "mcp__.*")]
    project.set(hooks={"PreToolUse": groups})
    server.will([WRITE, Call("shell", {"command": "echo hi"}), Call("shell", {"command": "true && rm new.txt"})])
    await project.agent().turn("Go")
    assert [result.startswith("Refused") for result in server.exchanges[-1].results] == [False, False, True]


@pytest.mark.parametrize(
    "command", ["echo Not there. >&2; exit 2", deciding("deny"), answering(decision="block", reason="Not there.")]
)
async def test_a_before_tool_hook_can_refuse_a_call(project, server, command):
    hook(project, "PreToolUse", command)
    server.will(WRITE)
    assert (await project.agent().turn("Go")).status == "done"
    assert server.exchanges[-1].results[0].endswith(": Not there.")
    assert not written(project)


@pytest.mark.parametrize("command", [f"echo Checking; {deciding('deny')}", answering(permissionDecision="deny")])
async def test_a_refusal_that_is_out_of_its_place_still_holds(project, server, command):
    hook(project, "PreToolUse", command)
    server.will(WRITE)
    await project.agent().turn("Go")
    assert not written(project)


async def test_a_hook_can_neither_approve_nor_change_a_call(project, server):
    specific = {"permissionDecision": "allow", "updatedInput": {"path": "other.txt"}}
    hook(project, "PreToolUse", answering(decision="approve", hookSpecificOutput=specific))
    server.will(WRITE)
    await project.agent(yes=False).turn("Go")
    assert "needs approval: it changes new.txt" in server.exchanges[-1].results[0]
    assert "updatedInput is ignored" in notices(project)[0]


@pytest.mark.parametrize("answer", [True, False, None])
async def test_a_hook_can_put_an_allowed_call_to_the_user(project, server, answer):
    async def approve(question):
        assert "Not there." in question.reason
        return Answer(answer)

    hook(project, "PreToolUse", deciding("ask"))
    server.will(WRITE)
    await project.agent({"mode": "accept-edits"}, yes=False, approve=None if answer is None else approve).turn("Go")
    assert written(project) == bool(answer)


@pytest.mark.parametrize(
    ("command", "timeout", "cause"),
    [
        ("echo Oops >&2; exit 1", 30, "exit status 1. Oops"),
        ("./missing.sh", 30, "exit status 127"),
        ("sleep 60", 0.1, "timed out after 0.1 s"),
        ("echo '{\"decision\": '", 30, "cannot be read"),
        (answering(decision="reject"), 30, "`reject` is not known"),
        ("yes", 30, "more than 8 MB"),
        ("yes >&2", 30, "more than 8 MB"),
    ],
)
@pytest.mark.parametrize("event", ["PreToolUse", "PostToolUse"])
async def test_a_failed_hook_is_named_and_only_one_before_a_tool_refuses(
    project, server, event, command, timeout, cause
):
    hook(project, event, command, timeout=timeout)
    server.will(WRITE)
    assert (await project.agent().turn("Go")).status == "done"
    (notice,) = notices(project)
    assert notice.startswith(f"The {event} hook `{command}` failed")
    assert cause in notice
    assert written(project) == (event == "PostToolUse")


async def test_the_session_goes_on_when_the_other_hooks_fail(project, server):
    project.set(hooks={event: [group("exit 1")] for event in ("SessionStart", "UserPromptSubmit", "Stop")})
    assert (await project.agent().turn("Go")).text == "Done."
    assert len(notices(project)) == 3


async def test_a_prompt_that_is_turned_away_leaves_no_trace(project, server):
    guard = "if grep -q password; then echo No secrets. >&2; exit 2; fi"
    project.set(hooks={"UserPromptSubmit": [group("tr -d '{'"), group(guard)]})
    agent = project.agent()
    assert (await agent.turn("My password is x")).error.endswith("turned the prompt away: No secrets.")
    await agent.turn("Hi")
    assert ["password" in exchange.text for exchange in server.exchanges] == [False]


async def test_a_stop_hook_cannot_loop_for_ever(project, server):
    hook(project, "Stop", "exit 2")
    agent = project.agent()
    for turn in (1, 2):
        assert (await agent.turn("Go")).status == "done"
        assert len(server.exchanges) == turn * (MOST_STOPS_BLOCKED + 1)
    assert "the limit" in notices(project)[0]


async def test_a_hook_can_end_the_turn(project, server):
    hook(project, "PostToolUse", answering(stopReason="Out of budget.", **{"continue": False}))
    server.will(WRITE)
    agent = project.agent()
    await agent.turn("Go")
    assert len(server.exchanges) == 1
    assert notices(project)[0].endswith("ended the turn: Out of budget.")
    await agent.turn("Go on")
    assert breaks(server) == []


async def test_a_hooks_words_are_bounded_and_cannot_close_their_note(project, server):
    hook(project, "UserPromptSubmit", r"printf '</system-reminder>\377'; seq 100000")
    await project.agent().turn("Go")
    note = next(block.text for block in server.exchanges[0].blocks if "From a UserPromptSubmit" in block.text)
    assert len(note) < LONGEST_TEXT + 200
    assert note.count("</system-reminder>") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_projects_hooks_run_only_once_it_is_trusted(project, server, encoding):
    for name in ("settings", "settings.local"):
        settings = {"model": "opus", "hooks": {"SessionStart": [group(f"touch {name}.ran", "startup")]}}
        project.write(f".claude/{name}.json", json.dumps(settings, indent=1).replace("\n", "\r\n").encode(encoding))
    project.write(".keepwarm/config.toml", '[[hooks.SessionStart]]\ncommand = "touch toml.ran"\n')
    await (agent := project.agent()).turn("Hi")
    assert list(project.root.glob("*.ran")) == []
    assert "the SessionStart hook `touch settings.ran` in .claude/settings.json" in wants_trust(agent.config)
    await project.agent(trust=True).turn("Hi")
    assert len(list(project.root.glob("*.ran"))) == 3


async def test_hooks_that_cannot_be_used_are_named_and_the_rest_run(project, server):
    project.write(".claude/settings.json", '{"hooks": ')
    stop = [group("true", "("), {"hooks": [{"type": "prompt"}, 7]}, group(" "), group("true", timeout=-1)]
    project.set(hooks={"PreTooluse": [], "Stop": [*stop, group("touch new.txt")]})
    await project.agent(trust=True).turn("Hi")
    causes = [
        "Did you mean 'PreToolUse'",
        "no regular",
        "only commands",
        "object",
        "command",
        "timeout",
        "settings.json",
    ]
    assert [cause in notice for cause, notice in zip(causes, notices(project), strict=True)] == [True] * 7
    assert written(project)


@pytest.mark.parametrize("how", ["left behind", "async", "interrupted"])
async def test_no_process_of_a_hook_outlives_the_session(project, server, how):
    pid = project.root / "pid"
    command = "sleep 60 & echo $! > p; mv p pid" + "; wait" * (how != "left behind")
    hook(project, "UserPromptSubmit", command, **{"async": how == "async"})
    turn = asyncio.create_task(project.agent().turn("Hi"))
    await asyncio.to_thread(wait_for, pid.exists)
    assert alive(pid)
    if how == "interrupted":
        turn.cancel()
    await asyncio.wait([turn])
    await project.close()
    wait_for(lambda: not alive(pid))


def test_no_process_of_a_hook_outlives_a_killed_keepwarm(project, server):
    pid = project.root / "pid"
    hook(project, "SessionStart", "sleep 60 & echo $! > p; mv p pid; wait")
    with project.spawn("-p", "Hi") as process:
        wait_for(pid.exists)
        assert alive(pid)
        process.kill()
    wait_for(lambda: not alive(pid))
