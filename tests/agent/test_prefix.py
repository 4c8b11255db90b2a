"""Whatever happens around a session, each request repeats the last and only adds to it."""

import asyncio
import json
import subprocess
import time

import pytest

from harness import PNG, added, breaks, numbered
from keepwarm.agent import system
from keepwarm.agent.events import BreakDeclared, Notice
from keepwarm.agent.views import Message
from keepwarm.bench.server import Call, Say
from keepwarm.dialects.chat import ChatDialect
from keepwarm.tools.read import Read
from keepwarm.workspace import images


def marked(exchange):
    return [index for index, block in enumerate(exchange.blocks) if block.marker]


def test_a_second_process_extends_the_first(project, server, dialect):
    project.write("a.txt", numbered(20))
    server.will(Say("Looking.", [Call("read", {"path": "a.txt"})], reasoning="Hm."), "One.", "Two.")
    assert project.run("-p", "first").stdout == "One.\n"
    assert project.run("-c", "-p", "second").stdout == "Two.\n"
    assert breaks(server) == []
    assert server.exchanges[2].usage.read >= server.exchanges[1].usage.prompt


async def test_without_markers_a_longer_body_changes_only_at_its_end(project, server):
    agent = project.agent()
    await agent.turn("one")
    await agent.turn("two")
    assert server.exchanges[1].raw.startswith(server.exchanges[0].raw.removesuffix(b"]}"))


async def test_a_message_that_loses_its_marker_stays_a_list(project, server):
    project.use("gateway", "claude-sonnet-4-5")
    agent = project.agent()
    await agent.turn("one")
    await agent.turn("two")
    await (await project.resumed()).turn("three")
    first, second, third = (e.body["messages"][1]["content"] for e in server.exchanges)
    assert first == [{"type": "text", "text": "one", "cache_control": {"type": "ephemeral"}}]
    assert second == third == [{"type": "text", "text": "one"}]
    assert breaks(server) == []


async def test_midnight_brings_a_note(project, server, dialect):
    now = [time.mktime((2026, 3, 1, 23, 59, 0, 0, 0, -1))]
    agent = project.agent(clock=lambda: now[0])
    await agent.turn("one")
    now[0] += 120
    await agent.turn("two")
    assert "2026-03-01" in server.exchanges[0].text
    assert "<system-reminder>\nToday's date: 2026-03-02" in added(server)


async def test_git_state_is_not_in_the_prompt_so_it_cannot_go_stale(project, server):
    def git(*args):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args]
        return subprocess.run(command, cwd=project.root, env=project.env, check=True, capture_output=True, text=True)

    git("init", "-b", "odd-branch-name")
    git("commit", "--allow-empty", "-m", "an odd subject")
    await project.agent().turn("one")
    git("commit", "--allow-empty", "-m", "another")
    project.write("new.txt", "x")
    await (await project.resumed()).turn("two")
    assert added(server) == "Done.\ntwo"
    assert "odd-branch-name" not in server.exchanges[1].text
    assert "odd subject" not in server.exchanges[1].text


async def test_the_stored_head_wins_under_a_newer_release(project, server, dialect, monkeypatch):
    await project.agent().turn("one")
    monkeypatch.setattr(system, "STATIC", "A reworded prompt.")
    monkeypatch.setattr(Read, "description", "A reworded tool.")
    await (await project.resumed()).turn("two")
    assert breaks(server) == []
    await project.agent().turn("a new session")
    assert ["reworded" in e.text for e in server.exchanges] == [False, False, True]


async def test_a_changed_encoder_is_declared_as_a_rebuild(project, server, monkeypatch):
    await project.agent().turn("one")
    monkeypatch.setattr(ChatDialect, "said", lambda self, entry, *_: [{"role": "user", "content": entry.text + "!"}])
    agent = await project.resumed()
    await agent.turn("two")
    await agent.turn("three")
    assert breaks(server) == ["rebuild"]


@pytest.mark.parametrize("name", ["AGENTS.md", "CLAUDE.md", "../home/keepwarm/memory.md"])
async def test_a_new_rule_arrives_as_a_note(project, server, name):
    rules = numbered(30, "rule")
    path = project.write(name, rules)
    agent = project.agent()
    await agent.turn("one")
    path.write_text(rules + "Always use tabs.\n")
    await agent.turn("two")
    assert "rule 1:" in server.exchanges[0].body["messages"][0]["content"]
    assert "Always use tabs." in added(server)
    assert "rule 1:" not in added(server)
    await (await project.resumed()).turn("three")
    assert added(server) == "Done.\nthree"
    path.unlink()
    await (await project.resumed()).turn("four")
    assert "no longer apply" in added(server)


async def test_a_subfolders_instructions_arrive_when_it_is_first_entered(project, server):
    project.write("web/AGENTS.md", "Use semicolons here.")
    project.write("web/a.js", "x")
    server.will(Call("read", {"path": "web/a.js"}), Call("read", {"path": "web/a.js"}))
    await project.agent().turn("go")
    assert [e.text.count("Use semicolons") for e in server.exchanges] == [0, 1, 1]
    await (await project.resumed()).turn("again")
    assert added(server) == "Done.\nagain"


async def test_the_static_text_is_the_same_for_every_project_and_user(project, server, tmp_path):
    project.speak("messages")
    await project.agent().turn("one")
    project.root = tmp_path / "other"
    project.write("AGENTS.md", "Be brief.")
    project.set(language="French", home=str(tmp_path / "another home"))
    await project.agent().turn("one")
    first, second = (e.body for e in server.exchanges)
    assert (first["tools"], first["system"][0]) == (second["tools"], second["system"][0])
    assert all(word in second["system"][1]["text"] for word in ("French", "Be brief.", str(project.root)))
    assert Read.guidance in first["system"][0]["text"]
    assert Read.guidance not in json.dumps(first["tools"])


@pytest.mark.parametrize(("replay", "kept"), [("never", 0), ("tool", 1), ("always", 2)])
async def test_reasoning_is_replayed_in_later_turns_as_it_was_in_its_own(project, server, dialect, replay, kept):
    project.set(reasoning_replay=replay)
    server.will(Say(calls=[Call("search", {})], reasoning="First thought."), Say("Done.", reasoning="Second thought."))
    await project.agent().turn("one")
    await (await project.resumed()).turn("two")
    assert breaks(server) == []
    assert sum(block.kind == "reasoning" for block in server.exchanges[-1].blocks) == kept


async def test_arguments_go_back_as_they_came(project, server, dialect):
    raw = '{"z": 1.0,"a":"é"}'
    server.will(Call("search", raw))
    await project.agent().turn("one")
    await (await project.resumed()).turn("two")
    sent = raw if dialect == "messages" else json.dumps(raw, ensure_ascii=False)
    assert all(sent.encode() in e.raw for e in server.exchanges[1:])
    assert breaks(server) == []


async def test_what_the_user_types_during_a_tool_is_a_message_of_its_own_for_good(project, server, dialect):
    server.will(Call("shell", {"command": "touch began; until [ -e go ]; do sleep 0.01; done"}))
    agent = project.agent()
    turn = asyncio.create_task(agent.turn("one"))
    while not (project.root / "began").exists():
        await asyncio.sleep(0.01)
    agent.steer(Message("Use the other file."))
    project.write("go", "")
    await turn
    assert server.exchanges[1].blocks[-1].text == "Use the other file."
    await (await project.resumed()).turn("two")
    assert breaks(server) == []


async def test_images_stay(project, server, dialect):
    project.set(providers={"deepseek": {"vision": True}})
    image = images.load(project.write("a.png", PNG), "a.png").image
    server.will([Call("read", {"path": "a.png"}), Call("search", {})])
    agent = project.agent()
    await agent.turn("look", [image])
    for number in range(6):
        await agent.turn(f"turn {number}")
    assert breaks(server) == []
    assert sum(block.kind == "image" for block in server.exchanges[-1].blocks) == 2


@pytest.mark.parametrize("provider", ["anthropic", "gateway"])
@pytest.mark.parametrize("calls", [1, 5, 9, 10, 11, 30])
async def test_a_marker_stays_within_reach_of_the_last_entry(project, server, provider, calls):
    project.use(provider, "claude-sonnet-4-5")
    server.will([Call("search", {"pattern": f"x{n}"}) for n in range(calls)])
    await project.agent().turn(numbered(60))
    first, second = server.exchanges
    assert second.usage.read == first.usage.prompt
    assert any(0 <= mark - marked(first)[-1] < 20 for mark in marked(second))
    assert marked(second)[-1] == len(second.blocks) - 1
    assert len(marked(second)) == (4 if provider == "anthropic" else 2 if calls < 10 else 3)


async def test_markers_are_alike_streamed_and_plain(project, server):
    project.speak("messages")
    for stream in (True, False):
        project.set(network_stream=stream)
        server.will(Say("Looking.", [Call("search", {}, "one")], reasoning="Hm."))
        assert (await project.agent().turn("go")).text == "Done."
    assert [marked(e) for e in server.exchanges[:2]] == [marked(e) for e in server.exchanges[2:]]


@pytest.mark.parametrize(("model", "markers"), [("anthropic/claude-opus-5-6", 2), ("qwen4-max", 2), ("unheard-of", 0)])
async def test_a_gateway_gets_markers_for_the_models_that_need_them(project, server, model, markers):
    project.use("gateway", model)
    await project.agent().turn("one")
    assert len(marked(server.exchanges[0])) == markers


async def test_reads_that_stay_at_zero_bring_one_hint(project, server):
    project.use("gateway", "unheard-of")
    usage = {"prompt_tokens": 5000, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 0}}
    server.will(*[Say("Hi.", usage=usage)] * 7)
    agent = project.agent()
    for _ in range(7):
        await agent.turn("hello")
    assert sum("cache.markers" in notice.message for notice in project.said(Notice)) == 1


@pytest.mark.parametrize(
    ("provider", "model", "key"),
    [
        ("openrouter", "x/y", lambda e: e.body["session_id"]),
        ("openai", "gpt-5.4", lambda e: e.body["prompt_cache_key"]),
        ("vllm", "m", lambda e: e.headers["x-session-id"]),
        ("sglang", "m", lambda e: e.headers["x-smg-routing-key"]),
    ],
)
async def test_a_session_has_one_affinity_key(project, server, provider, model, key):
    project.use(provider, model)
    agent = project.agent()
    await agent.turn(numbered(50))
    await agent.turn("two")
    assert await agent.compact()
    await (await project.resumed()).turn("three")
    assert len({key(e) for e in server.exchanges}) == 1
    await project.agent().turn("another session")
    assert key(server.exchanges[-1]) != key(server.exchanges[0])


async def test_cd_is_a_note_and_outlasts_the_process(project, server, dialect):
    project.write("subdir/a.txt", "")
    server.will(Call("shell", {"command": "cd subdir"}), "Done.", Call("shell", {"command": "pwd"}))
    await project.agent().turn("one")
    assert f"The shell is now in {project.root}/subdir" in added(server)
    await (await project.resumed()).turn("two")
    assert server.exchanges[-1].results[-1] == f"{project.root}/subdir"
    assert f"Project root: {project.root}\n" in server.exchanges[-1].text
    assert breaks(server) == []


async def test_plan_mode_there_and_back_only_adds_notes(project, server, dialect):
    write = Call("write", {"path": "a.txt", "content": "x"})
    for number, (mode, exists) in enumerate([("plan", False), (None, False), ("ask", True), ("plan", False)]):
        await project.close()
        server.will(write, "Done.")
        await project.agent({"mode": mode} if mode else {}, resume=number > 0).turn("go")
        assert (project.root / "a.txt").exists() == exists
        (project.root / "a.txt").unlink(missing_ok=True)
    assert breaks(server) == []
    assert server.exchanges[-1].text.count("Plan mode is on") == 2


async def test_leaving_a_session_that_started_read_only_is_a_priced_break(project, server):
    await project.agent({"mode": "readonly"}).turn("one")
    await (await project.resumed({"mode": "ask"})).turn("two")
    before, after = ({tool["function"]["name"] for tool in e.body["tools"]} for e in server.exchanges)
    assert after - before == {"edit", "write"}
    assert breaks(server) == ["reconfigure"]
    assert project.said(BreakDeclared)[0].cost_usd > 0


async def test_effort_goes_in_band_where_the_model_can_take_it(project, server):
    project.use("openai", "gpt-6.2-sol")
    agent = project.agent({"effort": "low"})
    await agent.turn("one")
    assert agent.quote({"effort": "high"}) is None
    agent.choose({"effort": "high"})
    await agent.turn("two")
    await (await project.resumed()).turn("three")
    assert breaks(server) == []
    updates = [item for item in server.exchanges[-1].body["input"] if item.get("type") == "configuration_update"]
    assert updates == [{"type": "configuration_update", "reasoning": {"effort": "high"}}]


async def test_elsewhere_a_change_of_effort_is_priced_first_and_declared(project, server, dialect):
    agent = project.agent({"effort": "low"})
    await agent.turn("one")
    assert agent.quote({"effort": "high"}).cost > 0
    agent.choose({"effort": "high"})
    await agent.turn("two")
    await agent.turn("three")
    assert breaks(server) == ["reconfigure"]


@pytest.mark.parametrize("redacted", [False, True])
@pytest.mark.parametrize(
    "other", [("anthropic", "claude-opus-5-6"), ("openai", "gpt-5.4"), ("deepseek", "deepseek-flash")]
)
async def test_signed_reasoning_is_for_its_own_model_alone(project, server, redacted, other):
    project.speak("messages")
    server.will(Say(calls=[Call("search", {})], reasoning="A private thought.", redacted=redacted))
    await project.agent().turn("one")
    await (await project.resumed()).turn("two")
    assert any(block.signature for block in server.exchanges[-1].blocks)
    project.use(*other)
    agent = await project.resumed()
    assert (await agent.turn("three")).status == "done"
    assert not any(block.signature for block in server.exchanges[-1].blocks)
    assert breaks(server) == ["reconfigure"]
    assert "starts cold" in project.said(BreakDeclared)[0].message
    broke = agent.session.exchanges[-1].broke
    assert (broke.cause, broke.index, broke.old) == ("reconfigure", -1, agent.session.exchanges[-2].hash)


async def test_rewinding_undoes_files_and_conversation_and_is_declared(project, server, dialect):
    path = project.write("a.txt", "old\n")
    server.will("One.", Call("edit", {"path": "a.txt", "old": "old", "new": "new"}), Call("shell", {"command": "true"}))
    agent = project.agent()
    await agent.turn("one")
    await agent.turn("a mistake")
    target = agent.history.turns[-1]
    assert [call.name for call in agent.beyond_undo(target)] == ["shell"]
    agent.rewind(target, conversation=True, files=True)
    await (await project.resumed()).turn("better")
    assert path.read_text() == "old\n"
    assert "a mistake" not in server.exchanges[-1].text
    assert server.exchanges[-1].extends(server.exchanges[0])
    assert breaks(server) == ["rewind"]


async def test_the_map_outlines_the_project_but_not_what_is_denied(project, server):
    project.write("app/cart.py", "def total_price(items): ...\n")
    project.write("private/deal.py", "def merger_terms(): ...\n")
    project.set(permissions_deny=["read(private/**)"])
    agent = project.agent()
    await agent.turn("one")
    project.write("app/tax.py", "def tax_rate(): ...\n")
    await agent.turn("two")
    agent.refresh()
    await agent.turn("three")
    assert breaks(server) == ["reconfigure"]
    assert [name in server.exchanges[0].text for name in ("total_price", "merger_terms")] == [True, False]
    assert ["tax_rate" in e.text for e in server.exchanges] == [False, False, True]
