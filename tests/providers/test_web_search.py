"""The provider's own web search."""

import json

import pytest

from harness import breaks, numbered
from keepwarm.agent.events import Notice
from keepwarm.bench.server import Call, Fail, Say

PAGE = {"url": "https://docs.invalid/tea", "title": "On tea"}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tea"}}
FOUND = {
    "type": "web_search_tool_result",
    "tool_use_id": "srvtoolu_1",
    "content": [{"type": "web_search_result", **PAGE, "encrypted_content": "opaque" * 2000, "page_age": None}],
}
CITATION = {"type": "web_search_result_location", **PAGE, "encrypted_index": "index", "cited_text": "Hot."}
CITED = {"type": "text", "text": "Tea is hot.", "citations": [CITATION]}


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"


def streamed(block):
    """How a block opens, and its deltas."""
    if block["type"] == "server_tool_use":
        return block | {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
    if block["type"] == "text":
        citations = [{"type": "citations_delta", "citation": one} for one in block.get("citations", ())]
        return {"type": "text", "text": ""}, [*citations, {"type": "text_delta", "text": block["text"]}]
    return block, []


def claude(*blocks, stop="end_turn", searches=0):
    usage = {"input_tokens": 100_000, "cache_read_input_tokens": 0, "output_tokens": 0}
    events = [event("message_start", message={"usage": usage})]
    for index, block in enumerate(blocks):
        opened, deltas = streamed(block)
        events.append(event("content_block_start", index=index, content_block=opened))
        events += [event("content_block_delta", index=index, delta=delta) for delta in deltas]
    used = {"server_tool_use": {"web_search_requests": searches}}
    events += [event("message_delta", delta={"stop_reason": stop}, usage=used), event("message_stop")]
    return Say("replaced", restream=lambda _: events)


def text(words):
    return {"type": "text", "text": words}


def notices(project):
    return [notice.message for notice in project.said(Notice)]


def replies(exchange):
    return [message["content"] for message in exchange.body["messages"] if message["role"] == "assistant"]


@pytest.fixture
def searching(project):
    project.speak("messages")
    project.set(web_search=True)


@pytest.mark.parametrize("replay", ["always", "never"])
async def test_claudes_blocks_go_back_unchanged_with_sources_shown_and_fees_counted(project, server, searching, replay):
    project.set(reasoning_replay=replay)
    blocks = [text("I will search."), SEARCH, FOUND, CITED]
    server.will(claude(*blocks, searches=2))
    ended = await project.agent().turn("tea?")
    assert ended.text == "I will search.\n\nTea is hot."
    assert ended.cost_usd == pytest.approx(0.1 * 3 + 2 * 0.01)
    await (await project.resumed()).turn("thanks")
    assert server.exchanges[0].body["tools"][-1] == {"type": "web_search_20250305", "name": "web_search"}
    assert replies(server.exchanges[1]) == [blocks]
    # The counts of a reply with searches add up several prompts, so no miss or lost message is read into them.
    assert notices(project) == ["Web search: tea\nSource: On tea (https://docs.invalid/tea)"]
    assert breaks(server) == []


async def test_a_search_that_fails_is_not_passed_over_in_silence(project, server, searching):
    failed = FOUND | {"content": {"type": "web_search_tool_result_error", "error_code": "unavailable"}}
    server.will(claude(SEARCH, failed, text("From memory: hot.")))
    await project.agent().turn("tea?")
    assert notices(project) == ["Web search: tea\nA web search failed: unavailable."]


async def test_an_account_without_search_is_told_the_setting_and_no_room_is_made(project, server, searching):
    server.script = lambda exchange: Fail(400, "Web search is not enabled for this organization")
    assert "web.search = false" in (await project.agent().turn("tea? " * 4000)).error
    assert len(server.exchanges) == 1


async def test_a_paused_reply_is_sent_back_with_nothing_after_it(project, server, searching):
    def pause(exchange):
        project.write("AGENTS.md", "Be brief.")
        return claude(SEARCH, stop="pause_turn")

    server.will(pause, claude(FOUND, CITED, searches=1))
    assert (await project.agent().turn("tea?")).text == "Tea is hot."
    assert server.exchanges[1].body["messages"][-1] == {"role": "assistant", "content": [SEARCH]}
    await (await project.resumed()).turn("thanks")
    assert replies(server.exchanges[2]) == [[SEARCH], [FOUND, CITED]]
    assert breaks(server) == []


async def test_a_search_left_unfinished_does_not_wedge_the_session(project, server, searching):
    server.will(claude(SEARCH, stop="pause_turn"), Fail(402, "No funds"))
    agent = project.agent()
    await agent.turn("tea?")
    refusal = Fail(400, "`web_search` tool use was found without a corresponding `web_search_tool_result` block")
    server.script = lambda exchange: refusal if b"srvtoolu_1" in exchange.raw else "Fine."
    assert (await agent.turn("go on")).text == "Fine."
    assert breaks(server) == ["retract"]


async def test_a_fallback_is_not_asked_to_take_up_another_models_paused_search(project, server, searching):
    project.set(fallback=["anthropic:claude-opus-5-6"], network_retries=0)
    server.will(claude(SEARCH, stop="pause_turn"), Fail(529, "Overloaded"), "Fine.")
    assert (await project.agent().turn("tea?")).text == "Fine."
    assert server.exchanges[-1].body["messages"][-1]["role"] == "user"


async def test_a_fold_leaves_search_results_and_another_model_gets_none(project, server, searching):
    server.will(claude(SEARCH, FOUND, CITED, searches=1))
    agent = project.agent()
    await agent.turn("tea?")
    for step in range(14):
        project.write(f"{step}.txt", numbered(250, f"file {step}"))
        server.will(Call("read", {"path": f"{step}.txt"}))
    await agent.turn("read them")
    agent.fold()
    await agent.turn("thanks")
    assert set(breaks(server)) == {"fold"}
    assert replies(server.exchanges[-1])[0] == [SEARCH, FOUND, CITED]
    project.speak("chat")
    await (await project.resumed()).turn("and you?")
    assert b"opaque" not in server.exchanges[-1].raw
    assert "Tea is hot." in server.exchanges[-1].text


async def test_openais_items_go_back_unchanged(project, server):
    project.speak("responses")
    project.set(web_search=True)
    annotation = {"type": "url_citation", **PAGE, "start_index": 0, "end_index": 3}
    content = [{"type": "output_text", "text": "Tea is hot.", "annotations": [annotation]}]
    items = [
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search", "query": "tea"}},
        {"type": "web_search_call", "id": "ws_2", "status": "completed", "action": {"type": "open_page"}},
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content},
    ]
    usage = {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 0}, "output_tokens": 0}
    server.will(
        Say("replaced", restream=lambda _: [event("response.completed", response={"output": items, "usage": usage})])
    )
    assert (await project.agent().turn("tea?")).cost_usd == pytest.approx(0.0025 + 0.01)
    await (await project.resumed()).turn("thanks")
    assert server.exchanges[0].body["tools"][-1] == {"type": "web_search"}
    assert server.exchanges[1].body["input"][1:4] == items
    assert notices(project)[0] == "Web search: tea\nSource: On tea (https://docs.invalid/tea)"
    assert breaks(server) == []


async def test_openrouter_shows_its_sources_and_its_own_cost(project, server):
    project.use("openrouter", "x/y")
    project.set(web_search=True)
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "cost": 0.0071, "server_tool_use": {"web_search_requests": 1}}
    server.will(Say("Hot.", usage=usage, extra={"annotations": [{"type": "url_citation", "url_citation": PAGE}]}))
    assert (await project.agent().turn("tea?")).cost_usd == 0.0071
    assert server.exchanges[0].body["tools"][-1] == {"type": "openrouter:web_search"}
    assert PAGE["url"] in notices(project)[0]


@pytest.mark.parametrize("began_with", [False, True])
async def test_a_session_keeps_the_tools_that_it_began_with_and_says_so(project, server, began_with):
    project.speak("messages")
    project.set(web_search=began_with)
    await project.agent().turn("one")
    project.set(web_search=not began_with)
    await (await project.resumed()).turn("two")
    assert (b"web_search" in server.exchanges[1].raw) == began_with
    assert "new session" in notices(project)[0]
    assert breaks(server) == []


async def test_a_provider_without_a_search_tool_is_named(project, server):
    project.set(web_search=True)
    await project.agent().turn("one")
    assert "deepseek has no web search" in notices(project)[0]
