"""The check, the ladder and the budget."""

import json

import pytest

from harness import added, breaks, numbered
from keepwarm import KeepwarmError, Session
from keepwarm.agent.events import BreakDeclared, Checked, CheckResult, Notice
from keepwarm.bench.server import Call, Fail, Say
from keepwarm.cli.main import parser
from keepwarm.errors import ConfigError

PASSES_IF_FIXED = "test -e fixed || { echo 2 tests failed; exit 1; }"
FIX = Call("write", {"path": "fixed", "content": "yes"})


def rungs(server):
    return [(e.body["model"], e.body.get("reasoning_effort")) for e in server.exchanges if e.source == "turn"]


async def test_a_failed_check_goes_back_until_it_passes(project, server, dialect):
    server.will("Done, I think.", FIX, "Now it is.")
    agent = project.agent({"check.command": PASSES_IF_FIXED})
    ended = await agent.turn("go")
    assert (ended.status, ended.text, ended.check) == ("done", "Now it is.", CheckResult(passed=True, tries=2))
    assert "2 tests failed\n[exit 1]" in added(server, 1) and breaks(server) == []
    assert [turn.text for turn in agent.history.turns] == ["go"]


def test_a_check_that_never_passes_fails_the_run_which_can_be_resumed(project, server):
    ran = project.run("--json", "--check", PASSES_IF_FIXED, "-p", "go")
    assert (ran.returncode, len(server.exchanges)) == (1, 3) and "2 tests failed" in ran.stderr
    assert json.loads(ran.stdout.splitlines()[-1])["check"] == {"passed": False, "tries": 3}
    server.will(FIX)
    assert project.run("--yes", "-c", "--check", PASSES_IF_FIXED, "-p", "again").returncode == 0
    assert breaks(server) == []


@pytest.mark.parametrize(("tries", "max_steps"), [(1, None), (3, 1)])
async def test_the_failure_that_ended_a_turn_is_known_in_the_next(project, server, dialect, tries, max_steps):
    server.will("All tests pass.")
    await project.agent({"check.command": "expr 40 + 2; false", "check.tries": tries}, max_steps=max_steps).turn("go")
    await (await project.resumed()).turn("Go on.")
    assert "the turn ended there. Its output:\n42\n[exit 1]" in added(server, 1) and breaks(server) == []


async def test_a_check_that_hangs_fails_and_its_output_is_bounded(project, server):
    flags = {"check.command": "seq 200000; sleep 600", "check.timeout": 2, "check.tries": 2}
    server.will("Done.", lambda sent: Call("recall", {"ref": "3", "find": "123456"}))
    agent = project.agent(flags)
    agent.listen(lambda event: isinstance(event, Checked) and agent.set_check("true"))
    assert (await agent.turn("go")).check == CheckResult(passed=True, tries=2)
    report = added(server, 1)
    assert len(report) < 50_000 and "recall(3:" in report and "timed out after 2 s" in report
    assert server.exchanges[-1].results[-1].endswith(" 123456")


async def test_a_projects_check_needs_trust(project, server):
    project.write(".keepwarm/config.toml", '[check]\ncommand = "touch ran"\n')
    assert (await project.agent().turn("go")).check is None and not (project.root / "ran").exists()
    assert (await project.agent(trust=True).turn("go")).check.passed


async def test_each_failure_moves_one_rung_up_and_each_turn_starts_at_the_bottom(project, server):
    project.set(ladder="max")  # which the flags replace
    flags = {"check.command": PASSES_IF_FIXED, "check.tries": 4, "ladder": ["deepseek-flash@low", "low", "high"]}
    agent = project.agent(flags)
    assert (await agent.turn("go")).stop_reason == "check"
    top = ("deepseek-v4-pro", "high")
    assert rungs(server) == [("deepseek-flash", "low"), ("deepseek-v4-pro", "low"), top, top]
    assert breaks(server) == ["reconfigure"] * 2 and all(one.cost_usd for one in project.said(BreakDeclared))
    project.write("fixed", "")
    await agent.turn("again")
    assert rungs(server)[-1] == ("deepseek-flash", "low") and agent.rung.number == 1


async def test_a_later_run_resumes_with_the_sessions_own_model(project, server):
    flags = {"check.command": "false", "check.tries": 2, "ladder": ["low", "deepseek-flash@"]}
    await project.agent(flags).turn("go")
    project.set(model=None)
    await (await project.resumed(flags)).turn("again")
    assert rungs(server)[2:] == rungs(server)[:2] == [("deepseek-v4-pro", "low"), ("deepseek-flash", None)]


@pytest.mark.parametrize(("provider", "model"), [("openai", "gpt-6.2-sol"), ("anthropic", "claude-opus-5-5")])
async def test_going_up_keeps_the_cache_where_the_provider_allows(project, server, provider, model):
    project.use(provider, model)
    server.will("Done.", FIX)
    await project.agent({"check.command": PASSES_IF_FIXED, "ladder": ["low", "high"]}).turn("go")
    assert breaks(server) == []
    assert b'"high"' not in server.exchanges[0].raw and b'"effort":"high"' in server.exchanges[1].raw


async def test_elsewhere_going_up_folds_for_free(project, server):
    for number in range(4):
        project.write(f"{number}.txt", numbered(900, str(number)))
    reads = [Call("read", {"path": f"{number}.txt"}) for number in range(4)]
    server.will(*reads, *[Call("search", {"pattern": f"x{number}"}) for number in range(10)], "Done.", FIX)
    await project.agent({"check.command": PASSES_IF_FIXED, "ladder": ["low", "high"]}).turn("go")
    assert breaks(server) == ["reconfigure"]
    assert [(one.cause, one.cost_usd == 0) for one in project.said(BreakDeclared)] == [
        ("reconfigure", False),
        ("fold", True),
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"ladder": ["low", "high"]}, "needs a check"),
        ({"ladder": ["low", "hihg"], "check.command": "true"}, "Did you mean 'high'"),
        ({"ladder": ["low", "deepseek-flash"], "check.command": "true"}, "write deepseek-flash@"),
        ({"ladder": ["low", "", "high"], "check.command": "true"}, "not a rung"),
        ({"budget.session": 1, "model": "unheard-of"}, "needs a price"),
        ({"budget.session": 1, "ladder": ["low", "unheard-of@"], "check.command": "true"}, "needs a price"),
        ({"budget.session": 1, "fallback": ["ollama:free"]}, "needs a price"),
        ({"ladder": ["low", "deepseek-flahs@high"], "check.command": "true"}, "Did you mean 'deepseek-flash'"),
        ({"budget.session": 1, "subagents.model": "unheard-of"}, "subagents.model .* needs a price"),
        ({"subagents.model": "deepseek-flahs"}, "Did you mean 'deepseek-flash'"),
        ({"budget.session": "nan"}, "budget.session"),
    ],
)
async def test_what_cannot_work_stops_the_start(project, flags, cause):
    with pytest.raises(ConfigError, match=cause):
        project.agent(flags)


def test_a_stop_at_the_budget_loses_nothing_and_resumes(project, server):
    server.will(FIX)
    ran = project.run("--yes", "--max-cost", "0.000001", "-p", "go")
    assert (ran.returncode, len(server.exchanges)) == (1, 1) and "higher --max-cost" in ran.stderr
    assert project.run("-c", "--max-cost", "0.000001", "-p", "more").returncode == 1 and len(server.exchanges) == 1
    assert project.run("-c", "--max-cost", "1", "-p", "go on").returncode == 0
    assert "Wrote 1 lines" in added(server) and breaks(server) == []


async def test_subagents_and_side_requests_count_and_are_stopped_too(project, server):
    dear = {"prompt_tokens": 10**6, "completion_tokens": 1, "prompt_cache_hit_tokens": 0}
    server.will(Call("call_tool", {"name": "subagent", "arguments": {"task": "Look."}}))
    server.will(Say(calls=[Call("search", {})], usage=dear), source="subagent")
    agent = project.agent({"budget.session": 0.5})
    assert (await agent.turn("go")).stop_reason == "budget" and agent.budget_left == 0
    with pytest.raises(KeepwarmError, match="its limit is"):
        await agent.aside("Why?")
    assert [e.source for e in server.exchanges] == ["turn", "subagent"]


async def test_a_request_of_unknown_cost_does_not_lift_the_limit(project, server):
    server.will(Say(calls=[Call("search", {})], usage={}))
    ended = await project.agent({"budget.session": 100}).turn("go")
    assert ended.stop_reason == "budget" and "unknown" in ended.error and len(server.exchanges) == 1


async def test_a_request_without_a_count_of_cache_reads_counts_as_uncached(project, server):
    project.use("gemini", "gemini-4-argon")
    counts = {"prompt_tokens": 100_000, "completion_tokens": 0}  # $0.40
    server.script = lambda exchange: Say(calls=[Call("search", {"pattern": str(len(exchange.raw))})], usage=counts)
    ended = await project.agent({"budget.session": 1}).turn("go")
    assert (ended.stop_reason, ended.cost_usd, len(server.exchanges)) == ("budget", None, 3)


async def test_under_a_budget_a_model_without_a_price_is_refused_before_the_cache_is_lost(project, server):
    agent = project.agent({"budget.session": 1})
    await agent.turn("one")
    with pytest.raises(ConfigError, match="needs a price"):
        agent.choose({"model": "unheard-of"})
    await agent.turn("two")
    assert breaks(server) == []


async def test_after_a_fallback_the_ladder_keeps_to_the_new_providers_model(project, server):
    project.set(providers={"kimi": {"base_url": f"{server.url}/v1"}}, fallback=["kimi:kimi-k3"])
    project.env["MOONSHOT_API_KEY"] = "another-dummy-9876543210"
    server.will(Fail(402, "No funds"))
    agent = project.agent({"check.command": "false", "ladder": ["flash@low", "medium", "pro@high"]})
    await agent.turn("go")
    assert rungs(server) == [("deepseek-flash", "low"), *[("kimi-k3", effort) for effort in (None, "medium", "high")]]
    assert (agent.session.choice.provider, agent.session.choice.model) == ("kimi", "kimi-k3")


async def test_a_ladder_does_not_forget_the_window_that_the_server_stated(project, server):
    server.will(Fail(400, "This model's maximum context length is 16000 tokens"))
    agent = project.agent({"check.command": "true", "ladder": ["low", "high"]})
    await agent.turn("one")
    await agent.turn("two")
    assert agent.context.window == 16_000


async def test_in_the_library(project, server):
    project.write("fixed", "")
    given = {"check": PASSES_IF_FIXED, "ladder": ["low", "high"], "max_cost": 5}
    async with Session(project.root, env=project.env, **given) as session:
        assert (await session.send("go")).check.passed
    assert rungs(server) == [("deepseek-v4-pro", "low")]
    async with Session(project.root, env=project.env, resume=True, max_cost=1e-6) as session:
        with pytest.raises(KeepwarmError, match="resume the session with a higher max_cost"):
            await session.send("more")
    with pytest.raises(ConfigError, match="nothing would be checked"):
        Session(project.root, env=project.env, check="")


async def test_a_subagent_that_names_the_sessions_own_model_keeps_its_effort_and_reads_its_head(project, server):
    project.use("anthropic", "claude-sonnet-5-6")
    project.write(".claude/agents/scout.md", "---\ndescription: Looks.\nmodel: sonnet\n---\nLook.")
    server.will(Call("call_tool", {"name": "subagent", "arguments": {"task": "Look.", "agent": "scout"}}))
    await project.agent({"effort": "low"}).turn("go")
    theirs = server.exchanges[1]
    assert theirs.body.get("output_config") == {"effort": "low"} and theirs.usage.read > 0


async def test_leaving_the_flex_tier_is_named_as_the_cause_of_the_break(project, server):
    project.use("openai", "gpt-6.2-sol")
    await project.agent({"service_tier": "flex"}).turn("go")
    await (await project.resumed()).turn("again")
    assert project.said(BreakDeclared)[0].message.startswith("The service tier changed to the default")


@pytest.mark.parametrize(
    ("speaks", "asks", "setting", "gets"),
    [
        ("messages", "haiku", "opus", "haiku"),
        ("messages", "", "opus", "opus"),
        ("messages", "inherit", "opus", "sonnet"),
        ("chat", "haiku", "deepseek-flash", "flash"),
        ("chat", "haiku", "", "pro"),
        ("chat", "", "haiku", "pro"),
        ("messages", "opus[1m]", "", "opus"),
    ],
)
async def test_a_subagent_gets_the_model_that_it_asks_for_at_that_price(project, server, speaks, asks, setting, gets):
    project.speak(speaks)
    project.write(".claude/agents/scout.md", f"---\ndescription: Looks.\nmodel: {asks}\n---\nLook.")
    server.will(Call("call_tool", {"name": "subagent", "arguments": {"task": "Look.", "agent": "scout"}}))
    agent = project.agent({"subagents.model": setting})
    await agent.turn("go")
    (theirs,) = [exchange for exchange in agent.session.exchanges if exchange.agent]
    assert gets in theirs.model == server.exchanges[1].body["model"] and theirs.cost > 0
    assert any("provider lacks" in notice.message for notice in project.said(Notice)) == (speaks == "chat")
    assert breaks(server) == []


@pytest.mark.parametrize(
    ("flag", "value"), [*(("--max-cost", value) for value in ("", "0", "nan", "two", "1,50")), ("--check", " ")]
)
def test_an_empty_or_wrong_flag_does_not_lift_the_limit_or_the_check(flag, value, capsys):
    with pytest.raises(SystemExit):
        parser().parse_args([flag, value])
    assert f"argument {flag}" in capsys.readouterr().err


async def test_the_user_is_told_of_a_rung_out_of_reach_and_of_a_check_that_cannot_start(project, server):
    agent = project.agent({"check.command": "pytets -q", "check.tries": 1, "ladder": ["low", "high"]})
    await agent.turn("go")
    await agent.turn("again")
    said = " ".join(notice.message for notice in project.said(Notice))
    assert said.count("will not reach high") == 1 and "in the check was not found" in said


async def test_with_the_budget_spent_the_ladder_keeps_the_cache(project, server):
    agent = project.agent({"check.command": "false", "ladder": ["low", "high"], "budget.session": 0.000001})
    assert (await agent.turn("go")).stop_reason == "budget"
    assert agent.rung.number == 1 and project.said(BreakDeclared) == []
