"""What a message's @ brings with it."""

import os

import pytest

from harness import added, breaks, numbered
from keepwarm.bench.server import Call


@pytest.mark.parametrize("typed", ["@a.txt:2-3", "(@a.txt#L2-L3).", "@a.txt#2-3,", '@"a.txt":2-3', "@a.txt:2-99"])
async def test_a_range_attaches_only_its_lines(project, typed):
    project.write("a.txt", "one\r\ntwo\r\nthree\r\n".encode("utf-16"))
    attached = project.agent().attachments(f"see {typed}")
    assert attached.text == '\n\n<attached-file path="a.txt" lines="2-3">\ntwo\nthree\n</attached-file>'
    assert attached.reports == ("Attached a.txt (lines 2-3)",)


async def test_a_part_of_a_long_file_fits_and_a_name_with_a_colon_is_a_name(project):
    project.write("long.txt", numbered(5000))
    project.write("log:12", "whole\nfile\n")
    attached = project.agent().attachments("@long.txt @long.txt:4000 @log:12 @./log:12")
    assert [report.split()[-1] for report in attached.reports] == ["needs", "4000-4000)", "lines)"]
    assert "line 4000:" in attached.text and "line 4001:" not in attached.text and "whole\nfile" in attached.text


async def test_a_folder_is_listed_without_what_is_ignored_or_denied(project):
    for name in ("a.py", "sub/b.py", "x.log", "private/c.csv"):
        project.write(f"src/{name}", "content")
    project.write(".gitignore", "*.log")
    attached = project.agent({"permissions.deny": ["read(src/private/**)"]}).attachments("@src/ and @src/private/")
    assert attached.text == '\n\n<attached-file path="src/">\nsub/\na.py\n</attached-file>'
    assert "denied by a rule" in attached.reports[1]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("@a.txt:5-9", "has no lines 5-9"),
        ("@a.txt:2-1", "has no lines 2-1"),
        ("@a.txt:0", "has no lines 0-0"),
        ("@src/gone.py", "does not exist"),
        ("@.env:1-1", "likely secret"),
        ("@link:1", "likely secret"),
        ("@pipe", "pipe"),
        ("@data.bin", "binary"),
    ],
)
async def test_what_cannot_be_attached_is_named_with_its_cause(project, typed, cause):
    project.write("a.txt", "one\ntwo\n")
    project.write("data.bin", b"\0\1\2" * 9)
    (project.root / "link").symlink_to(project.write(".env", "TOKEN=1"))
    os.mkfifo(project.root / "pipe")
    attached = project.agent().attachments(typed)
    assert attached.text == "" and cause in attached.reports[0]


async def test_people_and_decorators_are_not_files(project):
    typed = f"ask @sam about @pytest.fixture, me@example.com or @{'x' * 5000} @~nobody-here"
    assert project.agent().attachments(typed).reports == ()


async def test_attached_lines_are_held_so_a_read_sends_only_the_rest_even_after_a_resume(project, server, dialect):
    project.write("a.txt", numbered(60, "alpha"))
    project.write("b.txt", numbered(200, "beta"))
    project.write(".keepwarm/commands/look.md", "A command\nof several\nlines: $ARGUMENTS")
    agent, typed = project.agent(), "/look @./ @a.txt @b.txt:101-200"
    await agent.send(agent.attachments(typed).after(typed, piped="\n\nsome\npiped text\n"))

    server.will(Call("read", {"path": "a.txt"}), Call("read", {"path": "b.txt"}))
    await (await project.resumed()).turn("read both")
    assert "alpha 30:" not in added(server, -2)
    assert "beta 100:" in added(server) and "beta 101:" not in added(server)
    assert breaks(server) == []


async def test_an_attached_file_may_be_written_unless_it_has_changed_since(project, server):
    for name in "ab":
        project.write(f"{name}.txt", "old\n")
    agent = project.agent()
    message = agent.attachments("@a.txt @b.txt").after("rewrite these")
    project.write("b.txt", "the user's newer work\n")
    server.will(*(Call("write", {"path": f"{name}.txt", "content": "new\n"}) for name in "ab"))
    await agent.send(message)
    assert [(project.root / f"{name}.txt").read_text() for name in "ab"] == ["new\n", "the user's newer work\n"]


async def test_a_message_that_was_cut_holds_none_of_its_files(project, server):
    project.write("a.txt", numbered(60, "alpha"))
    agent = project.agent({"context.window": 20_000})
    server.will(Call("read", {"path": "a.txt"}))
    await agent.send(agent.attachments("@a.txt").after(numbered(5000)))
    assert numbered(60, "alpha").rstrip() in added(server)


async def test_an_attached_file_brings_the_rules_about_it(project, server):
    project.write("src/a.py", "x = 1\n")
    project.write(".claude/rules/python.md", "---\npaths: ['src/*.py']\n---\nNever use globals.")
    agent = project.agent()
    await agent.turn("hello")
    await agent.send(agent.attachments("@src/a.py").after("look"))
    assert "Never use globals." in added(server)
