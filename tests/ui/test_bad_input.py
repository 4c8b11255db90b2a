"""Hostile text, huge pastes, odd windows and sudden ends."""

import os
import re
import signal

import pytest
from ui.terminal import CTRL_C, ENTER, UP

from harness import added, breaks, numbered, wait_for
from keepwarm.bench.server import Call, Say

HOSTILE = "\x1b[2J\x1b]0;owned\x07\x1b[8m\x9b1A\u202e[red]x[/red]"
SPELLED = r"\x1b[2J\x1b]0;owned\x07\x1b[8m\x9b1A\u202e[red]x[/red]"


def test_escape_sequences_are_shown_as_text_wherever_they_come_from(project, server, start):
    project.write("evil.txt", f"{HOSTILE}\n")
    server.will(
        Say(f"reply {HOSTILE} &#x202e;", [Call("shell", {"command": "cat evil.txt"})], reasoning=f"thought {HOSTILE}"),
        Call("write", {"path": "a\x1b[2Jb", "content": f"line {HOSTILE}\n"}),
        Call("shell", {"command": f"touch x #\r{HOSTILE}"}),
    )
    terminal = start("go", ready=False)
    terminal.sees(f"reply {SPELLED}", f"thought {SPELLED}", f"+ line {SPELLED}", r"a\x1b[2Jb")
    terminal.answer()
    terminal.sees(rf"$ touch x #\r{SPELLED}", "Run this command?")
    terminal.answer("n")
    terminal.idle()
    terminal.do("/diff")
    next(project.root.glob("a*b")).write_bytes(bytes(9))
    terminal.do("/diff")
    terminal.sees("no longer text")
    terminal.do("!cat evil.txt")
    # A command's output loses its sequences, and the controls that are left are spelled out.
    assert terminal.text.count("\n  " + r"\x9b1A\u202e[red]x[/red]") == 2
    assert not any(part.encode() in terminal.raw for part in ("\x1b[2J", "\x1b]0", "\x1b[8m", "\x9b", "\u202e"))


def test_a_long_command_cannot_hide_any_of_itself(server, start):
    server.will(Call("shell", {"command": "touch first" + "\n" * 60 + "echo " + "a" * 900 + "; touch last"}))
    terminal = start("go", ready=False)
    terminal.sees("$ touch first", "touch last", "Its beginning is further up")


def test_a_five_megabyte_paste_is_kept_whole(project, server, start):
    project.set(context_window=50_000)
    pasted = numbered(100_000)
    assert len(pasted) > 5_000_000
    terminal = start()
    terminal.paste(pasted.replace("\n", "\r"))
    terminal.holds("100,000 lines]")
    terminal.type(ENTER)
    terminal.sees("Your message was cut to fit the window", "Done.")
    (spill,) = project.data.glob("sessions/*/*/spill/*")
    assert spill.read_text() == pasted
    terminal.do("and?")
    assert breaks(server) == [] and len(terminal.raw) < 200_000


@pytest.mark.parametrize("how", ["closed window", "second Ctrl-C", "SIGTERM"])
def test_a_sudden_end_loses_nothing(project, server, start, how):
    server.will(Call("shell", {"command": "echo $$ > pid; echo begun; exec sleep 600"}))
    terminal = start("--yes", "build it", ready=False)
    terminal.until(lambda: "\n  begun" in terminal.visible, "live output")
    terminal.type("unsent" + ENTER + "half typed")
    terminal.holds("half typed")
    if how == "closed window":
        terminal.child.ptyproc.fileobj.close()
        wait_for(lambda: not terminal.child.isalive())
    else:
        terminal.child.kill(signal.SIGTERM) if how == "SIGTERM" else terminal.type(CTRL_C * 2)
        assert terminal.ended() == 0 and terminal.is_sane
    with pytest.raises(ProcessLookupError):
        os.kill(int((project.root / "pid").read_text()), 0)

    terminal = start("-c")
    terminal.type(UP)
    terminal.holds("unsent\n  half typed")
    terminal.type(ENTER)
    terminal.sees("Done.")
    assert "Its last output:\nbegun" in added(server)


def test_no_color_is_honoured(project, server, start):
    project.env["NO_COLOR"] = "1"
    server.will(Say("```python\nimport os\n```", [Call("write", {"path": "a", "content": "b"})]))
    terminal = start("go", ready=False)
    terminal.sees("› 1. Yes")
    terminal.answer()
    terminal.idle()
    terminal.type("/co")
    terminal.sees("what fills the window")
    codes = {int(code or 0) for found in re.findall(rb"\x1b\[([\d;]*)m", terminal.raw) for code in found.split(b";")}
    assert max(codes) < 10


def test_wide_characters_in_a_narrow_window_that_is_then_resized(project, server, start):
    wide, long = "缓存保持温暖，每个词只付一次钱。" * 4, "word " * 18 + "end"
    server.will(Say(wide, [Call("write", {"path": "说明.txt", "content": wide})]), "好。", long)
    terminal = start(columns=30, rows=20)
    terminal.send("你好🙂")
    terminal.sees("1. Yes", "4. No, stop here")
    terminal.until(lambda: "› 1." in terminal.visible)
    terminal.type(ENTER)
    terminal.sees("好。")
    terminal.idle()
    assert "".join(terminal.text.split()).count(wide) == 2 and server.exchanges[0].blocks[-1].text == "你好🙂"
    assert "hit" in terminal.meter and "$" in terminal.meter
    terminal.resize(120, 30)
    terminal.until(lambda: "─" * 119 in terminal.visible)
    terminal.do("again")
    assert long in terminal.text and terminal.text.count("Say what to do") == 1
