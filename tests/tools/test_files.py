"""read, edit, write and search, as the model meets them."""

import codecs
import re

import pytest

from documents import cell, notebook, pdf, plotted, printed
from harness import breaks, inside, numbered
from keepwarm.agent.attachments import attached
from keepwarm.bench.server import Call


@pytest.mark.parametrize(
    "form",
    ["one\r\nTWO\r\nthree\r\n", "one\r\nTWO\nthree\r\n", "\ufeffone\nTWO\nthree", "\ufeffone\r\nTWO\r\nthree\r\n"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
async def test_an_edit_in_plain_text_keeps_every_other_byte(project, call, form, encoding):
    form = form if encoding == "utf-8" or form[0] == "\ufeff" else "\ufeff" + form
    path = project.write("a.txt", form.encode(encoding))
    assert await call("read", path="a.txt") == "[lines 1-3 of 3]\none\nTWO\nthree"
    await call("edit", path="a.txt", old="one\nTWO", new="one\n2")
    assert path.read_bytes() == form.replace("TWO", "2").encode(encoding)


async def test_writing_over_a_file_keeps_its_endings_and_mark(project, call):
    path = project.write("a.txt", codecs.BOM_UTF8 + b"one\r\n")
    await call("read", path="a.txt")
    await call("write", path="a.txt", content="uno\ndos\n")
    assert path.read_bytes() == codecs.BOM_UTF8 + b"uno\r\ndos\r\n"


@pytest.mark.parametrize(("word", "encoding"), [("café", "latin-1"), ("中文", "gbk")])
async def test_an_ascii_edit_leaves_a_legacy_encoding_alone(project, call, word, encoding):
    path = project.write("a.txt", f"# {word}\nx = 1\n".encode(encoding))
    await call("edit", path="a.txt", old="x = 1", new="x = 2")
    assert path.read_bytes() == f"# {word}\nx = 2\n".encode(encoding)


async def test_a_file_whose_lines_end_in_cr_is_read_searched_and_edited_by_line(project, call):
    path = project.write("a.c", "one\rtwo\rthree\r")
    assert await call("read", path="a.c", start=2) == "[lines 2-3 of 3]\ntwo\nthree"
    assert await call("search", pattern="^three") == "a.c\n3:three"
    await call("edit", path="a.c", old="two\nthree", new="two\n2\nthree")
    assert path.read_bytes() == b"one\rtwo\r2\rthree\r"


async def test_a_pdf_is_read_by_page_and_never_changed(project, call):
    path = project.write("a.pdf", pdf("one", "two", "three"))
    assert await call("read", path="a.pdf", start=2, end=2) == "[pages 2-2 of 3]\n[page 2]\ntwo"
    assert "is a PDF" in await call("edit", path="a.pdf", old="two", new="twenty")
    assert "is a PDF" in await call("write", path="a.pdf", content="text")
    assert path.read_bytes() == pdf("one", "two", "three")


async def test_a_pdf_that_a_message_names_is_left_for_the_model_to_read(project):
    project.write("a.pdf", pdf("one"))
    found = attached("See @a.pdf", inside(project.agent()).workspace)
    assert (found.text, found.reports) == ("", ("a.pdf is a PDF, so the model will read the pages that it needs",))


async def test_a_notebook_is_read_as_cells_and_edited_by_its_source(project, call):
    def saved(first, second):
        return notebook(cell(first, printed("a = 1\n"), plotted()), cell(second + numbered(20)))

    path = project.write("a.ipynb", saved("a = 1\nb = 2", "c = 3\n"))
    assert (await call("read", path="a.ipynb")).startswith(
        "[lines 1-29 of 29]\n[cell 1: code]\na = 1\nb = 2\n[output]\na = 1\n<Figure>\n[image/png left out]\n[cell 2"
    )
    changes = [{"old": "a = 1", "new": 'a = "x"\nz = 0'}, {"old": "c = 3", "new": "c = 4"}]
    assert await call("edit", path="a.ipynb", edits=changes) == "Edited line 2 (+1), line 10"
    assert path.read_text() == saved('a = "x"\nz = 0\nb = 2', "c = 4\n")
    again = await call("read", path="a.ipynb", start=11)
    assert "lines 10-29" in again and "quick brown fox" not in again


async def test_the_json_of_a_written_notebook_is_not_taken_for_its_cells(project, server, call):
    content = notebook(cell(numbered(40)))
    assert await call("write", path="a.ipynb", content=content) == "Wrote the notebook"
    assert await call("read", path="a.ipynb") == "[lines 1-41 of 41]\n[cell 1: code]\n" + numbered(40).rstrip()
    assert "not a valid notebook" in await call("write", path="a.ipynb", content="[cell 1: code]\nx = 1\n")
    assert (project.root / "a.ipynb").read_text() == content


async def test_mode_and_links_survive_an_edit(project, call):
    script = project.write("run.sh", "echo one\n")
    script.chmod(0o755)
    (project.root / "soft").symlink_to("run.sh")
    await call("edit", path="soft", old="one", new="two")
    assert ((project.root / "soft").is_symlink(), script.stat().st_mode & 0o777) == (True, 0o755)
    (project.root / "hard").hardlink_to(script)
    await call("edit", path="hard", old="two", new="three")
    assert script.read_text() == "echo three\n"


async def test_huge_and_binary_files_give_bounded_results_that_say_so(project, call):
    project.write("line.js", "needle " + "x" * 5_000_000)
    project.write("blob.bin", b"needle\0" * 1000)
    with project.write("big.log", numbered(5000)).open("ab") as log:
        log.truncate(1 << 30)
    results = [await call("read", path=name) for name in ("line.js", "big.log", "blob.bin")]
    results.append(await call("search", pattern="needle", glob="*.js"))
    assert all(len(result) < 65_000 for result in results)
    for result, words in zip(results, ["more characters", "left out", "binary", "line.js"], strict=True):
        assert words in result


async def test_a_long_file_says_where_to_go_on(project, call):
    project.write("a.txt", numbered(3000))
    first = await call("read", path="a.txt")
    start = int(first.rpartition("start=")[2].rstrip("]"))
    assert f"line {start - 1}:" in first
    assert (await call("read", path="a.txt", start=start)).splitlines()[1].startswith(f"line {start}:")


@pytest.mark.parametrize("part", [{}, {"start": 1, "end": 5}])
async def test_a_file_that_the_user_changed_is_not_overwritten_until_it_is_read_again(project, call, part):
    path = project.write("a.txt", numbered(100))
    await call("read", path="a.txt")
    path.write_text(numbered(100).replace("line 70:", "the user's line:"))
    await call("edit", path="a.txt", old="line 9:", new="line nine:")
    assert "has changed since you last read it" in await call("write", path="a.txt", content="mine\n")
    again = await call("read", path="a.txt", **part)
    assert "the user's line" in again
    assert "line 40:" not in again
    await call("write", path="a.txt", content="mine\n")
    assert path.read_text() == "mine\n"


async def reformatted(project, call):
    """A file that the model has read, and that then gained a long line before every 25th."""
    path = project.write("a.txt", numbered(300))
    await call("read", path="a.txt")
    path.write_text(re.sub(r"(?m)^(?=line (\d*[05]0|\d*25|\d*75):)", "the user's " + "x" * 200 + "\n", numbered(300)))
    return path


async def test_bulky_changes_outside_the_lines_asked_for_are_named_and_come_when_asked_for(project, call):
    await reformatted(project, call)
    part = await call("read", path="a.txt", start=20, end=30)
    assert part.count("the user's") == 1
    assert ": 1-19, 31-50 (+1), 52-76 (+2)," in part
    whole = await call("read", path="a.txt")
    assert whole.count("the user's") == 12
    assert "line 40:" not in whole


async def test_changes_that_were_only_named_are_not_overwritten(project, call):
    path = await reformatted(project, call)
    await call("read", path="a.txt", start=1, end=5)
    assert "Read all of it first" in await call("write", path="a.txt", content="mine\n")
    await call("read", path="a.txt")
    await call("write", path="a.txt", content="mine\n")
    assert path.read_text() == "mine\n"


async def test_after_a_refused_write_a_read_of_any_part_shows_even_bulky_changes(project, server):
    server.will(Call("read", {"path": "a.txt"}))
    path, agent = project.write("a.txt", numbered(300)), project.agent()
    await agent.turn("look")
    path.write_text(numbered(300) + numbered(100, "new"))
    write = Call("write", {"path": "a.txt", "content": "mine\n"})
    server.will(write, Call("read", {"path": "a.txt", "end": 5}), write)
    await agent.turn("replace it")
    assert "new 100:" in server.exchanges[-1].results[-2]
    assert path.read_text() == "mine\n"
    assert not breaks(server)


async def test_changes_in_one_reply_land_in_order_and_a_read_after_them_sees_both(project, server):
    project.write("a.txt", "a\n")
    edits = [Call("edit", {"path": "a.txt", "old": old, "new": new}) for old, new in ("ab", "bc")]
    server.will([Call("read", {"path": "a.txt"}), *edits, Call("read", {"path": "a.txt"})])
    await project.agent().turn("go")
    results = server.exchanges[1].results
    assert (results[0][-1], results[3][-1]) == ("a", "c")


async def test_a_failed_edit_shows_the_nearest_text(project, call):
    project.write("a.py", "def total(items):\n    return sum(items)\n")
    assert "return sum(items)" in await call("edit", path="a.py", old="return sum(item)", new="return 0")


async def test_search_lists_and_numbers_and_honours_gitignore(project, call):
    for name in ("a.py", "built/b.py", ".env"):
        project.write(name, "first\nneedle\n")
    project.write(".gitignore", "built/\n")
    listed, found = await call("search"), await call("search", pattern="needle")
    assert ("a.py" in listed, "b.py" in listed) == (True, False)
    assert found.count("2:needle") == 1


async def test_a_repeated_read_is_a_pointer_until_the_model_insists(project, server):
    project.write("a.txt", numbered(100))
    read = Call("read", {"path": "a.txt"})
    server.will([read, Call("read", {"path": "./a.txt"})], "Done.", read, read)
    await project.agent().turn("one")
    await (await project.resumed()).turn("two")
    assert ["line 50:" in result for result in server.exchanges[-1].results] == [True, False, False, True]


async def test_an_overlapping_read_gives_only_the_missing_lines(project, call):
    project.write("a.txt", numbered(100))
    await call("read", path="a.txt", start=11, end=98)
    await call("read", path="a.txt", start=1, end=2)
    lines = numbered(100).splitlines()
    assert (await call("read", path="a.txt")).splitlines() == [
        "[lines 1-10 of 100]",
        *lines[:10],
        "[lines 11-98 unchanged: you have them above]",
        "[lines 99-100 of 100]",
        *lines[98:],
        "[Repeat this call to get the full text.]",
    ]


async def test_what_the_model_wrote_and_edited_is_held(project, call):
    await call("write", path="a.txt", content=numbered(100))
    for number in range(10, 40):
        await call("edit", path="a.txt", old=f"line {number}: the", new=f"added\nline {number}: a")
    (project.root / "a.txt").touch()
    assert [row for row in (await call("read", path="a.txt")).splitlines() if row.startswith("[lines")] == [
        "[lines 1-9 unchanged: you have them above]",
        "[lines 10-69 of 130]",  # thirty edits have left these in pieces
        "[lines 70-130 unchanged: you have them above as lines 40-100]",
    ]
