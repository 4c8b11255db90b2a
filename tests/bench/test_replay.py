import json

import pytest

from harness import numbered
from keepwarm.bench.caches import simulator
from keepwarm.bench.offline import Clock
from keepwarm.bench.server import Call, Say

SIMULATORS = {"chat": "deepseek", "messages": "anthropic", "responses": "openai-automatic"}


async def record(project, cache="deepseek", pause=60, turns=9, **flags):
    """A session in a window small enough to fold. Every third turn reads the first file again."""
    clock = project.server.clock = Clock(1_800_000_000)
    project.server.cache = simulator(cache)
    project.env.setdefault("KEEPWARM_CONTEXT_WINDOW", "40000")
    agent = project.agent(flags, clock=clock)
    for turn in range(turns):
        name = "0.txt" if turn % 3 == 2 else f"{turn}.txt"
        project.write(name, numbered(300, name))
        calls = [Call("read", {"path": name}), Call("write", {"path": "touched", "content": str(turn)})]
        project.server.will(Say(calls=calls, reasoning="Let me look. " * 20), Say("Seen.", reasoning="Well. " * 50))
        assert (await agent.turn(f"Read {name}")).status == "done"
        clock.now += pause
    return agent


def replay(project, *arguments):
    done = project.run("bench", "replay", project.logs[0].stem, "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return {row["name"]: row for row in json.loads(done.stdout)["rows"]}


def assert_reproduced(rows):
    recorded, again = rows["as recorded"], rows["replayed"]
    assert (again["requests"], again["breaks"]) == (recorded["requests"], recorded["breaks"])
    assert again["cost_usd"] == pytest.approx(recorded["cost_usd"], rel=0.01)


async def test_the_recorded_settings_reproduce_the_bill_and_nothing_is_run_sent_or_changed(project, dialect):
    await record(project, SIMULATORS[dialect], pause=400)
    (project.root / "touched").unlink()
    stored = {path: path.read_bytes() for path in project.home.rglob("*") if path.is_file()}
    sent = len(project.server.exchanges)
    project.set(api_key=None)

    rows = replay(project)

    assert rows["as recorded"]["breaks"] > 0
    assert_reproduced(rows)
    assert stored == {path: path.read_bytes() for path in project.home.rglob("*") if path.is_file()}
    assert len(project.server.exchanges) == sent and not (project.root / "touched").exists()


async def test_a_compaction_a_rewind_an_aside_and_a_change_of_model_are_played_too(project):
    agent = await record(project, turns=4)
    await agent.aside("Why?")
    await agent.compact()
    await agent.turn("And now?")
    await agent.turn("No, wait.")
    agent.rewind(agent.history.turns[-1], conversation=True, files=False)
    await agent.turn("This instead.")
    agent.choose({"model": "deepseek-flash", "base_url": f"{project.server.url}/v1", "api_key": "none"})
    await agent.turn("Once more.")

    rows = replay(project)

    assert rows["as recorded"]["breaks"] >= 3
    assert_reproduced(rows)


@pytest.mark.parametrize(("pause", "cheaper", "dearer"), [(10, "5m", "1h"), (900, "1h", "5m")])
async def test_the_real_pauses_decide_which_lifetime_is_cheaper(project, pause, cheaper, dearer):
    project.speak("messages")
    await record(project, "anthropic", pause, turns=6, **{"cache.ttl": "5m", "context.policy": "keep"})
    project.set(context_policy="keep")

    rows = replay(project)

    assert rows[f"ttl {cheaper}"]["cost_usd"] < rows[f"ttl {dearer}"]["cost_usd"]
    assert rows["ttl 5m"]["cost_usd"] == rows["replayed"]["cost_usd"]


@pytest.mark.parametrize(("first", "second"), [("keep", "thrifty"), ("thrifty", "keep")])
async def test_another_policy_costs_what_it_would_really_have_cost(project, first, second):
    """A file that one policy has folded away is sent again where the other gives a pointer."""
    project.speak("messages")
    project.set(context_window=200_000, cache_ttl="5m")
    await record(project, "anthropic", 400, 24, **{"context.policy": first})
    rows = replay(project, "--policy", second)
    await project.close()
    project.logs[0].unlink()

    await record(project, "anthropic", 400, 24, **{"context.policy": second})

    real = replay(project)["as recorded"]
    # A replay only estimates the size of a read, so a fold may fall due a turn apart, and the last one not at all.
    assert abs(rows[second]["breaks"] - real["breaks"]) <= 1
    assert abs(rows[second]["breaks"] - rows["as recorded"]["breaks"]) >= 3
    assert rows[second]["cost_usd"] == pytest.approx(real["cost_usd"], rel=0.02)


@pytest.mark.parametrize("provider", ["deepseek", "anthropic", "openai"])
async def test_a_session_can_be_priced_on_any_other_provider(project, dialect, provider):
    await record(project, SIMULATORS[dialect], turns=3)

    rows = replay(project, "--provider", provider)

    assert rows[provider]["usage"]["prompt"] == pytest.approx(rows["replayed"]["usage"]["prompt"], rel=0.05)
    assert rows[provider]["usage"]["read"] > 0 < rows[provider]["cost_usd"]


async def test_counts_follow_the_providers_tokenizer(project):
    def doubled(exchange):
        return Say("Done.", usage={"prompt_tokens": 2 * exchange.usage.prompt, "completion_tokens": 5})

    project.server.will(doubled, doubled)
    agent = project.agent()
    await agent.turn("One")
    await agent.turn("Two")

    rows = replay(project)

    assert rows["replayed"]["usage"]["prompt"] == rows["as recorded"]["usage"]["prompt"]
    page = project.run("bench", "replay", str(project.logs[0])).stdout
    assert "unmeasured" in page and "simulated" in page and "cannot know" in page


async def test_what_cannot_be_replayed_is_explained(project):
    await record(project, turns=1)
    project.write("notes.txt", "Not a log.")
    for arguments, said in (
        (["nothing"], "no session"),
        (["notes.txt"], "not a Keepwarm session"),
        ([project.logs[0].stem, "--ttl", "1h"], "only one lifetime"),
        ([project.logs[0].stem, "--provider", "antropic"], "Did you mean"),
    ):
        done = project.run("bench", "replay", *arguments)
        assert done.returncode in (1, 2) and said in done.stderr and "Traceback" not in done.stderr
