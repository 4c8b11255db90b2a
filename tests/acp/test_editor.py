import asyncio
import base64
import subprocess
import sys
from contextlib import asynccontextmanager

import acp
import pytest
from acp import schema

from harness import COMMAND, PNG, added, breaks, wait_for
from keepwarm.bench.server import Call, Fail, Say
from keepwarm.store.session import StoredSession
from mcp_server import entry, is_running


class Editor:
    """The SDK's client, against the real process."""

    def __init__(self, *choices):
        self.choices, self.updates, self.asked = list(choices), [], []

    @asynccontextmanager
    async def running(self, project):
        # By default the SDK kills an agent that takes a few seconds to end, as it may on a busy machine.
        how = {"env": project.env, "cwd": project.home, "transport_kwargs": {"shutdown_timeout": 120}}
        async with acp.spawn_agent_process(self, *COMMAND, "acp", **how) as started:
            self.agent, process = started
            self.hello = await self.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
            yield self.agent
        assert (await process.stderr.read(), process.returncode) == (b"", 0)

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        if (kind := self.choices.pop(0)) == "cancel":
            await self.agent.cancel(session_id=session_id)
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        chosen = next(option.option_id for option in options if option.kind == kind)
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    async def say(self, session, *blocks):
        prompt = [schema.TextContentBlock(text=block) if isinstance(block, str) else block for block in blocks]
        return (await self.agent.prompt(session_id=session, prompt=prompt)).stop_reason

    def got(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(getattr(update.content, "text", "") for update in self.got(kind))


def edit(old, new):
    return Call("edit", {"path": "a.py", "old": old, "new": new})


async def test_an_editor_sees_streams_and_diffs_grants_permission_and_loads_the_session_again(project, server):
    path = project.write("a.py", "x = 1\n")
    steps = Call("call_tool", {"name": "todo", "arguments": {"items": ["Edit", "Test"], "done": 1}})
    server.will(Call("read", {"path": "a.py"}), Say(calls=[edit("1", "2")], reasoning="Easy."), edit("2", "3"), steps)
    server.will("It is three now.", Call("shell", {"command": "touch never"}))
    editor = Editor("allow_always", "reject_once")
    async with editor.running(project) as agent:
        session = (await agent.new_session(cwd=str(project.root), mcp_servers=[])).session_id
        assert await editor.say(session, "Raise x") == await editor.say(session, "Touch a file") == "end_turn"

    assert path.read_text() == "x = 3\n" and not (project.root / "never").exists()
    assert [call.title for call in editor.asked] == ["edit a.py", "shell touch never"]
    offered = editor.asked[0].content[1]
    assert (offered.path, offered.old_text, offered.new_text) == (str(path), "x = 1\n", "x = 2\n")
    ended = [update for update in editor.got("tool_call_update") if update.status]
    assert [update.status for update in ended] == ["completed"] * 4 + ["failed"]
    assert (ended[2].content[0].old_text, ended[2].content[0].new_text) == ("x = 2\n", "x = 3\n")
    assert (editor.text(), editor.text("agent_thought_chunk")) == ("It is three now.", "Easy.")
    assert len(editor.got("agent_message_chunk")) > 1
    assert [item.status for item in editor.got("plan")[0].entries] == ["completed", "pending"]
    assert editor.got("usage_update")[-1].cost.amount > 0
    assert {exchange.front_end for exchange in StoredSession.read(project.logs[0]).exchanges} == {"editor"}

    later = Editor()
    async with later.running(project) as agent:
        assert later.hello.agent_capabilities.load_session
        await agent.load_session(cwd=str(project.root), session_id=session, mcp_servers=[])
        assert (later.text("user_message_chunk"), later.text()) == ("Raise xTouch a file", "It is three now.")
        assert [call.title for call in later.got("tool_call")] == [call.title for call in editor.got("tool_call")]
        await later.say(session, "Thanks")
        await agent.load_session(cwd=str(project.root), session_id=session, mcp_servers=[])
        await later.say(session, "Again")
    assert breaks(server) == []


async def test_cancelling_a_command_or_a_question_leaves_the_session_usable(project, server):
    pid, sleep = project.root / "pid", Call("shell", {"command": "echo $$ > pid; sleep 60"})
    server.will(sleep, sleep, "Back.", sleep)
    editor = Editor("allow_once", "cancel", "allow_once")
    async with editor.running(project) as agent:
        session = (await agent.new_session(cwd=str(project.root), mcp_servers=[])).session_id

        async def sleeping():
            pid.unlink(missing_ok=True)
            turn = asyncio.create_task(editor.say(session, "Sleep"))
            await asyncio.to_thread(wait_for, lambda: pid.exists() and pid.read_text())
            return turn

        turn = await sleeping()
        await agent.cancel(session_id=session)
        assert await turn == "cancelled" and not is_running(int(pid.read_text()))
        assert await editor.say(session, "Sleep again") == "cancelled"
        assert await editor.say(session, "Hello") == "end_turn"
        turn = await sleeping()  # and then the editor quits
    await asyncio.gather(turn, return_exceptions=True)
    assert editor.text() == "Back." and not is_running(int(pid.read_text()))
    assert breaks(server) == []


async def test_modes_attachments_and_the_editors_own_servers_only_append(project, server):
    project.speak("messages")
    given = schema.McpServerStdio(name="ed", env=[], **entry())
    file = schema.TextResourceContents(uri="file:///src/my%20app.py", text="unsaved = True")
    image = schema.ImageContentBlock(data=base64.b64encode(PNG).decode(), mime_type="image/png")
    plan = Call("call_tool", {"name": "propose_plan", "arguments": {"plan": "1. Echo"}})
    server.will(
        "Hello.", Call("write", {"path": "a", "content": "x"}), plan, Call("call_tool", {"name": "mcp__ed__echo"})
    )
    editor = Editor("allow_always", "allow_once")
    async with editor.running(project) as agent:
        opened = await agent.new_session(cwd=str(project.root), mcp_servers=[given])
        session = opened.session_id
        await editor.say(session, "Hello")
        await agent.set_session_mode(session_id=session, mode_id="plan")
        await editor.say(session, "Look at", schema.EmbeddedResourceContentBlock(resource=file), image)
        await editor.say(session, "/mcp")

    assert [mode.id for mode in opened.modes.available_modes] == ["ask", "accept-edits", "plan", "readonly"]
    assert "Look at /src/my app.py\n\n[/src/my app.py, as the editor has it]\nunsaved = True" in added(server, 1)
    assert base64.b64encode(PNG) in server.exchanges[1].raw
    refused, accepted, echoed = server.exchanges[-1].results
    assert "In plan mode" in refused and "accepted" in accepted and echoed == "echo got {}"
    assert [update.current_mode_id for update in editor.got("current_mode_update")] == ["plan", "accept-edits"]
    assert "mcp" in [command.name for command in editor.got("available_commands_update")[0].available_commands]
    assert editor.text().endswith("ed: ready, 1 tool") and breaks(server) == []


async def test_each_failure_reaches_the_editor_with_its_cause(project, server):
    server.will(Fail(403, "Not today"), "Fine.")
    editor, root = Editor(), str(project.root)
    async with editor.running(project) as agent:
        session = (await agent.new_session(cwd=root, mcp_servers=[])).session_id
        for request, cause in (
            (agent.new_session(cwd="relative", mcp_servers=[]), "absolute path"),
            (agent.load_session(cwd=root, session_id="missing", mcp_servers=[]), "no session"),
            (agent.set_session_mode(session_id=session, mode_id="turbo"), "no mode"),
            (editor.say("missing", "Hello"), "not open"),
            (editor.say(session, schema.ImageContentBlock(data="PGI+", mime_type="image/png")), "not a PNG"),
            (editor.say(session, "Hello"), "Not today"),
        ):
            with pytest.raises(acp.RequestError, match=cause):
                await request
        assert await editor.say(session, "Hello") == "end_turn"
        await agent.close_session(session_id=session)
        assert project.run("--resume", session, "-p", "Go on").returncode == 0


def test_without_the_extra_or_an_editor_the_command_says_what_to_do(project):
    code = "import sys; sys.modules['acp'] = None; from keepwarm.cli.main import run; run()"
    for command, remedy in ([sys.executable, "-c", code], 'pip install ".[acp]"'), (COMMAND, "for an editor to start"):
        done = subprocess.run([*command, "acp"], env=project.env, stdin=subprocess.DEVNULL, capture_output=True)
        assert done.returncode == 2 and remedy in done.stderr.decode()


async def test_the_editor_is_told_why_a_turn_stopped(project, server):
    project.set(max_output=500)
    server.will(Say("Sure, I", stop="content_filter"), Say(reasoning="Hm.", stop="length"), "Fine.")
    editor = Editor()
    async with editor.running(project) as agent:
        session = (await agent.new_session(cwd=str(project.root), mcp_servers=[])).session_id
        reasons = [await editor.say(session, words) for words in ("one", "two", "three")]
    assert reasons == ["refusal", "max_tokens", "end_turn"]
    assert "Raise max_output" in editor.text()


async def test_an_editor_offers_the_options_of_the_models_question(project, server):
    server.will(Call("ask", {"question": "Which?", "options": ["red", "blue"]}))
    editor = Editor("allow_once")
    async with editor.running(project) as agent:
        session = (await agent.new_session(cwd=str(project.root), mcp_servers=[])).session_id
        assert await editor.say(session, "Paint it") == "end_turn"
    assert [call.title for call in editor.asked] == ["ask Which?"]
    assert server.exchanges[1].results == ["Which?\nThe user answers: red"]


def test_an_editor_that_closes_the_input_and_then_signals_sees_a_clean_exit(project):
    late_signal = "import atexit, os; atexit.register(os.kill, os.getpid(), 15)"
    code = f"{late_signal}; from keepwarm.cli.main import run; run()"
    done = subprocess.run([sys.executable, "-c", code, "acp"], env=project.env, input=b"", capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
