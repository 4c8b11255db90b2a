"""What is tried when a request is refused, and that a guess which does not help leaves no trace."""

import asyncio
import base64
import io
import random

import pytest
from PIL import Image as Picture

from harness import PNG, breaks, numbered
from keepwarm.agent.events import BreakDeclared, Notice, Requested
from keepwarm.bench.caches import simulator
from keepwarm.bench.server import Call, Fail, Say
from keepwarm.prompt.entries import Image

DOT = Image("image/png", base64.b64encode(PNG).decode())


def noise(side):
    data = io.BytesIO()
    Picture.frombytes("L", (side, side), random.Random(side).randbytes(side * side)).save(data, "PNG")
    return Image("image/png", base64.b64encode(data.getvalue()).decode())


def images(exchange):
    return sum(block.kind == "image" for block in exchange.blocks)


def told(project):
    return "\n".join(event.message for event in project.said(Notice | BreakDeclared))


async def long_conversation(agent, turns=6):
    for turn in range(turns):
        await agent.turn(numbered(120, f"turn {turn}"))


@pytest.mark.parametrize("words", ["No provisioned throughput", "Your image is fine, but we are not"])
async def test_a_guess_that_does_not_help_is_undone(project, server, words):
    project.use("gateway", "any")
    agent = project.agent()
    await agent.turn("one", [DOT])
    server.script = lambda exchange: Fail(400, words)
    assert words in (await agent.turn("two", [DOT])).error
    assert min(map(images, server.exchanges[1:])) < 2
    assert "as it was before" in told(project)

    server.script = lambda exchange: "Back."
    await (await project.resumed()).turn("three")
    assert server.exchanges[-1].extends(server.exchanges[1])
    assert images(server.exchanges[-1]) == 2
    assert set(breaks(server)) == {"retract"}
    assert project.said(Requested)[-1].predicted_read == server.exchanges[0].usage.prompt


async def test_a_guess_that_is_interrupted_is_undone(project, server):
    project.use("gateway", "any")
    agent = project.agent()
    server.will(Fail(400, "Bad image"))
    turn = asyncio.create_task(agent.turn("one", [DOT]))
    agent.listen(lambda event: isinstance(event, BreakDeclared) and turn.cancel())
    with pytest.raises(asyncio.CancelledError):
        await turn
    await agent.turn("two")
    assert images(server.exchanges[-1]) == 1


async def test_a_server_that_keeps_failing_on_an_image_without_saying_so_does_not_end_the_session(project, server):
    project.use("llamacpp", "any")
    project.set(network_retries=0)
    server.script = lambda exchange: Fail(500) if images(exchange) else "Fine."
    assert (await project.agent().turn("one", [DOT])).text == "Fine."


@pytest.mark.parametrize(("words", "status"), [("input (9000 tokens) is too large", "done"), ("Oops", "failed")])
async def test_a_lasting_500_makes_room_only_if_it_speaks_of_size(project, server, words, status):
    project.set(network_retries=0)
    agent = project.agent()
    await long_conversation(agent)
    most = len(server.exchanges[-1].raw)
    server.script = lambda exchange: Fail(500, words) if len(exchange.raw) > most else "Fine."
    assert (await agent.turn("more")).status == status


async def test_a_server_without_vision_does_not_fail_every_later_turn(project, server):
    project.use("llamacpp", "any")
    refusal = Fail(500, "image input is not supported - hint: provide the mmproj")
    server.script = lambda exchange: refusal if images(exchange) else "Fine."
    agent = project.agent()
    assert [(await agent.turn("one", [DOT])).text, (await agent.turn("two")).text] == ["Fine.", "Fine."]
    assert len(server.exchanges) == 3


@pytest.mark.parametrize(
    "words", ["Input is too long for requested model", "That is more tokens than we take", "Eingabe abgelehnt (E17)"]
)
async def test_room_is_made_however_an_overflow_is_worded(project, server, words):
    server.script = lambda exchange: Fail(400, words) if len(exchange.text) > 45_000 else "Fine."
    agent = project.agent()
    statuses = [(await agent.turn(numbered(120, f"turn {turn}"))).status for turn in range(12)]
    assert statuses == ["done"] * 12
    assert "compact" in breaks(server)
    assert "context.window" in told(project)


async def test_room_that_was_made_in_vain_is_given_back(project, server):
    agent = project.agent()
    await long_conversation(agent)
    before = server.exchanges[-1]
    server.script = lambda exchange: Fail(400, "Eingabe abgelehnt (E17)")
    assert "E17" in (await agent.turn("more")).error
    server.script = lambda exchange: "Back."
    await agent.turn("again")
    assert server.exchanges[-1].extends(before)
    assert server.exchanges[-1].body["max_tokens"] == before.body["max_tokens"]
    assert "context.window" not in told(project)


async def test_room_is_given_back_if_words_about_the_length_were_misread(project, server):
    agent = project.agent()
    await long_conversation(agent)
    before = server.exchanges[-1]
    server.script = lambda exchange: Fail(400, "The tool description exceeds the maximum prompt length")
    assert (await agent.turn("more")).status == "failed"
    server.script = lambda exchange: "Back."
    await agent.turn("again")
    assert server.exchanges[-1].extends(before)
    assert server.exchanges[-1].body["max_tokens"] == before.body["max_tokens"]


@pytest.mark.parametrize("status", [401, 402])
async def test_a_compaction_that_the_account_cannot_make_prunes_nothing(project, server, status):
    await long_conversation(project.agent())
    server.script = lambda exchange: Fail(status, "No")
    agent = await project.resumed({"context.window": 12_000})
    assert (await agent.turn("more")).status == "failed"
    assert server.exchanges[-1].source == "compaction" and project.said(BreakDeclared) == []


async def test_one_unexplained_refusal_costs_no_context(project, server):
    agent = project.agent()
    await long_conversation(agent)
    server.will(Fail(400, "Eingabe abgelehnt (E17)"))
    assert (await agent.turn("more")).status == "done"
    assert breaks(server) == []


TOO_LARGE = Fail(413, body="<html><title>413 Request Entity Too Large</title></html>")


async def test_a_413_sheds_the_largest_image_and_keeps_the_window(project, server):
    project.use("gateway", "any")
    server.script = lambda exchange: TOO_LARGE if len(exchange.raw) > 150_000 else "Fine."
    agent = project.agent()
    await long_conversation(agent)
    assert (await agent.turn("look", [DOT, noise(400)])).status == "done"
    last = server.exchanges[-1]
    assert (images(last), "too large for the server" in last.text, "turn 0 1:" in last.text) == (1, True, True)
    assert last.body["max_tokens"] == server.exchanges[0].body["max_tokens"]
    assert breaks(server) == ["retract"]


async def test_a_413_without_images_sheds_text_and_keeps_the_window(project, server):
    server.script = lambda exchange: TOO_LARGE if len(exchange.raw) > 45_000 else "Fine."
    agent = project.agent()
    assert [(await agent.turn(numbered(120, f"turn {turn}"))).status for turn in range(8)] == ["done"] * 8
    assert len({exchange.body["max_tokens"] for exchange in server.exchanges}) == 1
    assert set(breaks(server)) == {"compact"}


def strict_template(script):
    """Refuses two user messages in a row, and one straight after a result."""

    def answer(exchange):
        roles = " ".join(message["role"] for message in exchange.body["messages"])
        if "user user" in roles:
            return Fail(500, "Conversation roles must alternate user/assistant/user/assistant/...")
        if "tool user" in roles:
            return Fail(400, "Unexpected role 'user' after role 'tool'")
        return script(exchange)

    return answer


async def test_a_server_that_wants_alternating_roles_gets_them_with_a_stable_prefix(project, server):
    project.use("llamacpp", "any")
    server.script = strict_template(server.script)
    agent = project.agent()
    await agent.turn("one")
    project.write("AGENTS.md", "Be brief.")
    project.write("web/AGENTS.md", "Use semicolons.")
    project.write("web/a.png", PNG)
    server.will([Call("read", {"path": "web/a.png"}), Call("read", {"path": "web/a.png"})])
    assert (await agent.turn("two")).status == "done"
    project.write("AGENTS.md", "Be briefer.")
    assert (await (await project.resumed()).turn("three")).status == "done"
    assert [exchange.status for exchange in server.exchanges] == [200, 500, 200, 200, 200]
    assert all(words in server.exchanges[-1].text for words in ("Be briefer.", "Use semicolons."))
    assert breaks(server) == ["retract"]


def wants_signatures(script):
    def answer(exchange):
        replies = [message["tool_calls"] for message in exchange.body["messages"] if "tool_calls" in message]
        if any("extra_content" not in calls[0] for calls in replies):
            return Fail(400, "Function call is missing a thought_signature in functionCall parts")
        return script(exchange)

    return answer


async def test_a_gemini_reply_without_its_signature_gets_a_stand_in(project, server):
    project.use("gemini", "gemini-4-argon")
    server.script = wants_signatures(server.script)
    server.will(Call("search", {}))
    assert (await project.agent().turn("go")).status == "done"
    assert breaks(server) == []


@pytest.mark.parametrize("provider", ["gateway", "openrouter"])
async def test_behind_a_gateway_gemini_gets_the_stand_in_once_it_asks(project, server, provider):
    project.use(provider, "google/gemini-4-argon")
    server.script = wants_signatures(server.script)
    server.will(Call("search", {}))
    assert (await project.agent().turn("go")).status == "done"
    assert breaks(server) == ["retract"]


async def test_a_stored_session_that_lacks_a_signature_is_mended(project, server):
    project.use("gemini", "gemini-4-argon")
    server.will(Call("search", {}))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("keepwarm.prompt.retract.signed", lambda parts, stand_in: parts)
        await project.agent().turn("one")
    server.script = wants_signatures(server.script)
    assert (await (await project.resumed()).turn("two")).status == "done"
    assert breaks(server) == ["retract"]


async def test_the_first_image_on_claude_is_a_declared_and_priced_break(project, server):

    server.cache = simulator("anthropic")
    project.speak("messages")
    project.write("a.png", PNG)
    agent = project.agent()
    await long_conversation(agent)
    server.will(Call("read", {"path": "a.png"}))
    await agent.turn("look")
    await (await project.resumed()).turn("and this", [DOT])
    assert breaks(server) == ["reconfigure"]
    (declared,) = project.said(BreakDeclared)
    rewritten = server.exchanges[-2].usage.written
    assert "first image" in declared.message
    assert declared.cost_usd == pytest.approx(rewritten * (3.75 - 0.3) / 1e6, rel=0.25)
    assert "provider" not in told(project)


async def test_elsewhere_an_image_is_no_break(project, server):
    project.speak("responses")
    agent = project.agent()
    await agent.turn("one")
    await agent.turn("two", [DOT])
    assert breaks(server) == []


# Replies that are no answer


@pytest.mark.parametrize("empty", [Say(""), Say(reasoning="Hm.")], ids=["nothing", "reasoning"])
async def test_an_empty_reply_is_asked_for_again_and_then_fails(project, server, dialect, empty):
    server.will(Say("I will look.", [Call("search", {})]), empty, empty, empty)
    agent = project.agent()
    ended = await agent.turn("go")
    assert (ended.status, ended.text, len(server.exchanges)) == ("failed", "", 4)
    assert server.exchanges[1].raw == server.exchanges[2].raw
    assert "Your reply was empty" in server.exchanges[3].text
    server.will(empty, "There.")
    assert (await agent.turn("go on")).text == "There."
    assert breaks(server) == []


@pytest.mark.parametrize("text", ["", "Sure, I"])
async def test_no_call_of_a_refused_reply_runs(project, server, dialect, text):
    stop = "refusal" if dialect == "messages" else "content_filter"
    server.will(Say(text, [Call("shell", {"command": "touch ran"})], stop=stop))
    agent = project.agent()
    ended = await agent.turn("go")
    assert (ended.status, ended.text, "refusal" in ended.error) == ("failed", "", True)
    assert (await agent.turn("something else")).status == "done"
    assert not (project.root / "ran").exists()
    assert "touch ran" not in server.exchanges[-1].text
    assert breaks(server) == []


@pytest.mark.parametrize("stop", ["content_filtered", "sensitive", "guardrail_intervened"])
async def test_a_refusal_in_another_servers_words_runs_no_call(project, server, stop):
    project.speak("messages")
    server.will(Say(calls=[Call("shell", {"command": "touch ran"})], stop=stop))
    assert (await project.agent().turn("go")).stop_reason == "refusal"
    assert not (project.root / "ran").exists()


THOUGHT_OUT = Say(reasoning="Hm, hm.", stop="length")


def limits(server):
    return [exchange.body.get("max_tokens") or exchange.body["max_output_tokens"] for exchange in server.exchanges]


async def test_reasoning_that_fills_the_limit_raises_it_once(project, server, dialect):
    server.will(THOUGHT_OUT, THOUGHT_OUT, THOUGHT_OUT, "There.")
    agent = project.agent()
    assert "Raise max_output" in (await agent.turn("go")).error
    assert (await agent.turn("again")).text == "There."
    assert limits(server) == [32_000, 64_000] * 2
    assert breaks(server) == []


async def test_a_limit_that_the_user_set_is_not_raised(project, server):
    project.set(max_output=500)
    server.will(Say("<think>Hm, hm", stop="length"))
    assert "500 tokens on reasoning" in (await project.agent().turn("go")).error
    assert limits(server) == [500]


async def test_tagged_reasoning_is_replayed_as_it_came(project, server):
    project.use("vllm", "any")
    first, second = "<think>\nLook.\n</think>\n\n", "<think>\nSeen.\n</think>\n\nIt is empty."
    server.will(Say(first, [Call("search", {})]), second)
    assert (await project.agent().turn("one")).text == "It is empty."
    await (await project.resumed()).turn("two")
    replies = [
        message["content"] for message in server.exchanges[-1].body["messages"] if message["role"] == "assistant"
    ]
    assert replies == [first, second]
    assert breaks(server) == []


async def test_a_call_left_in_the_text_names_the_missing_parser_and_a_quoted_one_is_an_answer(project, server):
    project.use("vllm", "any")
    call = '<tool_call>{"name": "shell", "arguments": {"command": "touch ran"}}</tool_call>'
    server.will(call, f"Like this:\n```\n{call}\n```")
    agent = project.agent()
    assert "--tool-call-parser" in (await agent.turn("go")).error
    assert call in (await agent.turn("show me a call")).text
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ('<tool_call>{"name": "write", "arguments": {}}</tool_call>\nI have written the file.', "failed"),
        ('Looking.\n<function_calls>\n<invoke name="read"></invoke>\n</function_calls>', "failed"),
        ('<minimax:tool_call>\n<invoke name="read"></invoke>\n</minimax:tool_call>', "failed"),
        ('{"name": "read", "arguments": {"path": "a.py"}}', "failed"),
        ('{"name": "get_weather", "arguments": {"city": "Oslo"}}', "done"),
        ('It writes <tool_call>{"name": "read"}</tool_call> and waits.', "done"),
        ('<tool_call>{"name": "read"}</tool_call> is what it writes.', "done"),
    ],
)
async def test_other_calls_left_in_the_text_are_no_answer_either(project, server, text, status):
    project.use("ollama", "any")
    server.will(text)
    assert (await project.agent().turn("go")).status == status


async def test_a_turn_does_not_fail_because_its_summary_met_an_overload(project, server):
    await long_conversation(project.agent())
    server.script = lambda exchange: Fail(529, "Overloaded") if exchange.source == "compaction" else "Done."
    agent = await project.resumed({"context.window": 12_000, "network.retries": 0})
    assert (await agent.turn("more")).status == "done"
    assert [event.cause for event in project.said(BreakDeclared)] == ["compact"]
