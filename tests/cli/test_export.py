import json

import pytest

from harness import numbered
from keepwarm.bench.server import Call, Say


@pytest.fixture
async def stored(project, server):
    """A session of two turns. Gives its id."""
    project.write("a.txt", "```\n\x1b[2Jcafé\n")
    calls = [Call("read", {"path": "a.txt"}), Call("read", {"path": "missing.txt"})]
    server.will(Say("Looking.", calls, reasoning="Which file?"), "It greets.", "You are welcome.")
    agent = project.agent()
    await agent.turn("What is in a.txt?")
    ended = await agent.turn("Thanks")
    return ended.session


def exported(project, session):
    done = project.run("export", session, "--format", "atif")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


async def test_a_trajectory_pairs_calls_with_results_and_adds_up_to_what_the_server_billed(
    project, server, dialect, stored
):
    trajectory = exported(project, stored[:6])

    steps = trajectory["steps"]
    assert [step["source"] for step in steps] == ["system", "user", "agent", "agent", "user", "agent"]
    assert [step["step_id"] for step in steps] == [1, 2, 3, 4, 5, 6]
    looking = steps[2]
    assert (looking["message"], looking["reasoning_content"]) == ("Looking.", "Which file?")
    assert [call["arguments"]["path"] for call in looking["tool_calls"]] == ["a.txt", "missing.txt"]
    found, missing = looking["observation"]["results"]
    assert found["source_call_id"] == looking["tool_calls"][0]["tool_call_id"] and "café" in found["content"]
    assert missing["extra"] == {"error": True}
    prompts = [exchange.usage.prompt for exchange in server.exchanges]
    assert [step["metrics"]["prompt_tokens"] for step in steps if step["source"] == "agent"] == prompts
    totals = trajectory["final_metrics"]
    assert totals["total_prompt_tokens"] == sum(prompts)
    assert totals["total_cost_usd"] == pytest.approx(sum(s["metrics"]["cost_usd"] for s in steps if "metrics" in s))


async def test_markdown_keeps_a_result_inside_its_fence_and_is_safe_to_print(project, stored):
    before = project.logs[0].read_bytes()
    project.env["PYTHONIOENCODING"] = "ascii"

    page = project.run("export", str(project.logs[0])).stdout

    assert page.startswith(f"# Session {stored}\n\n## You\n\nWhat is in a.txt?\n\n## Keepwarm\n\nLooking.")
    assert "``````text\nread" in page and "café" in page and "\x1b" not in page
    assert project.logs[0].read_bytes() == before


async def test_what_left_the_context_is_still_exported(project, server):
    project.set(context_window=12_000)
    for number in range(8):
        project.write(f"{number}.txt", numbered(100, f"file{number}"))
    server.will(*(Call("read", {"path": f"{number}.txt"}) for number in range(8)), "Read.")
    ended = await project.agent().turn("Read them all")
    assert "file0 50:" not in server.exchanges[-1].text

    trajectory = exported(project, ended.session)

    assert "file0 50:" in json.dumps(trajectory["steps"])
    assert {step["extra"]["cause"] for step in trajectory["steps"] if "extra" in step} & {"fold", "compact"}
    assert trajectory["final_metrics"]["extra"]["requests"] == len(server.exchanges)


@pytest.mark.parametrize("model", ["claude-sonnet-5-5", "claude-sonnet-5-6"])  # by an appended item, and by a break
async def test_each_reply_has_the_effort_of_its_rung(project, server, model):
    project.use("anthropic", model)
    agent = project.agent({"check.command": "false", "check.tries": 2, "ladder": ["low", "high"]})
    await agent.turn("go")
    ended = await agent.turn("again")

    steps = exported(project, ended.session)["steps"]

    assert [step.get("reasoning_effort") for step in steps if step["source"] == "agent"] == ["low", "high"] * 2


async def test_dollars_on_a_plan_are_labelled(project, server):
    project.set(providers={"deepseek": {"on_plan": True}})
    ended = await project.agent().turn("Hi")

    trajectory = exported(project, ended.session)

    totals = trajectory["final_metrics"]["extra"]
    assert (totals["on_plan"], totals["charged_usd"]) == (True, 0)
    assert trajectory["steps"][-1]["metrics"]["extra"]["on_plan"]


async def test_a_count_that_the_provider_did_not_give_is_left_out(project, server):
    server.will(Say("Hello.", usage={}))
    ended = await project.agent().turn("Hi")

    trajectory = exported(project, ended.session)

    assert trajectory["steps"][-1]["metrics"] == {}
    assert trajectory["final_metrics"].keys() == {"total_steps", "extra"}


@pytest.mark.parametrize(("name", "said"), [("beef", "no session"), ("notes.txt", "notes.txt")])
def test_what_is_no_session_is_refused(project, name, said):
    project.write("notes.txt", "Not a session.\n")
    done = project.run("export", name)
    assert done.returncode in (1, 2) and done.stdout == "" and said in done.stderr and "Traceback" not in done.stderr


async def test_the_latest_session_is_the_default_and_a_failed_check_is_not_the_users_word(project, server):
    assert "no session yet" in project.run("export").stderr
    ended = await project.agent({"check.command": "echo '# wrong'; false", "check.tries": 2}).turn("go")

    page = project.run("export").stdout

    assert page.count("## You") == 1 and "## Sent automatically\n\n````text\nThe check" in page
    steps = exported(project, ended.session)["steps"]
    assert [step["source"] for step in steps] == ["system", "user", "agent", "system", "agent", "system"]
