import asyncio
import dataclasses
import enum
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Annotated

import msgspec
import pytest

import keepwarm
from harness import PNG, added, breaks, numbered
from keepwarm import Answer, Blocking, ConfigError, KeepwarmError, Session, SystemPrompt, Tool, events
from keepwarm.bench.server import Call, Fail

EXAMPLES = Path(__file__).parents[2] / "examples"
WRITE = Call("write", {"path": "a.txt", "content": "new\n"})


@pytest.fixture
def session(project):
    return lambda **arguments: Session(project.root, env=project.env, **arguments)


def double(n: int) -> int:
    """Double a number."""
    return 2 * n


async def shout(word: str, times: int = 1) -> str:
    """Shout a word."""
    return word.upper() * times


def through(name, **arguments):
    return Call("call_tool", {"name": name, "arguments": arguments})


def test_the_exported_names_are_these_and_load_only_on_use():
    names = "Answer Blocking ConfigError KeepwarmError Question Session SystemPrompt Tool ToolError events"
    assert keepwarm.__all__ == names.split() and all(hasattr(keepwarm, name) for name in keepwarm.__all__)
    code = "import keepwarm, sys; print([name for name in sys.modules if name.startswith(('keepwarm.', 'msgspec'))])"
    assert subprocess.check_output([sys.executable, "-c", code], env={}, text=True) == "[]\n"


async def test_a_function_added_mid_session_only_appends_and_survives_a_resume(session, server, dialect):
    server.will(Call("double", {"n": 4}), "Eight.", through("shout", word="hi"), "Done.", through("shout", word="x"))
    async with session(tools=[double]) as first:
        assert (await first.send("Double 4")).text == "Eight."
        first.add_tool(shout)
        await first.send("Shout")
    async with session(tools=[double, shout], resume=first.id) as second:
        await second.send("Again")

    assert "Double a number." in server.exchanges[0].raw.decode() and "Shout a word." in added(server, 2)
    assert server.exchanges[-1].results == ["8", "HI", "X"]
    assert server.exchanges[-1].text.count("Shout a word.") == 1
    assert breaks(server) == []


async def test_an_added_function_is_announced_again_after_a_compaction(session, server):
    async with session(settings={"context": {"window": 12_000}}) as one:
        await one.send("Hello")
        one.add_tool(shout)
        await one.send("Hello again")
        while "compact" not in breaks(server):
            server.will(numbered(150))
            await one.send("Write on")
    assert server.exchanges[-1].text.count("Shout a word.") == 1


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Point:
    x: int
    y: int


async def test_arguments_arrive_as_their_types_and_faults_go_to_the_model(session, server):
    def paint(at: Point, colour: Annotated[Colour, msgspec.Meta(description="Its hue.")], note: str | None, size=1):
        return {"sum": at.x // at.y, "name": colour.name, "note": note, "size": size}

    fine = {"at": {"x": 4, "y": 2}, "colour": "red", "note": None}
    faults = {"colour": "blue"}, {"extra": 1}, {"at": {"x": 1, "y": 0}}
    server.will([Call("paint", fine | fault) for fault in ({}, *faults)], "Done.")
    async with session(tools=[paint]) as one:
        await one.send("Paint")

    good, blue, extra, raised = server.exchanges[-1].results
    assert good == '{"sum":2,"name":"RED","note":null,"size":1}'
    assert blue.startswith("Not run:") and "no argument `extra`" in extra and "raised ZeroDivisionError" in raised
    schema = next(t["function"] for t in server.exchanges[0].body["tools"] if t["function"]["name"] == "paint")
    assert schema["parameters"]["required"] == ["at", "colour", "note"] and "Its hue." in str(schema)


@pytest.mark.parametrize(
    "arguments",
    [
        {"tools": [lambda: 1]},
        {"tools": [double, double]},
        {"tools": [Tool(lambda *many: 1, name="many")]},
        {"tools": [Tool(double, name="call_tool")]},
        {"settings": {"modle": "x"}},
        {"resume": "missing"},
        {"max_steps": 0},
    ],
)
def test_wrong_arguments_are_refused_at_once(session, arguments):
    with pytest.raises(ConfigError):
        session(**arguments)


async def test_functions_heed_the_mode_the_rules_and_their_own_wish_to_ask(session, server):
    tools = [double, Tool(double, "look", read_only=True), Tool(double, "risky", ask=True), Tool(double, "banned")]
    calls = [Call(name, {"n": 1}) for name in ("double", "look", "risky", "banned")]
    server.will(calls, "Done.", calls[:2], "Done.")
    async with session(tools=tools, settings={"permissions.deny": ["banned"]}) as one:
        await one.send("Go")
        one.mode = "plan"
        await one.send("Plan")
    assert [text[:7] for text in server.exchanges[-1].results] == ["2", "2", "Refused", "Refused", "Refused", "2"]


async def test_the_callback_decides_and_without_one_nothing_is_changed(session, project, server):
    async def declines(question):
        return Answer(False, feedback=f"Not {question.change.path.name}.")

    for approve, expected in (None, "Refused."), (declines, "Not a.txt."), (lambda question: "no", "refused"):
        server.will(WRITE, "Done.")
        async with session(approve=approve) as one:
            await one.send("Write")
        assert expected in server.exchanges[-1].results[0] and not (project.root / "a.txt").exists()
    server.will(WRITE, "Done.")
    async with session(approve=lambda question: True) as one:
        seen = [event async for event in one.stream("Write")]
    assert (project.root / "a.txt").read_text() == "new\n"
    assert isinstance(seen[-1], events.TurnEnded) and any(isinstance(event, events.FileChanged) for event in seen)


async def test_sessions_share_the_static_part_and_a_changed_part_is_appended_on_resume(session, project, server):
    project.speak("messages")
    for system in "Be terse.", SystemPrompt("Be terse.", "For Ann."), SystemPrompt("Be terse.", "For Bo."):
        async with session(system=system) as one:
            await one.send("Hello", [PNG])
    for part in "For Bo.", "For Cy.":
        async with session(system=SystemPrompt("Be terse.", part), resume=one.id) as one:
            await one.send("Again")

    plain, ann, bo = ([block["text"] for block in exchange.body["system"]] for exchange in server.exchanges[:3])
    assert plain[0].startswith("Be terse.") and (ann, bo) == ([*plain, "For Ann."], [*plain, "For Bo."])
    assert "system-reminder" not in added(server, 3) and "For Cy." in added(server, 4)


async def test_a_failed_or_abandoned_turn_leaves_the_session_usable(session, server):
    async def forever() -> None:
        await asyncio.Event().wait()

    server.will(Fail(403, "Not today"), Call("forever", {}), "Back.")
    async with session(tools=[forever]) as one:
        with pytest.raises(KeepwarmError, match="Not today"):
            await one.send("One")
        async for event in one.stream("Two"):
            if isinstance(event, events.ToolStarted):
                break
        assert (await one.send("Three")).text == "Back."
    assert "Interrupted" in server.exchanges[-1].results[0] and breaks(server) == []
    with pytest.raises(KeepwarmError, match="closed"):
        await one.send("Four")


async def test_the_blocking_wrapper_runs_several_turns_inside_a_running_loop(session, server):
    server.will("One.", through("double", n=2), "Two.", "Three.", "Four.")
    with Blocking(session()) as one:
        assert one.send("First").text == "One."
        one.add_tool(double)
        one.mode = "accept-edits"
        assert [event.text for event in one.stream("Second") if isinstance(event, events.ToolEnded)] == ["4"]
        for event in one.stream("Third"):
            if isinstance(event, events.Replied):
                break
        assert one.send("Fourth").text == "Four."
    assert breaks(server) == [] and "keepwarm" not in [thread.name for thread in threading.enumerate()]
    with pytest.raises(KeepwarmError, match="closed"):
        one.send("Fifth")


@pytest.mark.parametrize("run", [Blocking.send, lambda one, text: list(one.stream(text))])
def test_ctrl_c_interrupts_a_blocking_turn_and_the_next_one_works(session, server, run):
    async def slow() -> None:
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.Event().wait()

    server.will(Call("slow", {}), "Back.")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with Blocking(session(tools=[slow])) as one:
            with pytest.raises(KeyboardInterrupt):
                run(one, "Wait")
            assert one.send("Again").text == "Back."
    finally:
        signal.signal(signal.SIGINT, before)


def example(name, project):
    command = [sys.executable, EXAMPLES / name]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_review_example(project, server):
    server.will("It greets.", "With hello.txt.")
    assert "With hello.txt." in example("review.py", project)
    assert breaks(server) == []


def test_the_tools_example(project, server):
    writes = [Call("write", {"path": name, "content": "Hello\n"}) for name in ("hello.txt", "hello.py")]
    server.will(Call("ticket", {"number": 7}), writes, "Added.", through("move_ticket", number=7, state="closed"))
    assert (
        example("tools_and_events.py", project) == "[ticket]\n[write]\n[write]\nAdded.\n[done]\nTicket 7 is closed.\n"
    )
    assert [path.name for path in project.root.iterdir()] == ["hello.txt"]
    assert breaks(server) == []


def test_the_own_loop_example_has_its_undeclared_break_refused(project, server):
    project.speak("messages")
    server.will(Call("count", {"word": "prefix"}), "Six.", "Noon.", "Midi.")
    printed = example("own_loop.py", project)

    assert "Refused: the request differs from its parent" in printed and "Midi." in printed
    first, second, third, declared = server.exchanges
    assert second.results == ["6"] and second.extends(first) and third.extends(second) and not declared.extends(third)
    assert b"cache_control" in first.raw and not any(exchange.objection for exchange in server.exchanges)
