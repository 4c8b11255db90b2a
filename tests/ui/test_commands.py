"""Each /command, and the price that comes before a cold start."""

from ui.terminal import ANSWERABLE, CTRL_U, ENTER, ESC, TAB

from harness import added, breaks, numbered
from keepwarm.bench.server import Call, Say
from keepwarm.ui.commands import COMMANDS


def write(name, content):
    return Call("write", {"path": name, "content": content})


def test_help_completion_custom_commands_and_a_mistyped_one(project, server, start):
    (project.data / "commands").mkdir(parents=True)
    (project.data / "commands/review.md").write_text("---\ndescription: Look for bugs\n---\nReview $ARGUMENTS closely.")
    terminal = start()
    terminal.do("/help")
    assert all(f"/{name}" in terminal.text for name in COMMANDS) and "/review Look for bugs" in terminal.words
    terminal.type("/compcat the parser" + ENTER)
    terminal.sees("There is no command /compcat. Did you mean 'compact'?")
    terminal.holds("/compcat the parser")
    terminal.type(CTRL_U + "/rev" + TAB)
    terminal.holds("/review")
    terminal.type(" calc.py" + ENTER)
    terminal.sees("Done.")
    terminal.do("/usr/bin/env is missing")
    assert [e.blocks[-1].text for e in server.exchanges] == ["Review calc.py closely.", "/usr/bin/env is missing"]
    terminal.type("/quit" + ENTER)
    assert terminal.ended() == 0 and terminal.is_sane


def test_model_and_effort_show_the_price_before_they_go_cold(project, server, start):
    project.speak("messages")
    terminal = start("hello")
    terminal.send("/model claude-sonnet-5-6")
    terminal.sees("starts cold: about", "(predicted)", "Compact first")
    terminal.answer("n")
    terminal.do("still here")
    terminal.send("/model")
    terminal.sees("1. claude-sonnet-4-5 anthropic", "deepseek-flash deepseek")
    terminal.pick("Which model?", "sonnet-5-6")
    terminal.answer()
    terminal.until(lambda: "claude-sonnet-5-6" in terminal.meter and "cold" in terminal.meter)
    terminal.do("and now")
    terminal.send("/effort")
    terminal.pick("medium", "hi")
    terminal.sees("depends on the effort")
    terminal.answer()
    terminal.do("think hard")
    assert [e.body["model"][-3:] for e in server.exchanges] == ["4-5", "4-5", "5-6", "5-6"]
    assert server.exchanges[-1].body["output_config"] == {"effort": "high"}
    assert breaks(server) == ["reconfigure"] * 2
    terminal.do("/cache")
    assert terminal.words.count("break: reconfigure, $") == 2


def test_an_effort_that_can_be_appended_asks_nothing(project, server, start):
    project.use("openai", "gpt-6.2-sol")
    terminal = start("--effort", "low", "hello")
    terminal.do("/effort high")
    terminal.do("think hard")
    assert b"configuration_update" in server.exchanges[-1].raw and breaks(server) == []


def test_leaving_a_session_that_began_readonly_is_priced(server, start):
    terminal = start("--mode", "readonly", "hello")
    terminal.send("/mode")
    terminal.pick("asks before each change", "1")
    terminal.sees("began without the tools that write", "(predicted)")
    terminal.answer()
    terminal.do("now change it")
    assert breaks(server) == ["reconfigure"]


def test_a_large_expired_session_asks_first_and_keeps_the_message(project, server, start):
    project.set(cache_lifetime=0.001, cache_keepalive=False)
    server.will(Say("Read.", usage={"prompt_tokens": 90_000, "prompt_cache_hit_tokens": 0, "completion_tokens": 0}))
    terminal = start("hello")
    terminal.send("one more thing")
    terminal.sees("The cache expired", "90,000 tokens, $0.1188", ANSWERABLE)
    terminal.type(ESC)
    terminal.holds("one more thing")
    assert len(server.exchanges) == 1
    terminal.type(ENTER)
    terminal.answer("3")
    terminal.sees("Done.")
    terminal.idle()
    assert "hello" not in server.exchanges[1].text and len(project.logs) == 2


def test_btw_reads_the_cache_and_stays_out_of_the_history(server, start, held):
    server.will("It is a flag.", "Soon.", source="aside")
    server.will("Hello.", held("Working on it"))
    terminal = start("hello")
    terminal.do("/btw what is -x?")
    terminal.send("go on")
    terminal.sees("It is a flag.", "Working on it")
    terminal.send("/btw done yet?")
    terminal.sees("Soon.")
    held.release()
    terminal.idle()
    terminal.do("last")
    first, aside, _, during, last = server.exchanges
    assert aside.extends(first) and aside.usage.read and during.extends(first)
    assert not any(words in last.text for words in ("what is -x", "a flag", "done yet", "Soon"))
    assert breaks(server) == []


def test_rewind_takes_back_a_turn_and_its_files_and_says_what_it_cannot(project, server, start):
    server.will(write("a.txt", "one\n"), "Wrote.", [write("a.txt", "two\n"), Call("shell", {"command": "touch b"})])
    terminal = start("--yes", "first")
    terminal.do("second thoughts")
    terminal.do("/fork")
    terminal.do("/diff")
    assert "created a.txt +1 -0 1 + two" in terminal.words
    terminal.type(ESC + ESC)
    terminal.pick("before which message?")
    terminal.pick("The conversation and 1 file")
    terminal.sees("Restored a.txt", "Not undone", "shell touch b")
    terminal.holds("second thoughts")
    assert (project.root / "a.txt").read_text() == "one\n"
    terminal.type(CTRL_U)
    terminal.do("third")
    assert "second thoughts" not in server.exchanges[-1].text and breaks(server) == ["rewind"]


def test_resume_new_and_fork(project, server, start):
    server.will(Call("shell", {"command": "echo pears"}), "About **fruit**.")
    terminal = start("apples")
    terminal.quit()
    assert f"keepwarm --resume {project.logs[0].stem}" in terminal.words

    terminal = start("--continue")
    assert "❯ apples ● shell echo pears pears About fruit." in terminal.words
    terminal.do("/fork")
    terminal.do("plums")
    assert added(server).endswith("plums")
    terminal.do("/new")
    terminal.do("bolts")
    assert "apples" not in server.exchanges[-1].text
    terminal.send("/resume")
    terminal.pick("Resume which session?", "apples fork")
    terminal.sees("2 turns.")
    terminal.do("cherries")
    assert server.exchanges[-1].extends(server.exchanges[2]) and len(project.logs) == 3


def test_seeing_and_making_room_in_the_context(project, server, start):
    project.set(context_window=30_000, context_policy="keep")
    for n in range(6):
        project.write(f"{n}.txt", numbered(150, f"file{n}"))
        server.will(Call("read", {"path": f"{n}.txt"}))
    server.will("The files were read.", source="compaction")
    terminal = start("read them all")
    terminal.do("/context")
    assert "results of read" in terminal.text and "/fold would take out" in terminal.words
    terminal.send("/fold")
    terminal.sees("Once, predicted: $")
    terminal.answer()
    terminal.do("next")
    terminal.do("/compact the foxes")
    assert "Focus on: the foxes" in server.exchanges[-1].text
    terminal.do("and next")
    project.write("fresh.py", "def brand_new(): pass\n")
    terminal.send("/refresh")
    terminal.answer()
    terminal.do("last")
    assert "fresh.py" in server.exchanges[-1].text and breaks(server) == ["fold", "compact", "reconfigure"]
    terminal.do("/cost")
    assert "read them all 7 " in terminal.words
    assert f"session 11 {sum(e.usage.prompt for e in server.exchanges):,} " in terminal.words


def test_an_unknown_cost_is_not_shown_as_zero(project, start):
    project.use("llamacpp", "default")
    terminal = start("hello")
    terminal.do("/cost")
    assert "cost unknown" in terminal.meter and "$" not in terminal.text


def test_init_memory_and_export(project, server, start):
    project.env["EDITOR"] = "sed -i s/tabs/spaces/"
    server.will(write("AGENTS.md", "Run make.\n"), "Drafted.")
    terminal = start("--yes")
    terminal.do("/init")
    assert "write an AGENTS.md" in server.exchanges[0].text and (project.root / "AGENTS.md").exists()
    terminal.do("/memory I like tabs")
    terminal.do("/memory edit")
    assert "• I like spaces" in terminal.text
    terminal.do("format it")
    assert "I like spaces" in added(server)
    terminal.do("/export talk.md")
    terminal.do("/export AGENTS.md")
    assert "## You\n\nformat it" in (project.root / "talk.md").read_text()
    assert "exists already" in terminal.text and (project.root / "AGENTS.md").read_text() == "Run make.\n"


def test_a_memory_file_from_another_editor_keeps_its_form(project, start):
    project.data.mkdir()
    memory = project.data / "memory.md"
    memory.write_bytes("\ufeff- café\r\n".encode("utf-16-le"))
    terminal = start()
    terminal.do("/memory tea")
    assert "• café • tea" in terminal.words
    assert memory.read_bytes() == "\ufeff- café\r\n- tea\r\n".encode("utf-16-le")


def test_status_lists_each_file_and_why_it_is_not_used(project, start):
    project.write("AGENTS.md", "Use tabs.")
    project.write("AGENTS.override.md", "Use spaces.")
    terminal = start()
    terminal.do("/status")
    terminal.sees("AGENTS.override.md takes its place.")
    assert "unused instructions AGENTS.md" in terminal.words
