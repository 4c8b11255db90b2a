import asyncio
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from documents import cell, notebook, pdf, plotted
from keepwarm.errors import ToolError
from keepwarm.workspace import search as module
from keepwarm.workspace.search import MAX_CHARS, SearchView, search
from keepwarm.workspace.tree import walk


def create(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


@pytest.fixture(params=["ripgrep", "python"])
def find(request, tmp_path):
    if request.param == "ripgrep" and not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
    env = {"PATH": os.environ["PATH"] if request.param == "ripgrep" else ""}

    async def run(pattern, where=".", glob=None):
        found = await search(tmp_path, tmp_path / where, pattern, glob, env, lambda path: path.name == ".env")
        assert "Narrow" not in found.for_user
        return found.text

    return run


async def test_matches_come_in_order_with_each_path_once(tmp_path, find):
    create(tmp_path, {"src/b.py": "x\nhit 1\nhit: 2", "z.py": "hit\n", ".ci": "hit\n", ".git/config": "hit\n"})
    assert await find("hit") == ".ci\n1:hit\nz.py\n1:hit\nsrc/b.py\n2:hit 1\n3:hit: 2"
    assert await find("hit", "z.py") == "z.py\n1:hit"
    assert await find(None) == ".ci\nz.py\nsrc/b.py"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
async def test_a_match_across_lines_shows_each_of_its_lines_once(tmp_path, monkeypatch, ending):
    create(tmp_path, {"a.c": ending.join(["x", "int f(a,", "  b) { g(c); }", "y", "", "h(", ")"])})

    async def found(pattern, multiline=True):
        view = SearchView(multiline=multiline)
        return (await search(tmp_path, tmp_path, pattern, None, os.environ, lambda path: False, view)).text

    assert await found(r"\w\(.*?\)") == "a.c\n2:int f(a,\n3:  b) { g(c); }\n6:h(\n7:)"
    assert await found(r"^y\n\n") == "a.c\n4:y\n5:"
    assert await found("x\nint f(", multiline=False) == await found("x\nint f(")
    assert (await found("x\nint f(")).startswith("a.c\n1:x\n2:int f(a,\n[")
    assert "matches nothing" not in await found(r"x\ny")
    monkeypatch.setattr(module, "MAX_BYTES", 10)
    assert "Files not searched: 1 too large" in await found("x")


async def test_gitignore_holds_outside_a_repository_and_in_nested_folders(tmp_path, find):
    create(tmp_path, {".gitignore": "\ufeff*.log\r\nbuild/\r\n!\r\n", "src/.gitignore": "!keep.log\n/local\n"})
    create(tmp_path, dict.fromkeys(["a.log", "build/x.log", "src/b.log", "src/keep.log", "src/local", "local"], "hit"))
    assert await find("hit") == "local\n1:hit\nsrc/keep.log\n1:hit"
    assert await find("hit", "src", "*.log") == "src/keep.log\n1:hit"
    assert await find("hit", "build") == "build/x.log\n1:hit"


@pytest.mark.parametrize(
    ("where", "glob", "names"),
    [
        (".", "*.{py,ts}", "a.py src/b.py src/deep/c.ts"),
        (".", "**/*.py", "a.py src/b.py"),
        (".", "./*.py", "a.py"),
        (".", "!*.py", "src/deep/c.ts"),
        (".", "src/**", "src/b.py src/deep/c.ts"),
        (".", "deep", "src/deep/c.ts"),
        (".", "!deep/", "a.py src/b.py"),
        ("src", "src/*.py", "src/b.py"),
        ("src", "deep/*", "src/deep/c.ts"),
        (".", "b*,*.ts", "src/b.py src/deep/c.ts"),
        (".", "*.{py,c} *.ts", "a.py src/b.py src/deep/c.ts"),
        (".", "*.py, !src/**", "a.py"),
        (".", "!*.{py,c}", "src/deep/c.ts"),
        (".", "/*.py", "a.py"),
    ],
)
async def test_a_glob_narrows_the_files(tmp_path, find, where, glob, names):
    create(tmp_path, dict.fromkeys(["a.py", "src/b.py", "src/deep/c.ts"], ""))
    assert (await find(None, where, glob)).split() == names.split()


async def test_brackets_in_a_glob_are_a_class_or_part_of_a_name(tmp_path, find):
    create(tmp_path, dict.fromkeys(["app/[id]/page.tsx", "a1.c", "a2.c", "a3.c"], ""))
    assert await find(None, ".", "app/[id]/*") == "app/[id]/page.tsx"
    assert await find(None, ".", "a[12].c") == "a1.c\na2.c"
    with pytest.raises(ToolError, match="1,000 alternatives"):
        await find(None, ".", "{a,b}" * 30)


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
async def test_a_file_matches_the_same_however_it_was_saved(tmp_path, find, encoding, ending):
    create(tmp_path, {"a": f"café 1{ending}no{ending}café 2{ending}".encode(encoding)})
    assert await find(r"^café \d$") == "a\n1:café 1\n3:café 2"


async def test_a_notebook_is_searched_as_its_cells_and_a_pdf_not_at_all(tmp_path, find):
    create(tmp_path, {"a.ipynb": notebook(cell('x = 1\nsay("AAEC")', plotted())), "b.ipynb": "{AAEC"})
    create(tmp_path, {"c.pdf": pdf("AAEC")})
    assert await find("AAEC") == 'a.ipynb\n3:say("AAEC")\nb.ipynb\n1:{AAEC'


async def test_odd_names_bytes_and_patterns_stay_text(tmp_path, find):
    create(tmp_path, {"-a\nb": b"--hit caf\xe9\n", os.fsdecode(b"\xff"): "--hit"})
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "loop").symlink_to(".")
    assert await find("--hit") == "'-a\\nb'\n1:--hit caf\ufffd\n'\\udcff'\n1:--hit"


async def test_protected_files_are_counted_the_same_whether_or_not_they_match(tmp_path, find):
    create(tmp_path, {".env": "KEY=abc", "a.bin": b"\0KEY=abc"})
    assert await find("KEY=a") == await find("KEY=z")
    assert "not searched: 1 binary, 1 protected" in await find("KEY=a")


async def test_a_huge_line_is_clipped_around_the_match(tmp_path, find):
    create(tmp_path, {"a": "é" * 5_000_000 + "hit" + "y" * 100_000 + "\nhit\n"})
    assert await find("hit") == f"a\n1:…{'é' * 80}hit{'y' * 156}…\n2:hit"


async def test_too_many_results_say_where_the_rest_are(tmp_path, find):
    create(tmp_path, {"a": "hit\n" * 2000, "b": "hit\n" * 7} | {f"many/{n:040}": "" for n in range(400)})
    found, listed = await find("hit"), await find(None)
    rest = 2000 - found.count(":hit")
    assert found.endswith(
        f"[{rest + 7} more matching lines left out, in a ({rest}), b (7). Narrow the path, glob or pattern.]"
    )
    assert f"more files left out, in many/ ({400 - listed.count('many/0')})" in listed
    create(tmp_path, {"a": "hit\n" * 50_000})
    assert "At least 5,000 more" in await find("hit")
    assert max(len(found), len(listed)) <= MAX_CHARS


async def test_look_around_works_and_a_bad_pattern_or_path_is_explained(tmp_path, find):
    with pytest.raises(ToolError, match="not a valid regular expression: missing \\)"):
        await find("call(")
    with pytest.raises(ToolError, match="nowhere does not exist"):
        await find("a", "nowhere")
    create(tmp_path, {"a": "ab\nac\n"})
    assert await find("a(?!b)") == "a\n2:ac"


@pytest.mark.parametrize("text", ["int a.main(", "**argv", "x[0", "$y) {"])
async def test_a_bad_pattern_is_taken_as_plain_text_if_that_is_there(tmp_path, find, text):
    create(tmp_path, {"a": f"int a_main(\n  {text}\n", ".env": "hush("})
    found = await find(text)
    assert found.startswith(f"a\n2:  {text}\n[The pattern is not a valid regular expression, so it was taken as plain")
    for absent in ("main(|other(", "hush("):
        with pytest.raises(ToolError, match="put a backslash"):
            await find(absent)


async def test_a_runaway_pattern_is_stopped_while_the_loop_goes_on(tmp_path, find, monkeypatch):
    monkeypatch.setattr(module, "MAX_SECONDS", 0.5)
    create(tmp_path, {"a": "a" * 80 + "!"})
    searching = asyncio.create_task(find("(?=a)(a+)+$"))
    await asyncio.sleep(0.01)
    assert not searching.done()
    assert "incomplete" in await searching


RULES = ["*", "*.x", "a", "a/", "/a", "a/*", "a/**", "**/b", "a/b", "b/", "*/", "f.[xy]", "a/**/f.x", "?", "/f.x"]
RULES += [
    "**",
    "a/**/",
    "f.[!x]",
    "[[:alpha:]]",
    "[z-a]",
    "*f*.*",
    "f\\.x  ",
    "#a",
    "*/*/",
    "[a",
    "a/**/*",
    "/**",
    "a**",
    "**.x",
    "\\a",
    "[^b]",
    "{a,b}",
    "a/**/b/",
]
LINES = st.lists(st.sampled_from(RULES + [f"!{rule}" for rule in RULES]), max_size=4).map("\n".join)


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
@settings(derandomize=True, deadline=None, max_examples=100)
@given(LINES, LINES)
def test_the_walk_sees_what_git_sees(outer, inner):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        create(root, {f"{d}f.{s}": "" for d in ("", "a/", "b/", "a/b/", "b/a/", "a/a/") for s in "xz"})
        create(root, {".gitignore": outer, "a/.gitignore": inner})
        command = "git init -q --template= && git ls-files --others --exclude-standard"
        listed = subprocess.check_output(command, shell=True, cwd=root, env={"PATH": os.environ["PATH"]}, text=True)
        assert sorted(os.path.relpath(path, root) for path in walk(root, root)) == sorted(listed.split())


async def test_a_file_with_an_enormous_line_keeps_its_place_among_the_others(tmp_path, find):
    create(tmp_path, {"a": "hit", "b": "x" * 20_000_000 + "\nhit", "c": "hit"})
    assert await find("hit") == "a\n1:hit\nb\n2:hit\nc\n1:hit"


async def test_a_search_that_finds_nothing_names_what_may_be_the_cause(tmp_path, find):
    create(tmp_path, {"a b,c": "one\ntwo\n"})
    assert await find("one", ".", "a b,c") == "a b,c\n1:one"
    assert "The glob matches no file" in await find("one", ".", "*.py")
    assert "within one line" in await find(r"one\s*\n\s*two")
    assert "by | alone" in await find(r"one\|two")
    assert "[" not in await find(r"three[^\n]\\n")


async def test_posix_classes_match_with_or_without_ripgrep(tmp_path, find):
    create(tmp_path, {"a": "\tx1;\ns]\nx\n"})
    assert await find("^[[:space:]]+[[:lower:][:digit:]]+[[:punct:]]") == "a\n1:\tx1;"
    assert await find("(?<=x)[^[:alpha:]]") == "a\n1:\tx1;"
