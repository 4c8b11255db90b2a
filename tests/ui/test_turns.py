"""A day's work at the keyboard."""

import json

from ui.terminal import ANSWERABLE, CTRL_G, CTRL_J, CTRL_O, CTRL_R, CTRL_U, DOWN, ENTER, ESC, SHIFT_TAB, TAB, UP

from harness import PNG, added, breaks, numbered, wait_for
from keepwarm.bench.server import Call, Fail, Say

EDIT = Call("edit", {"path": "calc.py", "old": "a - b", "new": "a + b"})
CALC = "def add(a, b):\n    return a - b\n"
WAITS = "echo begun; until [ -e go ]; do sleep 0.02; done"


def deferred(name, **arguments):
    return Call("call_tool", {"name": name, "arguments": arguments})


def test_an_edit_is_shown_as_a_diff_and_made_once_approved(project, server, start):
    project.speak("messages")
    calc = project.write("calc.py", CALC)
    server.will(Say("The sign is **wrong**.", [EDIT], reasoning="Look at the operator."), "Fixed.")
    terminal = start("fix add", ready=False)
    terminal.sees("Look at the operator. The sign is wrong.", "2 - return a - b 2 + return a + b", "Change calc.py?")
    assert calc.read_text() == CALC and b"\a" in terminal.raw
    terminal.answer()
    terminal.sees("Fixed.", "2 model calls")
    assert "a + b" in calc.read_text() and terminal.words.count("return a + b") == 1
    usage = server.exchanges[-1].usage
    for part in ("ask", "claude-sonnet-4-5", f"hit {usage.read / usage.prompt:.0%}", "saved $", "warm 5m"):
        assert part in terminal.meter
    assert breaks(server) == []


def test_always_holds_in_the_next_run_but_not_for_a_command_joined_on(project, server, start):
    touch = Call("shell", {"command": "touch made"})
    server.will(touch, "Made.", touch, Call("shell", {"command": "touch made && mkdir other"}))
    terminal = start("go", ready=False)
    terminal.sees("$ touch made", "shell(touch *)")
    terminal.answer("2")
    terminal.sees("Made.")
    terminal.quit()
    (project.root / "made").unlink()

    terminal = start("-c", "again", ready=False)
    terminal.sees("$ touch made && mkdir other", ANSWERABLE)
    assert (project.root / "made").exists()
    terminal.type(ESC)
    terminal.idle()
    assert not (project.root / "other").exists() and len(server.exchanges) == 4
    assert breaks(server) == []


def test_a_refusal_with_a_word_goes_on_and_a_plain_one_stops(project, server, start):
    calc = project.write("calc.py", CALC)
    server.will(EDIT, EDIT)
    terminal = start("fix add", ready=False)
    terminal.answer(DOWN + DOWN)
    terminal.pick("What should the model do instead?", "use sum()")
    terminal.answer("n")
    terminal.idle()
    assert "They say: use sum()" in added(server) and len(server.exchanges) == 2
    assert calc.read_text() == CALC


def test_keys_typed_ahead_do_not_answer_a_question(project, server, start, held):
    calc = project.write("calc.py", CALC)
    server.will(held(calls=[EDIT]))
    terminal = start("fix add", ready=False)
    terminal.sees("Type to steer")
    terminal.type("y")
    terminal.holds("y")
    held.release()
    terminal.sees("Change calc.py?", "first send or clear")
    terminal.type(ENTER + ENTER + "2" + ENTER)
    terminal.sees(ANSWERABLE)
    assert calc.read_text() == CALC
    terminal.answer()
    terminal.idle()
    assert added(server).endswith("y\n2") and not list(project.data.glob("projects/*"))


def test_typing_during_a_command_steers_the_next_step(project, server, start):
    server.will(Call("shell", {"command": WAITS}), "Noted.")
    terminal = start("--yes", "build it", ready=False)
    terminal.until(lambda: "\n  begun" in terminal.visible, "live output")
    terminal.type("use the blue one" + ENTER + "/context" + ENTER + "!echo later" + ENTER)
    terminal.sees("next step: use the blue one", "tokens in use", "afterwards: !echo later")
    project.write("go", "")
    terminal.sees("❯ use the blue one Noted.", "● ! echo later later")
    assert added(server).endswith("use the blue one")
    terminal.do("thanks")
    assert "$ echo later\nlater" in added(server) and breaks(server) == []


def test_a_prompt_hook_also_judges_what_is_typed_during_a_turn(project, server, start, held):
    project.set(hooks={"UserPromptSubmit": [{"command": "if grep -q hunter2; then echo A password >&2; exit 2; fi"}]})
    server.will(held("Working on it"))
    terminal = start("build it", ready=False)
    terminal.sees("Working on it")
    terminal.type("use hunter2" + ENTER)
    terminal.sees("turned the prompt away: A password")
    terminal.holds("use hunter2")
    terminal.type(CTRL_U + "use the blue one" + ENTER)
    terminal.sees("next step: use the blue one")
    held.release()
    terminal.sees("Done.")
    assert added(server).endswith("use the blue one") and "hunter2" not in server.exchanges[-1].text


def test_a_message_is_sent_even_if_the_turn_ends_while_a_hook_judges_it(project, server, start, held):
    project.set(hooks={"UserPromptSubmit": [{"command": f"if grep -q late.word; then touch judging; {WAITS}; fi"}]})
    server.will(held("Working on it"), "Heard.")
    terminal = start("build it", ready=False)
    terminal.sees("Working on it")
    terminal.type("a late word" + ENTER)
    terminal.until((project.root / "judging").exists)
    held.release()
    terminal.sees("1 model call")
    project.write("go", "")
    terminal.sees("Heard.")
    assert "a late word" in added(server)


def test_esc_interrupts_returns_the_steering_and_the_session_goes_on(project, server, start, held):
    server.will(Call("shell", {"command": WAITS}), held("Half a thou"), "Back.")
    terminal = start("--yes", "build it", ready=False)
    terminal.until(lambda: "\n  begun" in terminal.visible, "live output")
    terminal.type("not that" + ENTER)
    terminal.sees("next step: not that")
    terminal.type(ESC)
    terminal.sees("Interrupted ·")
    terminal.holds("not that")
    terminal.type(ENTER)
    terminal.sees("Half a thou")
    assert "Interrupted by the user" in added(server)
    terminal.type(ESC)
    terminal.idle()
    terminal.do("go on")
    assert "Back." in terminal.text and breaks(server) == []


def test_plan_mode_there_and_back(project, server, start):
    calc = project.write("calc.py", CALC)
    plans = deferred("propose_plan", plan="1. Rewrite it"), deferred("propose_plan", plan="1. Flip the `-`")
    server.will(EDIT, *plans, EDIT, "Flipped.")
    terminal = start()
    for mode in ("accept-edits", "plan"):
        terminal.type(SHIFT_TAB)
        terminal.until(lambda mode=mode: terminal.meter.startswith(mode))
    terminal.send("fix add")
    terminal.sees("In plan mode files cannot be changed", "1. Rewrite it")
    terminal.answer("3")
    terminal.pick("What should change", "smaller")
    terminal.sees("1. Flip the -")
    assert calc.read_text() == CALC and "smaller" in added(server)
    terminal.answer("2")
    terminal.sees("2 + return a + b", "Flipped.")
    assert terminal.meter.startswith("accept-edits")
    terminal.do("/mode plan")
    terminal.do("what next?")
    assert "Plan mode is on" in added(server) and breaks(server) == []


def test_long_output_is_shortened_until_asked_for_and_a_todo_list_is_a_checklist(project, server, start):
    project.write("long.txt", numbered(30))
    server.will([Call("shell", {"command": "cat long.txt"}), deferred("todo", items=["Read", "Mend"], done=1)])
    terminal = start("look", ready=False)
    terminal.sees("line 1:", "24 more lines", "line 30:", "✓ Read ☐ Mend", "Done.")
    assert "line 15:" not in terminal.text
    terminal.type(CTRL_O)
    terminal.sees("line 15:")


def test_files_are_completed_and_attached_but_secrets_are_not(project, server, start):
    project.speak("messages")
    project.write("src/calc.py", CALC)
    project.write(".env", "PASSWORD=hunter2")
    shot = project.write("my shot.png", PNG)
    terminal = start()
    terminal.type("see @cal")
    terminal.sees("src/calc.py")
    terminal.type(TAB)
    terminal.holds("@src/calc.py")
    terminal.type(f"and @.env, '{shot}' of me@example.com" + ENTER)
    terminal.sees("Attached src/calc.py (2 lines)", "Not attached: .env", "Attached the image", "Done.")
    sent = server.exchanges[0]
    assert "return a - b" in sent.text and "hunter2" not in sent.text
    assert [block.kind for block in sent.blocks].count("image") == 1


def test_several_lines_the_editor_and_a_private_history(project, server, start):
    project.env["EDITOR"] = "sed -i s/rough/polished/"
    terminal = start()
    terminal.type(f"one{CTRL_J}two\\{ENTER}three{ESC}{ENTER}rough{CTRL_G}")
    terminal.holds("polished")
    terminal.type(ENTER)
    terminal.sees("Done.")
    assert server.exchanges[0].blocks[-1].text == "one\ntwo\nthree\npolished"
    terminal.do("second")
    terminal.quit()
    (history,) = project.data.glob("inputs/*")
    assert history.stat().st_mode & 0o777 == 0o600

    terminal = start()
    terminal.type(UP)
    terminal.holds("second")
    terminal.type(CTRL_U + CTRL_R + "polish" + ENTER)
    terminal.holds("three")


def test_a_failure_is_explained_and_a_retry_is_announced(server, start):
    server.will(Fail(429, "Slow down", headers={"retry-after": "0"}), Fail(401, "No such key"), "Better.")
    terminal = start("hello", ready=False)
    terminal.sees("Retry 1", "No such key")
    terminal.answer("n")  # to the offer to log in again
    terminal.idle()
    terminal.do("again")
    assert "Better." in terminal.text


def test_a_suggestion_stays_out_of_the_history_and_tab_takes_it(project, server, start):
    project.set(terminal_suggestions=True)
    server.will("run the tests", source="suggestion")
    terminal = start("hello", ready=False)
    terminal.sees("run the tests (Tab)")
    terminal.type(TAB + ENTER)
    wait_for(lambda: len(server.exchanges) > 2)
    first, suggestion, second = server.exchanges[:3]
    assert suggestion.extends(first) and second.extends(first)
    assert second.blocks[-1].text == "run the tests" and "most likely" not in json.dumps(second.body)


def test_a_subagent_asks_through_the_same_question_and_its_cost_is_counted(project, server, start):
    calc = project.write("calc.py", CALC)
    server.will(deferred("subagent", task="Mend add"), "All mended.")
    server.will(EDIT, "I mended it.", source="subagent")
    terminal = start("delegate", ready=False)
    terminal.sees("2 + return a + b", "Change calc.py?")
    terminal.answer()
    terminal.sees("● subagent Mend add", "I mended it.", "All mended.", "4 model calls")
    assert "a + b" in calc.read_text()


def test_the_models_questions_are_answered_by_a_pick_or_in_words(project, server, start):
    colour = {"question": "Which colour?", "options": [{"label": "red"}, {"label": "blue", "description": "calm"}]}
    server.will(Call("AskUserQuestion", {"questions": [colour, {"question": "What name?"}]}), "Noted.")
    terminal = start("--yes", "go", ready=False)
    terminal.sees("Which colour?", "calm")
    terminal.answer("2")
    terminal.pick("What name?", "Ada")
    terminal.sees("Noted.")
    assert server.exchanges[1].results == ["Which colour?\nThe user answers: blue\n\nWhat name?\nThe user answers: Ada"]
