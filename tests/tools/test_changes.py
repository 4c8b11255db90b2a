"""edit and write lose no work, do more in one step, and say at once what the next step would find."""

import re

import pytest

from harness import inside, numbered
from keepwarm.agent.events import ToolEnded
from keepwarm.bench.server import Call
from keepwarm.prompt import fold
from keepwarm.workspace import elision, syntax

FUNCTIONS = "".join(f"def f{n}():\n    return {n}\n\n" for n in range(60))


def reference(refusal):
    return re.search(r"recall\(\d+\)", refusal)[0]


async def test_a_write_over_an_unread_file_waits_for_a_read_and_need_not_be_sent_again(project, call):
    path = project.write("a.txt", numbered(50))
    await call("edit", path="a.txt", old="line 7:", new="line seven:")
    refusal = await call("write", path="a.txt", content="mine\n")
    assert "you have not read it" in refusal
    again = await call("write", path="a.txt", content=reference(refusal))
    assert "you have not read it" in again and "line 50:" in path.read_text()
    await call("read", path="a.txt", start=1, end=1)
    assert "not a refused write" in await call("write", path="b.txt", content=reference(refusal))
    assert await call("write", path="a.txt", content=reference(again)) == "Wrote 1 lines"
    assert path.read_text() == "mine\n" and not (project.root / "b.txt").exists()


@pytest.mark.parametrize("before", ["", "\n", "mine\n"])
async def test_a_write_that_loses_nothing_needs_no_read(project, call, before):
    project.write("a.txt", before)
    assert await call("write", path="a.txt", content="mine\n") == "Wrote 1 lines"


async def test_text_that_leaves_code_out_is_held_back_until_it_is_confirmed(project, call):
    path, short = project.write("a.py", FUNCTIONS), "def f0():\n    return 1\n\n# ... rest of the file unchanged ...\n"
    await call("read", path="a.py")
    assert "seems to stand for" in await call("edit", path="a.py", old=FUNCTIONS[:300], new=short)
    refusal = await call("write", path="a.py", content=short)
    assert "rest of the file unchanged" in refusal and path.read_text() == FUNCTIONS
    await call("write", path="a.py", content=reference(refusal))
    assert path.read_text() == short


@pytest.mark.parametrize(
    "line",
    [
        "// ... existing code ...",
        "/* ... */",
        "# ...",
        "<!-- rest of the file -->",
        "{/* … other components … */}",
        "# (the other functions remain the same)",
        "... rest unchanged",
        "-- remaining queries unchanged",
        "# Existing methods omitted",
        "[... truncated ...]",
        "# ... 其余代码不变 ...",
        "# ... Rest der Datei unverändert ...",
        "# --- rest of file unchanged ---",
        "// Keep everything else the same",
        "# (f2 through f59 unchanged)",
        "<!-- existing content -->",
        "{# ... rest of template ... #}",
        '"""Rest of the file unchanged."""',
        "REM ... rest of the script",
        "*(rest of the document unchanged)*",
        "...existing code...",
        "pass  # ... rest of the file ...",
        "pass  # other functions stay as they are",
        "# etc.",
        "function f() { /* ... unchanged ... */ }",
    ],
)
def test_the_ways_in_which_models_leave_code_out(line):
    assert elision.mark_in(f"def f0():\n    {line}\n", FUNCTIONS) == line
    assert elision.mark_in(f"{line}\n{FUNCTIONS}", FUNCTIONS) is None  # nothing is lost
    assert elision.mark_in(line, f"{line}\n{FUNCTIONS}") is None  # it is the file's own


@pytest.mark.parametrize(
    "line",
    [
        "...",
        "def g(): ...",
        "...rest,",
        "...otherProps",
        "# Read the rest of the file lazily.",
        "print('and so on...')",
        "[...existing, item]",
        "(previous, ...rest) => {",
        "<p>Loading more items...</p>",
        "# Return early if the file is unchanged",
        "# The rest of the code assumes UTF-8.",
        "x = 1  # unchanged",
    ],
)
def test_ordinary_code_is_not_taken_for_that(line):
    assert elision.mark_in(line, FUNCTIONS) is None


def test_a_doubtful_remark_counts_only_in_text_that_has_shrunk():
    assert elision.mark_in("# unchanged\n", FUNCTIONS)
    assert not elision.mark_in("# unchanged\n" + FUNCTIONS.replace("return", "yield"), FUNCTIONS)


def test_a_sure_mark_counts_in_a_short_file_too():
    assert elision.mark_in("a = 1\n# ... rest unchanged ...\n", "a = 1\nb = 2\nc = 3\n")


async def test_several_edits_are_found_in_the_file_as_it_was(project, call):
    path = project.write("a.txt", "cat\r\nx\r\ndog\r\nx\r\n")
    edits = [{"old": "dog", "new": "cat\nmore"}, {"old": "cat", "new": "dog"}, {"old": "x", "new": "y", "all": True}]
    assert (await call("edit", path="a.txt", edits=edits)).startswith("Edited")
    assert path.read_bytes() == b"dog\r\ny\r\ncat\r\nmore\r\ny\r\n"


async def test_an_edit_may_build_on_an_earlier_one(project, call):
    path = project.write("a.txt", "one\n")
    await call("edit", path="a.txt", edits=[{"old": "one", "new": "two"}, {"old": "two", "new": "three"}])
    assert path.read_text() == "three\n"


@pytest.mark.parametrize(
    ("second", "cause"), [("b c", "edits 1 and 2 overlap"), ("zebra", "number 2 failed"), ("d", "appears 2 times")]
)
async def test_several_edits_are_all_or_nothing(project, call, second, cause):
    path = project.write("a.txt", "a b c\nd\nd\n")
    assert cause in await call("edit", path="a.txt", edits=[{"old": "a b", "new": "1"}, {"old": second, "new": "2"}])
    assert path.read_text() == "a b c\nd\nd\n"


async def test_then_runs_only_after_a_change_that_worked_and_its_failure_keeps_the_change(project, call):
    path = project.write("a.txt", "one\n")
    await call("edit", path="a.txt", old="zero", new="two", then="touch ran")
    assert not (project.root / "ran").exists()
    result = await call("edit", path="a.txt", old="one", new="two", then="tr a-z A-Z < a.txt; exit 3")
    assert result == "Edited line 1\n[then]\nTWO\n[exit 3]" and path.read_text() == "two\n"
    assert (await call("write", path="b.txt", content="x\n", then="seq 100000")).count("recall(") >= 1


@pytest.mark.parametrize("flags", [{"permissions.deny": ["shell(touch *)"]}, {"permissions.sandbox": False}])
async def test_then_is_judged_like_any_command(project, server, flags):
    server.will(Call("write", {"path": "a.txt", "content": "x", "then": "touch ran"}))
    ended = await project.agent({"mode": "accept-edits"} | flags, yes=False).turn("go")
    assert [one.tool for one in ended.refused] == ["shell"]
    assert sorted(path.name for path in project.root.iterdir()) == ["a.txt"]
    assert "tell the user" not in project.said(ToolEnded)[0].for_user


async def test_a_rewind_names_the_command_after_a_change_as_not_undone(project, server):
    server.will(
        [Call("write", {"path": "a", "content": "x", "then": "true"}), Call("write", {"path": "b", "content": ""})]
    )
    agent = project.agent()
    await agent.turn("go")
    assert [agent.shown(one).arguments["path"] for one in agent.beyond_undo(agent.history.turns[0])] == ["a"]


async def test_a_new_syntax_error_is_reported_with_its_place_and_an_old_one_is_not(project, call):
    project.write("a.py", FUNCTIONS)
    result = await call("edit", path="a.py", old="def f3():", new="def f3()")
    assert result == "Edited line 10\n[New syntax error at a.py:10: expected ':']\ndef f3()"
    assert await call("edit", path="a.py", old="return 50", new="return 5_0") == "Edited line 152"
    assert "a.py:122" in await call("edit", path="a.py", old="return 40", new="return 40 +* 2)")


@pytest.mark.parametrize(
    ("name", "sound", "broken", "line"),
    [
        ("a.py", "if x:\n    y\n", "if x:\ny\n", 2),
        ("a.json", '{\n"a": 1\n}', '{\n"a": 1\n"b": 2}', 3),
        ("a.toml", "a = 1\n", "a = 1\nb = \n", 2),
        ("a.yml", "a: 1\n", "a: 1\n b: 2\n", 2),
        ("a.ts", "let a = 1;\n", "let a = 1;\nlet b = (2;\n", 2),
        ("a.go", "package a\n", "package a\nfunc f( {}\n", 2),
        ("a.rs", "fn f() {}\n", "fn f() {}\nfn g() { let a = 1 let b = 2; }\n", 2),
        ("a.c", "int a;\n", "int a;\nint b\n", 2),
        ("a.sh", "true\n", "true\nif true; then\n", 2),
    ],
)
def test_syntax_errors_in_each_kind_of_file(name, sound, broken, line):
    assert syntax.new_fault(name, sound, broken).line == line
    assert syntax.new_fault(name, broken, broken + "\n") is None
    assert syntax.new_fault(name, broken, sound) is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", "type Pair[T] = tuple[T, T]\n"),
        ("tsconfig.json", "{\n// why\n}"),
        ("a.yaml", "{{- if x }}\na: [\n"),
        ("a.txt", "("),
    ],
)
def test_what_another_reader_may_accept_is_not_called_an_error(name, text):
    assert syntax.new_fault(name, None, text) is None


@pytest.mark.parametrize("top", ["", "API(int) g(void) ATTRIBUTE(1) {}\n" * 5])
@pytest.mark.parametrize(
    ("statement", "is_broken"),
    [
        ("x = h(1)", True),
        ("x = h(1;", True),
        ("TAILQ_FOREACH(a, &b, c) { h(a); }", False),
        ("list_for_each(a, b)\n        h(a);", False),
        ("#ifdef A\n    if (a) {\n#else\n    if (b) {\n#endif\n    }", False),
    ],
)
def test_in_c_a_slip_is_told_from_a_macro(top, statement, is_broken):
    source = top + "\n\nvoid f(void)\n{\n    h(0);\n    %s\n    return;\n}\n"
    assert bool(syntax.new_fault("a.c", source % "h(2);", source % statement)) is is_broken


@pytest.mark.parametrize(
    ("has", "old", "said"),
    [
        ("if x:\n\treturn 1\n", "if x:\n    return 1", "At line 2 the file has tab where old has 4 x space."),
        ("a = 1  \nb = 2\n", "a = 1\nb = 2", "At line 1 the file has 2 x space where old has nothing."),
        ("price = 10\u00a0EUR # net\n", "10 EUR", "the file has U+00A0 NO-BREAK SPACE where old has space."),
        ("name\u200b = 1\n", "name = 1", "the file has U+200B ZERO WIDTH SPACE where old has nothing."),
        ("say(\u2018hello\u2019)\n", "say('hello')", "the file has U+2018 LEFT SINGLE QUOTATION MARK"),
        ("cafe\u0301 = 1\n", "caf\u00e9 = 1", "U+0301 COMBINING ACUTE ACCENT"),
    ],
)
async def test_a_failed_edit_names_a_difference_that_cannot_be_seen(project, call, has, old, said):
    project.write("a.txt", has)
    assert said in await call("edit", path="a.txt", old=old, new="other")


async def test_a_revert_by_a_command_is_not_taken_for_no_change(project, call):
    project.write("a.txt", numbered(100))
    await call("read", path="a.txt")
    await call("shell", command="cp a.txt kept; echo more >> a.txt")
    await call("edit", path="a.txt", old="line 40:", new="line forty:")
    await call("shell", command="cp kept a.txt")
    result = await call("read", path="a.txt")
    assert "your last change to it is gone" in result and "\nline 40:" in result


async def test_recall_marks_a_read_whose_file_has_changed(project, call):
    path = project.write("a.txt", numbered(5))
    await call("read", path="a.txt")
    assert (await call("recall", ref="3")).startswith("[lines 1-5")
    path.write_text("other\n")
    assert (await call("recall", ref="3")).startswith("[Outdated: a.txt has changed since.]\n[lines 1-5")


async def test_recall_finds_words_in_what_was_folded(project, server):
    server.will(*[Call("shell", {"command": f"seq -f 'run {run} case %g passed' 200"}) for run in (1, 2)])
    agent = project.agent()
    await agent.turn("go")
    inside(agent).history.rewrite(fold.plan(agent.history, fold.Rails(0, 2)).rewrite)
    server.will(
        Call("recall", {"find": "CASE 150 "}), lambda sent: Call("recall", {"ref": sent.results[-1].split()[-6]})
    )
    await agent.turn("again")
    found, opened = server.exchanges[-1].results[-2:]
    assert found.endswith("run 1 case 150 passed") and "run 2" not in found
    assert opened.startswith("run 1 case 150 passed\nrun 1 case 151")
