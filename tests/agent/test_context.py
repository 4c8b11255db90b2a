"""Folding, compaction and pruning, on the wire."""

import re

import pytest

from harness import added, breaks, numbered
from keepwarm.agent.events import BreakDeclared, Notice
from keepwarm.bench.server import Call, Fail, Say
from keepwarm.tools.question import Answer

TOO_LONG = Fail(400, "prompt is too long")


def reads(project, count, lines=200, prefix="f", **say):
    """Steps that each read a new file, of about 14 tokens a line."""
    for number in range(count):
        project.write(f"{prefix}{number}.txt", numbered(lines, f"{prefix}{number}"))
    return [Say(f"Reading {prefix}{n}.", [Call("read", {"path": f"{prefix}{n}.txt"})], **say) for n in range(count)]


def declared(server):
    turns = [e for e in server.exchanges if e.source == "turn"]
    return [(turns[i - 1], e) for i, e in enumerate(turns) if "x-cache-break" in e.headers]


async def test_a_fold_is_declared_priced_rare_and_within_its_rails(project, server, dialect):
    server.will(*reads(project, 70))
    agent = project.agent()
    await agent.turn("Read them all.")
    assert set(breaks(server)) == {"fold"}
    assert len(breaks(server)) <= 6
    for before, after in declared(server):
        assert before.usage.prompt + 3000 >= 40_000
        assert after.usage.prompt < before.usage.prompt
        assert after.results[-10:-1] == before.results[-9:]
        assert all(block.text in after.text for block in before.blocks if block.kind == "text")
    assert all(event.cost_usd > 0 and event.saving_usd > 0 for event in project.said(BreakDeclared))
    broke = next(e for e in agent.session.exchanges if e.broke)
    assert (broke.broke.cause, broke.broke.index, broke.break_cost > 0) == ("fold", 2, True)
    assert project.said(Notice) == []


async def test_a_fold_spares_the_newest_tokens_when_steps_are_small(project, server):
    server.will(*reads(project, 160, lines=40))
    await project.agent().turn("go")
    assert declared(server)
    for _, after in declared(server):
        stub = max(i for i, block in enumerate(after.blocks) if block.kind == "result" and "recall(" in block.text)
        assert sum(block.tokens for block in after.blocks[stub + 1 :]) >= 16_000


async def test_folding_costs_less_than_keeping(project, server, dialect):
    costs = []
    for policy in ("keep", "thrifty"):
        server.will(*reads(project, 110, lines=100), "Done.")
        costs.append((await project.agent({"context.policy": policy, "context.window": 10**6}).turn(policy)).cost_usd)
        assert bool(project.said(BreakDeclared)) == (policy == "thrifty")
    assert costs[1] < costs[0]


async def test_a_later_fold_reads_the_part_already_folded_from_the_cache(project, server):
    project.speak("messages")
    server.will(*reads(project, 110))
    await project.agent({"context.window": 10**6}).turn("go")
    (_, first), (_, second), *_ = declared(server)
    assert second.usage.read > first.usage.read + 200


async def test_recall_opens_a_stub_and_a_read_gives_real_text_again(project, server):
    content = numbered(100, "written")
    server.will(Call("write", {"path": "new.txt", "content": content}), *reads(project, 70))
    await project.agent().turn("go")
    last = server.exchanges[-1]
    assert "written 50" not in last.text
    written, read = re.findall(r"recall\((\d+)\)", last.text)[:2]
    server.will([Call("recall", {"ref": written}), Call("recall", {"ref": read}), Call("read", {"path": "f0.txt"})])
    await (await project.resumed()).turn("again")
    recalled_call, recalled_read, read_again = server.exchanges[-1].results[-3:]
    assert content in recalled_call
    assert recalled_read == read_again == "[lines 1-200 of 200]\n" + numbered(200, "f0").rstrip()


async def test_stale_output_is_not_folded_until_it_pays_or_the_cache_is_cold(project, server):
    project.speak("messages")
    now = [0.0]
    server.will([step.calls[0] for step in reads(project, 3)], *reads(project, 11, lines=700, prefix="g"))
    agent = project.agent(clock=lambda: now[0])
    await agent.turn("one")
    now[0] += 60
    await agent.turn("two")
    assert breaks(server) == []
    now[0] += 600
    await agent.turn("three")
    assert breaks(server) == ["fold"]
    assert project.said(BreakDeclared)[0].cost_usd == 0


async def test_bound_reasoning_puts_a_fold_off_to_the_next_turn_and_goes_with_it(project, server):
    project.use("anthropic", "claude-sonnet-5-6")
    server.bind_signatures = True
    server.will(*reads(project, 45, reasoning="Thinking it over."))
    agent = project.agent()
    await agent.turn("one")
    assert breaks(server) == []
    await agent.turn("two")
    await agent.turn("three")
    assert breaks(server) == ["fold"]


async def test_a_model_without_prices_folds_and_says_that_the_cost_is_unknown(project, server):
    project.use("gateway", "unheard-of")
    server.will(*reads(project, 35))
    assert (await project.agent().turn("go")).cost_usd is None
    assert "cost unknown" in project.said(BreakDeclared)[0].message


async def test_hundreds_of_messages_slide_no_window(project, server):
    server.will(*[Call("search", {"pattern": f"word{n}"}) for n in range(170)])
    await project.agent().turn("go")
    assert len(server.exchanges[-1].body["messages"]) > 300
    assert breaks(server) == []


async def test_keep_folds_only_to_fit_the_window(project, server):
    project.set(context_policy="keep", context_window=100_000)
    server.window = 100_000
    server.will(*reads(project, 35))
    await project.agent().turn("go")
    assert breaks(server) == ["fold"]
    assert declared(server)[0][0].usage.prompt > 60_000


@pytest.fixture
def talkative(project, server):
    """Steps of prose, which no fold can shorten, in a small window."""
    project.set(context_window=16_000)
    server.window = 16_000
    return [Say(numbered(60, f"said{n}"), [Call("search", {"pattern": f"x{n}"})], reasoning="Hm.") for n in range(20)]


async def test_compaction_forks_the_last_request_within_one_turn(project, server, dialect, talkative):
    server.will(*talkative)
    server.will(*[Say("The summary. " * 60, [Call("shell", {"command": "touch ran"})])] * 5, source="compaction")
    assert (await project.agent().turn("The task.")).status == "done"
    index = next(i for i, e in enumerate(server.exchanges) if e.source == "compaction")
    last, fork, after, next_one = server.exchanges[index - 1 : index + 3]
    assert fork.extends(last)
    assert fork.usage.read >= last.usage.prompt
    assert fork.body.keys() == last.body.keys()
    assert ("The summary." in after.text, "The task." in after.text, "said0 " in after.text) == (True, True, False)
    assert next_one.extends(after)
    assert set(breaks(server)) == {"compact"}
    assert not (project.root / "ran").exists()


async def test_a_summarys_pointer_leads_back_to_everything(project, server, talkative):
    server.will(*reads(project, 1, lines=20), *talkative[:14])
    await project.agent().turn("go")
    server.will(
        lambda e: Call("recall", {"ref": re.search(r"recall\((1-\d+)\)", e.text)[1]}),
        lambda e: Call("recall", {"ref": re.search(r"f0.txt.*recall\((\d+)\)", e.results[-1])[1]}),
        Call("read", {"path": "f0.txt"}),
    )
    await (await project.resumed()).turn("What was in it?")
    assert all("f0 20:" in e.results[-1] for e in server.exchanges[-2:] if e.source == "turn")


@pytest.mark.parametrize(
    "summary",
    [
        Say(""),
        Fail(400, "No."),
        TOO_LONG,
        Say(numbered(600)),
        Say("Cut", stop="length"),
        Say("Let me check.", [Call("search", {})]),
    ],
)
async def test_without_a_summary_the_oldest_turns_are_pruned_but_not_the_first_message(
    project, server, talkative, summary
):
    server.will("Noted.", *talkative)
    server.will(*[summary] * 9, source="compaction")
    agent = project.agent()
    await agent.turn("The first message.")
    assert (await agent.turn("The second message.")).status == "done"
    assert set(breaks(server)) == {"compact"}
    assert len(breaks(server)) < 5
    assert all(text in server.exchanges[-1].text for text in ("The first message.", "The second message."))
    assert "pruned" in project.said(BreakDeclared)[0].message


async def test_a_prompt_and_its_summary_request_that_are_both_too_long_are_no_dead_end(project, server, dialect):
    server.will(*reads(project, 8), TOO_LONG, TOO_LONG, "Through.")
    server.will(TOO_LONG, TOO_LONG, source="compaction")
    agent = project.agent()
    assert (await agent.turn("go")).text == "Through."
    sizes = [len(e.raw) for e in server.exchanges if e.source == "turn"][-3:]
    assert sizes[0] > sizes[1] > sizes[2]
    await agent.turn("more")
    assert breaks(server) == ["compact", "compact"]


async def test_a_window_smaller_than_the_profile_says_is_learnt_from_the_refusal(project, server, dialect):
    server.window = 12_000
    server.will(*reads(project, 25, lines=100))
    assert (await project.agent().turn("go")).text == "Done."
    assert sum(e.status == 400 and e.source == "turn" for e in server.exchanges) == 1


async def test_results_that_would_overflow_are_held_back_on_entry(project, server):
    project.set(context_window=16_000)
    server.window = 16_000
    server.will([step.calls[0] for step in reads(project, 20, lines=100)])
    assert (await project.agent().turn("go")).status == "done"
    assert breaks(server) == []
    assert 0 < sum("Not shown" in result for result in server.exchanges[-1].results) < 20


async def test_a_huge_paste_is_cut_once(project, server, dialect):
    project.set(context_window=20_000)
    server.window = 20_000
    agent = project.agent()
    await agent.turn(numbered(5000) + "What is this?")
    assert "cut to fit" in project.said(Notice)[0].message
    assert server.exchanges[0].text.endswith("What is this?")
    for question in ("Why?", "How?", "When?"):
        await (await project.resumed()).turn(question)
    assert breaks(server) == []
    server.will(Call("recall", {"ref": re.search(r"recall\((.+?)\)", server.exchanges[0].text)[1]}))
    await (await project.resumed()).turn("And the middle?")
    assert "line 350:" in added(server)


async def test_what_is_in_force_outlasts_a_fold_and_a_compaction(project, server):
    async def accept(question):
        return Answer(True)

    rules = project.write("AGENTS.md", numbered(40, "rule"))
    agent = project.agent({"mode": "plan"}, approve=accept)
    server.will(Call("call_tool", {"name": "propose_plan", "arguments": {"plan": "Paint it blue. " * 20}}))
    await agent.turn("one")
    agent.set_mode("plan")
    rules.write_text(numbered(40, "rule") + "Use tabs.\n")
    server.will(Call("find_tools", {"query": "fetch"}), *reads(project, 70))
    await agent.turn("two")
    folded = server.exchanges[-1]
    await agent.compact()
    await (await project.resumed()).turn("three")
    assert breaks(server) == ["fold", "compact"]
    for exchange in (folded, server.exchanges[-1]):
        assert all(fact in exchange.text for fact in ("Use tabs.", '"required":["url"]', "Paint it blue."))
        assert exchange.text.rfind("Plan mode is on") > exchange.text.rfind("modes are off")


async def test_a_server_that_counts_the_reply_against_a_small_window_gets_a_smaller_limit(project, server):
    def strict(exchange):
        fits = exchange.usage.prompt + exchange.body["max_tokens"] <= 8192
        return "Fits." if fits else Fail(400, "This model's maximum context length is 8192 tokens.")

    project.use("vllm", "m")
    server.will(strict, strict)
    assert (await project.agent().turn("go")).text == "Fits."
    assert breaks(server) == []
    assert "context.window" in project.said(Notice)[0].message


async def test_a_reply_that_ran_into_the_window_makes_room_before_it_goes_on(project, server):
    server.will(*reads(project, 8), Say("The first ha", stop="model_context_window_exceeded"), "lf.")
    assert (await project.agent().turn("go")).text == "The first half."
    assert breaks(server) == ["compact"]


async def test_recall_has_the_arguments_of_a_call_whose_output_was_cut_too(project, server):
    script = f"cat >/dev/null <<'E'\n{numbered(30, 'script')}E\nseq 5000"
    server.will(Call("shell", {"command": script}), *reads(project, 70))
    agent = project.agent()
    await agent.turn("go")
    assert "script 20" not in server.exchanges[-1].text
    server.will(Call("recall", {"ref": "3"}))
    await agent.turn("again")
    assert all(text in server.exchanges[-1].results[-1] for text in (script, "\n2500\n"))


@pytest.mark.parametrize("growing", [False, True])
async def test_overlapping_reads_of_one_file_still_fold(project, server, growing):
    path = project.write("a.txt", numbered(12_000))

    def page(number):
        def step(exchange):
            if growing:
                path.write_text(f"new line {number}\n{path.read_text()}")
            return Call("read", {"path": "a.txt", "start": number * 140 + 1, "end": number * 140 + 150})

        return step

    server.will(*map(page, range(85)))
    await project.agent().turn("go")
    assert set(breaks(server)) == {"fold"}
    assert max(e.usage.prompt for e in server.exchanges) < 160_000


async def test_the_read_just_made_is_spelled_out_if_a_compaction_takes_what_it_points_at(project, server):
    read, *others = reads(project, 4)
    server.will(read, *others, read, TOO_LONG)
    await project.agent().turn("go")
    assert "unchanged" in server.exchanges[-3].results[-1]
    assert "f0 200:" in server.exchanges[-1].results[-1]


async def test_the_users_reason_for_a_refusal_is_never_folded(project, server):
    words = "Never touch the production database. " * 5

    async def refuse(question):
        return Answer(False, feedback=words)

    server.will(Call("shell", {"command": "touch x"}), *reads(project, 70))
    await project.agent(yes=False, approve=refuse).turn("go")
    assert "fold" in breaks(server)
    assert words in server.exchanges[-1].text


async def test_a_head_that_fills_the_window_is_named_as_the_cause(project, server):
    project.set(context_window=8000)
    project.write("AGENTS.md", numbered(400))
    assert "shorten AGENTS.md" in (await project.agent().turn("go")).error


@pytest.mark.parametrize("calls", [(), [Call("search", {})]])
async def test_a_last_reply_too_large_for_a_smaller_window_is_no_dead_end(project, server, calls):
    server.will(Say(numbered(700), calls))
    await project.agent(max_steps=1).turn("one")
    project.set(context_window=8000)
    server.window = 8000
    assert (await (await project.resumed()).turn("two")).text == "Done."
