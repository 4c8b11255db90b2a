"""The check, the ladder, the budget and renewals, at the keyboard."""

from keepwarm.bench.server import Call


def test_the_meter_shows_the_rung_the_budget_and_the_renewals(project, server, start):
    project.use("anthropic", "claude-opus-5-5")  # going back down keeps its cache, so renewing it is of use
    project.set(cache_idle_renewals=2)
    server.will("Done, I think.", Call("shell", {"command": "touch fixed"}), "Fixed.")
    terminal = start("--yes", "--check", "true", "--ladder", "low,high", "--max-cost", "5", columns=160)
    assert "rung 1/2" in terminal.meter and "$5.00 left" in terminal.meter
    terminal.do("/check ls fixed")
    terminal.do("mend it")
    terminal.sees("✗ check ls fixed", "No such file", "Going up to high", "Fixed.", "● check ls fixed")
    terminal.until(lambda: all(part in terminal.meter for part in ("rung 2/2", "$4.9", "renewed 0/2")), "the meter")
    assert "do not weaken" not in terminal.words
    terminal.do("/budget 0.001")
    terminal.do("go on")
    terminal.sees("raise the limit with /budget")
    terminal.do("/budget $7")
    terminal.until(lambda: "$6.9" in terminal.meter, "the new limit")
    terminal.do("/model sonet")
    terminal.sees("Did you mean 'sonnet'?")
    terminal.do("/model gpt-6.2-sol")
    terminal.sees("You may mean /model openai gpt-6.2-sol")
    terminal.do("/check off")
    terminal.sees("There is no check.")
    terminal.quit()


def test_a_resumed_session_shows_that_its_check_failed(project, server, start):
    server.will("Done.", "Done now.", "All tests pass.")
    project.run("--check", "false", "-p", "mend it")
    terminal = start("--continue")
    terminal.sees("All tests pass.", "✗ The check failed.")
    terminal.quit()


def test_a_command_of_the_users_named_check_is_still_theirs(project, server, start):
    project.write(".claude/commands/check.md", "Proofread the notes.")
    terminal = start()
    terminal.do("/check")
    assert "Proofread the notes." in server.exchanges[0].text
    terminal.quit()


def test_another_session_keeps_the_budget_and_the_check_but_not_a_rungs_model(project, server, start):
    project.use("anthropic", "sonnet")
    terminal = start("--check", "false", "--ladder", "low,opus@high", columns=160)
    terminal.do("/budget 50")
    terminal.do("climb")
    terminal.do("/rename first")
    terminal.do("/check true")
    assert server.exchanges[-1].body["model"] == "claude-opus-5-6"
    for command in ("/fork", "/new", "/resume first"):
        sent = len(server.exchanges)
        terminal.do(command)
        terminal.do("go on")
        assert [exchange.body["model"] for exchange in server.exchanges[sent:]] == ["claude-sonnet-5-6"], command
        terminal.until(lambda: " left" in terminal.meter, "the budget")
