"""After any question, whatever the answer, a whole turn and a clean exit still work."""

import json

import pytest
from ui.terminal import ANSWERABLE, CTRL_C, CTRL_D, ENTER, ESC

from harness import KEY, added, numbered
from keepwarm.bench.server import Call

TOUCH = Call("shell", {"command": "touch made"})
PLAN = Call("call_tool", {"name": "propose_plan", "arguments": {"plan": "Do it."}})


def answer(terminal, keys):
    if keys in (ESC, CTRL_C):
        terminal.sees(ANSWERABLE)
        terminal.type(keys)
    else:
        terminal.answer(keys)


def goes_on(terminal, server, leave="/quit" + ENTER):
    terminal.idle()
    server.will("Still here.")
    terminal.do("are you there?")
    terminal.sees("Still here.")
    terminal.type(leave)
    assert terminal.ended() == 0 and terminal.is_sane


def wants_trust(project):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}
    project.write(".claude/settings.json", json.dumps({"hooks": hooks}))


@pytest.mark.parametrize(("keys", "leave"), [("y", "/quit" + ENTER), ("n", CTRL_D), (ESC, CTRL_C * 2)])
def test_trust(project, server, start, keys, leave):
    wants_trust(project)
    terminal = start(ready=False)
    answer(terminal, keys)
    goes_on(terminal, server, leave)
    assert (project.root / "hooked").exists() == (keys == "y")


def test_leaving_at_the_trust_question_trusts_nothing(project, start):
    wants_trust(project)
    terminal = start(ready=False)
    terminal.sees(ANSWERABLE)
    terminal.quit()
    assert terminal.is_sane and not list(project.data.glob("projects/*"))


def test_a_message_typed_at_the_trust_question_waits_in_view(project, server, start):
    wants_trust(project)
    terminal = start(ready=False)
    terminal.sees(ANSWERABLE)
    terminal.type("hello there" + ENTER)
    terminal.sees("afterwards: hello there")
    terminal.answer("n")
    terminal.sees("Done.")
    assert server.exchanges[0].blocks[-1].text == "hello there"


def test_trust_and_then_set_up(project, server, start):
    wants_trust(project)
    project.set(api_key=None)
    terminal = start(ready=False)
    terminal.answer("y")
    terminal.pick("Your deepseek API key", KEY)
    terminal.pick("❯ deepseek-v4-pro")
    goes_on(terminal, server)


@pytest.mark.parametrize("keys", ["y", "2", "3", ESC])
def test_price(project, server, start, keys):
    terminal = start()
    terminal.do("hello")
    terminal.send("/model deepseek-flash")
    answer(terminal, keys)
    goes_on(terminal, server)


@pytest.mark.parametrize(("mode", "call"), [("ask", TOUCH), ("plan", PLAN)], ids=["call", "plan"])
@pytest.mark.parametrize("keys", ["y", "n", CTRL_C])
def test_approval(project, server, start, mode, call, keys):
    server.will(call)
    terminal = start("--mode", mode, "go", ready=False)
    answer(terminal, keys)
    goes_on(terminal, server)
    assert "Do not try it another way" not in terminal.words and "wait for me" not in terminal.words


def test_a_message_typed_under_an_approval_is_shown(project, server, start):
    server.will(TOUCH)
    terminal = start("go", ready=False)
    terminal.sees(ANSWERABLE)
    terminal.type("and mind the tests" + ENTER)
    terminal.until(lambda: "next step: and mind the tests" in terminal.visible and "Run this" in terminal.visible)
    terminal.answer("y")
    terminal.sees("Done.")
    assert added(server).endswith("and mind the tests")


def test_a_refusal_does_not_outlive_its_turn(project, server, start, held):
    server.will(TOUCH, held(numbered(1)))
    terminal = start("go", ready=False)
    terminal.answer("n")
    terminal.idle()
    terminal.send("just talk")
    terminal.sees("lazy dog")
    terminal.type("!touch x" + ENTER)
    terminal.sees("afterwards: !touch x")
    held.release()
    terminal.until((project.root / "x").exists)
