import asyncio
import json
import sys
import threading
import time

import pytest

from harness import added, breaks, numbered, wait_for
from keepwarm.agent.events import FileChanged, Notice, Requested, ToolProgress
from keepwarm.bench.server import Call, Fail, Say
from keepwarm.store.session import StoredSession
from keepwarm.tools.base import Arguments, FreeTool
from keepwarm.tools.question import Answer

WRITE = Call("write", {"path": "new.txt", "content": "x"})


def further(tool, **arguments):
    return Call("call_tool", {"name": tool, "arguments": arguments})


def delegate(task="Count the files", **more):
    return further("subagent", task=task, **more)


def define(project, more="", name="scout"):
    project.write(
        f".claude/agents/{name}.md", f"---\nname: {name}\ndescription: Use when: lost\n{more}\n---\nBe brief."
    )


def theirs(server):
    return [exchange for exchange in server.exchanges if exchange.source == "subagent"]


def head(exchange):
    return [block.text for block in exchange.blocks if block.role not in ("user", "assistant")]


async def test_a_fresh_subagent_reads_the_parents_head_and_only_its_report_comes_back(project, server, dialect):
    project.write("AGENTS.md", numbered(200))
    project.write("big.txt", "The bulk.")
    server.will(delegate())
    server.will(Call("read", {"path": "big.txt"}), "There is one.", source="subagent")
    agent = project.agent()
    ended = await agent.turn("A private remark")

    parent, first, second, last = server.exchanges
    assert head(first) == head(parent)
    assert first.usage.read > 0.8 * parent.usage.prompt
    assert "A private remark" not in first.text
    assert second.extends(first)
    assert (last.results, "The bulk" in last.text) == (["There is one."], False)
    assert breaks(server) == []

    assert [event.agent for event in project.said(Requested)] == ["", "subagent-1", "subagent-1", ""]
    assert ended.usage.prompt == sum(exchange.usage.prompt for exchange in server.exchanges)
    assert [event.text for event in project.said(ToolProgress)] == ["subagent-1: read big.txt\n"]
    (log,) = agent.session.folder.glob("subagents/*.jsonl")
    assert len(StoredSession.read(log).exchanges) == 2

    server.will(delegate())
    await (agent := await project.resumed()).turn("Again")
    assert {exchange.agent for exchange in agent.session.exchanges} == {"", "subagent-1", "subagent-2"}
    assert (breaks(server), project.said(Notice)) == ([], [])


async def test_forks_extend_their_parent_and_keep_its_affinity(project, server, dialect):
    project.set(headers={"x-session-id": "$session"})
    project.write("a.txt", numbered(300))
    read = Call("read", {"path": "a.txt"})
    server.will(read, [delegate("One", fork=True), read, delegate("Two", fork=True)])
    await (agent := project.agent()).turn("Go")

    parent, forks = server.exchanges[1], theirs(server)
    assert [fork.extends(parent) for fork in forks] == [True, True]
    assert min(fork.usage.read for fork in forks) > 0.9 * parent.usage.prompt
    assert {exchange.headers["x-session-id"] for exchange in server.exchanges} == {agent.session.id}
    assert len({exchange.body.get("prompt_cache_key") for exchange in server.exchanges}) == 1
    assert not any("x-cache-break" in exchange.headers for exchange in server.exchanges)
    assert breaks(server) == []


async def test_the_first_warms_the_cache_and_then_all_run_together(project, server):
    alone, together = [], threading.Barrier(3)

    def stream(events):
        yield from events[:-1]
        together.wait(20)
        yield events[-1]

    def first(exchange):
        time.sleep(0.2)  # time for the others to arrive, if they were not waiting
        alone.append(len(theirs(server)))
        return Say("Report", restream=stream)

    server.will([delegate(f"Task {number}") for number in range(3)])
    server.will(first, *[Say("Report", restream=stream)] * 2, source="subagent")
    await project.agent().turn("Go")
    assert alone == [1]
    assert server.exchanges[-1].results == ["Report"] * 3


async def test_when_the_first_fails_the_others_still_run(project, server):
    server.will([delegate("One"), delegate("Two")])
    server.will(Fail(403, "No entry"), "Report", source="subagent")
    assert (await project.agent().turn("Go")).status == "done"
    failed, done = server.exchanges[-1].results
    assert (failed.startswith("subagent-1 failed"), "No entry" in failed, done) == (True, True, "Report")


async def test_a_subagent_defined_mid_session_is_announced_and_briefed(project, server):
    agent = project.agent()
    await agent.turn("Hi")
    define(project, "model: sonnet\ncolor: blue")
    define(project, "model: deepseek-flash", "cheap")
    define(project, "maxTurns: many", "bad")
    server.will(delegate(agent="scout"), delegate(agent="cheap"), delegate(agent="scot"))
    await agent.turn("Go")

    assert "Subagent scout: Use when: lost" in added(server, 1)
    assert theirs(server)[0].blocks[-1].text.endswith("Be brief.\n\nYour task:\nCount the files")
    assert [exchange.body["model"] for exchange in theirs(server)] == ["deepseek-v4-pro", "deepseek-flash"]
    assert "Did you mean 'scout'?" in server.exchanges[-1].results[-1]
    left_out, other_model = project.said(Notice)
    assert "bad.md is left out" in left_out.message
    assert "scout asks for sonnet, which this provider lacks" in other_model.message
    assert breaks(server) == []


@pytest.mark.parametrize(
    ("fields", "given", "flags", "yes"),
    [
        ("tools: Read, Grep, NotebookRead, Bash(ls *)", {}, {}, True),
        ("disallowedTools: Write, Bash(touch *)", {}, {}, True),
        ("permissionMode: plan", {}, {}, True),
        ("", {"read_only": True}, {}, True),
        ("permissionMode: acceptEdits", {}, {"mode": "plan"}, True),
        ("tools: Write, Bash\npermissionMode: bypassPermissions", {}, {}, False),
    ],
)
async def test_a_subagent_can_only_be_narrower_than_its_parent(project, server, fields, given, flags, yes):
    define(project, fields)
    server.will(delegate(agent="scout", **given))
    shells = [Call("shell", {"command": command}) for command in ("ls -a; touch new.txt", "ls -a")]
    server.will([WRITE, *shells], source="subagent")
    await project.agent(flags, yes=yes).turn("Go")
    assert [result.startswith("Refused") for result in theirs(server)[-1].results] == [True, True, False]
    assert not (project.root / "new.txt").exists()


async def test_a_subagent_can_neither_nest_nor_leave_plan_mode(project, server):
    async def approve(question):
        return Answer(True)

    server.will(delegate(fork=True))
    server.will([delegate(), further("propose_plan", plan="All of it")], source="subagent")
    await (agent := project.agent({"mode": "plan"}, approve=approve)).turn("Go")
    assert ["A subagent cannot" in result for result in theirs(server)[-1].results[1:]] == [True, True]
    assert agent.mode == "plan"


async def test_its_edits_are_asked_about_shown_and_undone_by_a_rewind(project, server):
    asked = []

    async def approve(question):
        asked.append(question)
        return Answer(True)

    server.will(delegate())
    server.will(WRITE, source="subagent")
    await (agent := project.agent(yes=False, approve=approve)).turn("Go")
    assert [(question.tool, question.reason[:15]) for question in asked] == [("write", "For subagent-1:")]
    assert [event.id for event in project.said(FileChanged)] == [asked[0].call]
    assert (project.root / "new.txt").exists()
    agent.rewind(agent.history.turns[0], conversation=True, files=True)
    assert not (project.root / "new.txt").exists()


async def test_a_refusal_that_stops_one_subagent_stops_the_others_and_the_parent(project, server):
    async def refuse(question):
        return Answer(False, stop=True)

    server.will([delegate(), delegate()])
    server.will(WRITE, *[Call("search", {"pattern": f"p{n}"}) for n in range(40)], source="subagent")
    await project.agent(yes=False, approve=refuse).turn("Go")
    assert len(server.exchanges) == len(theirs(server)) + 1
    assert len(theirs(server)) < 40


async def test_tool_hooks_run_for_it_and_their_notes_are_its_own(project, server):
    after, stop = {"matcher": "Write", "command": "echo Untidy. >&2; exit 2"}, {"command": "echo x >> stops"}
    project.set(
        hooks={"PreToolUse": [{"matcher": "Bash", "command": "exit 2"}], "PostToolUse": [after], "Stop": [stop]}
    )
    server.will(delegate())
    server.will([Call("shell", {"command": "ls"}), WRITE], source="subagent")
    await project.agent().turn("Go")
    assert theirs(server)[-1].results[0].startswith("Refused by the PreToolUse hook")
    assert ("Untidy." in theirs(server)[-1].text, "Untidy." in server.exchanges[-1].text) == (True, False)
    assert (project.root / "stops").read_text() == "x\n"


@pytest.mark.parametrize("loader", ["turn", "subagent"])
async def test_a_skills_limits_reach_down_to_a_subagent_but_not_up(project, server, loader):
    project.write(".claude/skills/look/SKILL.md", "---\ndescription: Looks\nallowed-tools: Read\n---\nOnly look.")
    server.will(further("skill", name="look"), source=loader)
    server.will(delegate(), WRITE)
    server.will(WRITE, source="subagent")
    await project.agent().turn("Go")
    assert "the skill look allows only" in theirs(server)[-1].results[-1]
    assert (project.root / "new.txt").exists() == (loader == "subagent")


async def test_it_can_use_a_tool_that_joins_while_it_works(project, server):
    class Late(FreeTool):
        name, description, arguments = "late", "Comes late.", Arguments

        async def run(self, args, context):
            return "Here at last."

    def join(exchange):
        agent.add_tool(Late())
        return further("late")

    server.will(delegate())
    server.will(join, source="subagent")
    await (agent := project.agent()).turn("Go")
    assert theirs(server)[-1].results == ["Here at last."]


async def test_it_is_told_of_the_parents_mcp_tools_once_and_can_call_them(project, server):
    code = (
        "from mcp.server import MCPServer\ns = MCPServer('sums')\n@s.tool()\ndef double(n: int): return 2 * n\ns.run()"
    )
    servers = {"sums": {"command": sys.executable, "args": ["-c", code]}}
    project.write(project.data / "mcp.json", json.dumps({"mcpServers": servers}))
    server.will(Call("find_tools", {"query": "double"}), delegate())
    server.will(further("mcp__sums__double", n=21), source="subagent")
    await project.agent().turn("Go")
    assert [exchange.text.count("Tools of MCP server sums") for exchange in theirs(server)] == [1, 1]
    assert theirs(server)[-1].results == ["42"]


async def test_at_the_step_limit_the_parent_gets_what_there_is(project, server):
    define(project, "maxTurns: 2")
    server.will(delegate(agent="scout"))
    steps = [Say(f"Clue {n}.", [Call("search", {"pattern": f"p{n}"})]) for n in (1, 2, 3)]
    server.will(*steps, source="subagent")
    assert (await project.agent().turn("Go")).status == "done"
    assert ["last step" in exchange.text for exchange in theirs(server)] == [False, True]
    assert server.exchanges[-1].results == [
        "scout-1 reached its limit of 2 steps.\nWhat it said:\nClue 1.\nClue 2.\nIts last calls:\nsearch p1\nsearch p2"
    ]


async def test_interrupting_the_parent_ends_its_subagents(project, server):
    server.will([delegate("One"), delegate("Two")])
    server.will(*[Call("shell", {"command": "touch began$$; sleep 60"})] * 2, source="subagent")
    agent, before = project.agent(), asyncio.all_tasks()
    turn = asyncio.create_task(agent.turn("Go"))
    await asyncio.to_thread(wait_for, lambda: len(list(project.root.glob("began*"))) == 2)
    turn.cancel()
    await asyncio.wait([turn])

    assert asyncio.all_tasks() == before
    for log in agent.session.folder.glob("subagents/*.jsonl"):
        (session := StoredSession.open(log)).close()
        assert "Interrupted" in session.history.entries[-1].text
    await agent.turn("Go on")
    assert ["Interrupted" in result for result in server.exchanges[-1].results] == [True, True]
    assert (len(theirs(server)), breaks(server)) == (2, [])


@pytest.mark.parametrize(("parents", "own"), [("1h", ""), ("5m", "cacheTtl: 1h")])
@pytest.mark.parametrize("fork", [False, True])
async def test_its_cache_lifetime_is_its_own(project, server, parents, own, fork):
    project.speak("messages")
    define(project, own)
    server.will(delegate(agent="scout", fork=fork))
    await project.agent({"cache.ttl": parents}).turn("Go")
    long = ['"ttl": "1h"' in json.dumps(exchange.body) for exchange in server.exchanges]
    assert long == [not own, bool(own), not own]
    assert breaks(server) == []
