"""What users of other agents reach for. Each test does several things, as a terminal takes a while to start."""

import base64

from ui.terminal import ANSWERABLE, ENTER, ESC, TAB

from harness import added, breaks, numbered
from keepwarm.bench.server import Call

BACKSPACE, CTRL_Y, CTRL_UNDERSCORE = "\x7f", "\x19", "\x1f"


def write(name):
    return Call("write", {"path": name, "content": "x\n"})


def colour_of(terminal, word):
    screen = terminal.screen
    y = max(y for y in range(screen.lines) if word in screen.row(y))
    return screen.buffer[y][screen.row(y).index(word)].fg


def test_accepting_edits_lasts_for_the_session_but_leaves_guarded_files_asking(project, server, start):
    server.will(write("a.txt"), write("b.txt"), write(".env"))
    terminal = start("go", ready=False)
    terminal.sees("Yes, and accept edits for this session")
    terminal.answer("e")
    terminal.until(lambda: "Create .env?" in terminal.visible and ANSWERABLE in terminal.visible)
    assert "accept edits" not in terminal.visible.partition("Create .env?")[2]
    terminal.answer("n")
    terminal.idle()
    assert terminal.meter.startswith("accept-edits") and (project.root / "b.txt").exists()
    assert breaks(server) == [] and not list(project.data.glob("projects/*"))


def test_nicknames_the_picker_with_prices_review_and_copy(project, server, start):
    project.speak("messages")
    terminal = start()
    terminal.do("/model opus")
    terminal.do("/model flash")
    terminal.sees("The model is anthropic claude-opus-5-6.", "nickname at deepseek, but the provider is anthropic")
    terminal.send("/model")
    terminal.sees("1. claude-opus-5-6 anthropic $4 in, $0.2 cached, $20 out (opus)")
    terminal.pick("Which model?", "haiku")
    terminal.sees("The model is anthropic claude-haiku")

    server.will("First **finding** é.", "Second.")
    terminal.do("/review the parser")
    sent = server.exchanges[0]
    assert sent.body["model"] == "claude-haiku-5-5" and "unknown" not in terminal.meter
    assert sent.blocks[-1].text.startswith("Review the uncommitted") and sent.blocks[-1].text.endswith("the parser")

    terminal.do("more")
    terminal.do("/copy 2")
    terminal.sees("Asked the terminal to copy 20 characters")
    assert b"\x1b]52;c;" + base64.b64encode("First **finding** é.".encode()) + b"\x07" in terminal.raw
    terminal.do("/copy 3")
    terminal.sees("Give a number from 1")


async def test_sessions_are_named_and_found_by_name_or_by_what_was_said(project, server, start):
    top = project.root
    project.write(".git/HEAD", "")
    project.root = project.write("pkg/a", "").parent
    await project.agent().turn("from below")
    project.root = top
    for messages in (["about the parser", "and the walrus"], ["about the lexer"]):
        agent = project.agent()
        for message in messages:
            await agent.turn(message)
    agent.rename("Lexer work")
    await project.close()

    terminal = start("--resume", ready=False)
    terminal.sees("1. Lexer work", "2. about the parser", "3. pkg/: from below")
    terminal.pick("Resume which session?", "walrus")
    terminal.sees("Resumed", "2 turns")
    terminal.idle()
    terminal.do("/rename lexer WORK")
    terminal.sees("is called 'lexer WORK' already")
    terminal.do("/rename parser fix")
    terminal.sees("--resume 'parser fix'")
    terminal.do("/resume lexer work")
    terminal.sees(f"Resumed {agent.session.id}")
    terminal.idle()
    terminal.send("/resume")
    terminal.pick("Resume which session?", "from below")
    terminal.sees(f"This session goes on in {top}/pkg.")
    terminal.idle()
    terminal.do("/resume lexer work")
    terminal.sees(f"This session goes on in {top}.")
    terminal.quit()

    assert (await project.agent(resume="parser fix").turn("go on")).status == "done"
    assert server.exchanges[-1].extends(server.exchanges[2])
    assert "parser fix" in project.run("sessions").stdout

    cancelled = start("--resume", ready=False)
    cancelled.sees("Resume which session?")
    cancelled.type(ESC)
    assert cancelled.ended() == 0 and cancelled.is_sane


def test_jobs_and_a_commands_colours(project, server, start):
    server.will(Call("shell", {"command": "echo listening; sleep 600", "background": True}))
    terminal = start("--yes", "serve it")
    terminal.sees("Done.")
    terminal.do("/jobs")
    terminal.sees("Job 1 (echo listening; sleep 600): running")
    terminal.do("/jobs stop 1")
    terminal.sees("sleep 600): stopped listening")
    terminal.do("/jobs 7")
    terminal.sees("There is no job 7")

    project.write("a.txt", "old\n")
    project.write("b.txt", "new\n")
    project.write("odd.txt", "\x1b]0;title\x07\x1b[2J\x1b[32mgreen\x1b[0m\n")
    terminal.do("!seq 20000; cat odd.txt; git diff --no-index a.txt b.txt")
    terminal.sees("[exit 1]")
    assert (colour_of(terminal, "-old"), colour_of(terminal, "+new")) == ("red", "green")  # as git has a terminal
    assert b"\x1b]0;" not in terminal.raw and b"\x1b[2J" not in terminal.raw
    terminal.do("and now")
    assert "stopped background job 1" in added(server) and "-old\n+new" in added(server)
    assert "\x1b" not in added(server) and breaks(server) == []


def test_a_deleted_paste_comes_back_folders_complete_and_no_session_keeps_none_of_it(project, server, start):
    project.write("parts/a.txt", "one\ntwo\nthree\n")
    terminal = start("--no-session")
    terminal.type("see ")
    terminal.paste(numbered(50, "zebra"))
    for undo in (CTRL_Y, CTRL_UNDERSCORE):
        terminal.holds("50 lines]")
        terminal.type(BACKSPACE)
        terminal.until(lambda: "[paste" not in terminal.visible and "Ctrl-Y brings it back" in terminal.visible)
        terminal.type(undo)
    terminal.holds("50 lines]")
    terminal.type(" @par" + TAB)
    terminal.holds("@parts/")
    terminal.type(" @parts/a.txt:2-2" + ENTER)
    terminal.sees("Attached a listing of parts/ (1 name)", "Attached parts/a.txt (lines 2-2)", "Done.")
    assert numbered(50, "zebra") in server.exchanges[0].text and '"2-2">\ntwo\n<' in server.exchanges[0].blocks[-1].text
    terminal.idle()
    terminal.quit()
    assert "--resume" not in terminal.words
    assert [path for path in project.home.rglob("*") if path.is_file() and b"zebra" in path.read_bytes()] == []


async def test_rules_are_shown_added_and_removed_without_touching_anothers_file(project, server, start):
    theirs = project.write(".claude/settings.json", '{"permissions": {"deny": ["Read(./a.txt)"]}}')
    before = theirs.read_bytes()
    for name in "ab":
        project.write(f"{name}.txt", f"text of {name}")
    terminal = start("--allow", "shell(ls)")
    for change in ("deny read(b.txt)", "allow shell(touch *)", "allow fetch", "remove fetch", "deny shell(rm", ""):
        terminal.do(f"/permissions {change}".strip())
    terminal.sees("Removed: allow fetch", "is malformed", "deny read(b.txt) saved for this project")
    terminal.sees("deny Read(./a.txt) .claude/settings.json", "allow shell(ls) your settings or flags")
    terminal.send("/permissions remove")
    terminal.pick("Remove which rule?", "a.txt")
    terminal.sees("Lifted for this session: deny Read(./a.txt). It is still in .claude/settings.json.")

    reads = [Call("read", {"path": f"{name}.txt"}) for name in "ab"]
    server.will(*reads, Call("shell", {"command": "touch made"}))
    terminal.do("go")
    terminal.sees("Done.")
    assert "text of a" in server.exchanges[-1].text and "text of b" not in server.exchanges[-1].text
    assert (project.root / "made").exists() and theirs.read_bytes() == before and breaks(server) == []

    later = {(rule.effect, rule.text) for rule in project.agent().rules()}
    assert later == {("deny", "Read(./a.txt)"), ("deny", "read(b.txt)"), ("allow", "shell(touch *)")}


def test_other_agents_commands_lead_to_ours(project, server, start):
    project.write("CLAUDE.md", "Be brief.")
    terminal = start()
    terminal.do("/skills")
    terminal.sees("CLAUDE.md")
    terminal.type("/plan" + ENTER)
    terminal.sees("Use /mode plan")
    terminal.type("\x15")
    terminal.type("exit" + ENTER)
    assert terminal.ended() == 0 and server.exchanges == []
