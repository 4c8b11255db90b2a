"""What a message's @ brings with it."""

import os

import pytest

from harness import numbered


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
