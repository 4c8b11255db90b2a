"""The check, the ladder, the budget and renewals, at the keyboard."""

from keepwarm.bench.server import Call


def test_the_meter_shows_the_rung_the_budget_and_the_renewals(project, server, start):
    project.speak("messages")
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
    terminal.do("/check off")
    terminal.sees("There is no check.")
    terminal.quit()
