"""apply_patch, as the model, the user and the hooks meet it."""

import json
import random

import pytest

from harness import breaks, numbered
from keepwarm.bench.server import Call
from keepwarm.errors import ToolError
from keepwarm.tools.question import Answer
from keepwarm.workspace import hunks, patches, text

SEVERAL = (
    "*** Update File: a.py\n@@\n-x = 1\n+x = 2\n"
    "*** Add File: new/b.txt\n+b\n"
    "*** Delete File: c.txt\n"
    "*** Update File: d.sh\n*** Move to: bin/e.sh\n@@\n-echo d\n+echo e"
)
BEFORE = {"a.py": "x = 1\n", "c.txt": "c\n", "d.sh": "echo d\n"}
AFTER = {"a.py": "x = 2\n", "new/b.txt": "b\n", "bin/e.sh": "echo e\n"}


def framed(body):
    return f"*** Begin Patch\n{body}\n*** End Patch\n"


def patch(body, **more):
    return Call("apply_patch", {"input": framed(body), **more})


def patched(data, body):
    (section,) = patches.parse(framed(f"*** Update File: f\n{body}"))
    return hunks.apply(text.parse(data, "f"), "f", section.hunks).after.data


def tree(project):
    files = (path for path in project.root.rglob("*") if path.is_file())
    return {str(path.relative_to(project.root)): path.read_text() for path in files}


@pytest.fixture
def files(project):
    for name, content in BEFORE.items():
        project.write(name, content)


@pytest.mark.parametrize(
    ("before", "body", "after"),
    [
        (b"a\r\nb\r\n", " a\n+x\n b", b"a\r\nx\r\nb\r\n"),
        (b"\xef\xbb\xbfa\nb", "+x\n a\n-b\n+y", b"\xef\xbb\xbfx\na\ny"),
        (b"a\nb", "@@\n+c", b"a\nb\nc"),
        (b"caf\xe9\nb\n", "-b\n+c", b"caf\xe9\nc\n"),
        (b"", "@@\n+a", b"a\n"),
        (b"a  \nb\n", " a\n-b\n+c", b"a  \nc\n"),
        (b"def f():\n x\ndef g():\n x\n", "@@ def g():\n- x\n+ y", b"def f():\n x\ndef g():\n y\n"),
        (b"def f():\n x\n", "@@ def f():\n+ w", b"def f():\n w\n x\n"),
        (b"x\ny\nx\n", "-x\n+z\n*** End of File", b"x\ny\nz\n"),
        (b"x\ny\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", b"1\ny\n2\n"),
        (b"a\n\nb\n", "@@ -1,3 +1,3 @@\n a\n\n-b\n+c", b"a\n\nc\n"),
        (b"a\nb\nc\nd\n", "@@\n-d\n+D\n@@\n-a\n+A", b"A\nb\nc\nD\n"),
    ],
)
def test_a_hunk_changes_only_its_own_bytes(before, body, after):
    assert patched(before, body) == after


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("-x\n+z", r"2 places \(lines 1, 3\)"),
        ("-q\n+z", "does not match"),
        ("@@ nowhere\n-y\n+z", "not in the file"),
        ("y", "does not begin with a space"),
        (" y", "changes no line"),
        ("-y\n+1\n@@\n-y\n+2", "overlap"),
        ("-y\n+z\n*** End of File", "End of File"),
    ],
)
def test_a_hunk_that_cannot_be_placed_says_why(body, cause):
    with pytest.raises(ToolError, match=cause):
        patched(b"x\ny\nx\n", body)


def test_any_change_survives_the_way_through_a_patch_and_its_splices_are_true():
    for seed in range(500):
        chance = random.Random(seed)
        old = [f"line {number}" for number in range(chance.randint(1, 9))]
        new, rows = [], []
        for number, line in enumerate(old):
            rows += ["@@"] if number and chance.random() < 0.5 else []
            for signed in chance.choice([[" "], ["-"], ["-", "+"], ["+", " "], [" ", "+"]]):
                rows.append(f"+new {number}" if signed == "+" else signed + line)
                new += [] if signed == "-" else [rows[-1][1:]]
        if new == old:
            continue
        (section,) = patches.parse(framed("\n".join(["*** Update File: f", *rows])))
        replaced = hunks.apply(text.parse("\n".join(old).encode() + b"\n", "f"), "f", section.hunks)
        for splice in replaced.splices:
            old[splice.start - 1 : splice.start - 1 + splice.removed] = splice.lines
        assert replaced.after.lines == new == old, seed


async def test_one_patch_adds_updates_deletes_and_moves_and_a_rewind_undoes_it(project, server, files):
    (project.root / "d.sh").chmod(0o755)
    server.will(patch(SEVERAL, then="bin/e.sh"))
    agent = project.agent()
    await agent.turn("go")
    assert tree(project) == AFTER
    assert server.exchanges[1].results[0].splitlines() == [
        "Edited a.py: line 1",
        "Wrote new/b.txt: 1 lines",
        "Deleted c.txt",
        "Moved d.sh to bin/e.sh",
        "Wrote bin/e.sh: 1 lines",
        "[then]",
        "e",
    ]
    assert breaks(server) == []
    agent.rewind(agent.history.turns[0], conversation=False, files=True)
    assert tree(project) == BEFORE


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ("*** Update File: kept\n-absent\n+x", "does not match"),
        ("*** Update File: absent\n-a\n+x", "absent"),
        ("*** Add File: kept\n+x", "have not read it"),
        ("*** Update File: other\n*** Move to: kept", "have not read it"),
        ("*** Delete File: ./a.py", "twice"),
        ("*** Add File: denied/x\n+x", "Refused"),
        ("*** Update File: private/p\n*** Move to: open", "Refused"),
        ("*** Add File: kept/below\n+x", "not written"),
        ("*** Update File: other\n" + "-other\n" * 9 + "+# ... rest of the file unchanged ...", "stand for code"),
    ],
)
async def test_a_patch_that_fails_anywhere_changes_nothing(project, server, files, last, cause):
    for name in ("kept", "other", "private/p"):
        project.write(name, f"{name}\n" * 9)
    before = tree(project)
    project.set(permissions_deny=["edit(denied/**)", "read(private/**)"])
    server.will(patch(f"{SEVERAL}\n{last}"))
    await project.agent().turn("go")
    (result,) = server.exchanges[1].results
    assert cause in result and result.endswith("No file was changed.")
    assert tree(project) == before


@pytest.mark.parametrize("mode", ["plan", "readonly"])
async def test_a_mode_that_refuses_changes_refuses_a_patch(project, server, files, mode):
    server.will(patch(SEVERAL))
    await project.agent({"mode": mode}).turn("go")
    assert server.exchanges[1].results[0].startswith("Refused.")
    assert tree(project) == BEFORE


async def test_the_user_sees_each_diff_before_any_file_changes(project, server, files):
    asked = []

    async def approve(question):
        assert tree(project) == BEFORE
        asked.append((question.tool, question.change.path.name, question.change.after, question.change.deleted))
        return Answer(question.change.path.name != "e.sh")

    server.will(patch(f"{SEVERAL}\n*** Delete File: absent"), patch(SEVERAL))
    await project.agent(yes=False, approve=approve).turn("go")
    assert asked == [
        ("edit", "a.py", "x = 2\n", False),
        ("write", "b.txt", "b\n", False),
        ("write", "c.txt", "", True),
        ("write", "d.sh", "", True),
        ("write", "e.sh", "echo e\n", False),
    ]
    assert tree(project) == BEFORE


async def test_hooks_hear_of_each_file_as_an_edit_or_a_write(project, server, files):
    log = project.home / "log"
    hook = [{"matcher": "Edit|Write", "hooks": [{"type": "command", "command": f"cat >> {log}"}]}]
    project.write(".claude/settings.json", json.dumps({"hooks": {"PreToolUse": hook, "PostToolUse": hook}}))
    server.will(patch("*** Update File: a.py\n-x = 1\n+x = 2\n*** Add File: b\n+b"))
    await project.agent(trust=True).turn("go")
    heard = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(one["hook_event_name"], one["tool_name"], one["tool_input"]["file_path"]) for one in heard] == [
        (event, tool, str(project.root / name))
        for event in ("PreToolUse", "PostToolUse")
        for tool, name in (("Edit", "a.py"), ("Write", "b"))
    ]
    assert (heard[0]["tool_input"]["new_string"], heard[1]["tool_input"]["content"]) == ("x = 2", "b\n")


async def test_as_a_command_its_paths_start_where_the_shell_is(project, server):
    path = project.write("one/two/a.py", "x = 1\n")
    here = framed("*** Update File: a.py\n-x = 1\n+x = (")
    commands = ["cd one", f"cd two && apply_patch <<'EOF'\n{here}EOF\n", "pwd"]
    server.will([Call("shell", {"command": command}) for command in commands])
    await project.agent().turn("go")
    _, result, folder = server.exchanges[1].results
    assert path.read_text() == "x = (\n"
    assert "New syntax error at a.py:1" in result
    assert folder == str(path.parent)


async def test_a_command_after_it_has_the_calls_workdir_and_timeout(project, server):
    project.write("one/two/keep", "")

    def patch_and(command, name, cd="", **options):
        here = framed(f"*** Add File: {name}\n+in {name}")
        return Call("exec_command", {"cmd": f"{cd}apply_patch <<'EOF'\n{here}EOF\n{command}", **options})

    calls = [
        patch_and("pwd", "a", workdir="one"),
        patch_and("pwd", "b", cd="cd two && ", workdir="one"),
        patch_and("sleep 60", "c", timeout_ms=100),
        patch_and("touch ran", f"{project.root}/d", workdir=str(project.home)),
        Call("shell", {"command": "pwd"}),
    ]
    server.will(calls)
    allowed = ["edit", "shell(pwd)", "shell(sleep *)", "shell(touch *)"]
    await project.agent({"permissions.allow": allowed}, yes=False).turn("go")
    first, second, slow, outside, folder = server.exchanges[1].results
    assert first.endswith(f"[then]\n{project.root}/one")
    assert second.endswith(f"[then]\n{project.root}/one/two")
    assert "timed out after 0.1 s" in slow
    assert "Refused" in outside
    assert not (project.home / "ran").exists()
    assert folder == str(project.root)
    assert breaks(server) == []


async def test_a_patch_is_no_way_to_leave_the_project_unasked(project, server):
    here = framed(f"*** Add File: {project.root}/a\n+a")
    server.will(Call("shell", {"command": f"cd {project.home} && apply_patch <<E\n{here}E"}))
    await project.agent({"permissions.allow": ["edit"]}, yes=False).turn("go")
    assert "outside the project" in server.exchanges[1].results[0]
    assert tree(project) == {}


async def test_the_ledger_follows_every_file_of_a_patch(project, server):
    for name in ("a", "b", "unread"):
        project.write(name, numbered(40))
    first = numbered(1).rstrip()
    body = "".join(f"*** Update File: {name}\n+top\n {first}\n" for name in "ab")
    server.will(
        [Call("read", {"path": name}) for name in "ab"],
        patch(f"{body}*** Update File: unread\n*** Move to: moved"),
        [Call("read", {"path": "b", "start": 11}), Call("write", {"path": "moved", "content": "x"})],
    )
    await project.agent().turn("go")
    *_, read, write = server.exchanges[-1].results
    assert read.startswith("[lines 11-41 unchanged: you have them above as lines 10-40]")
    assert "have not read it" in write


async def test_it_is_declared_for_the_models_that_the_profile_names_and_only_as_a_session_begins(project, server):
    project.speak("responses")
    await project.agent().turn("one")
    assert "apply_patch" in [tool["name"] for tool in server.exchanges[0].body["tools"]]
    project.data.joinpath("config.toml").write_text("[providers.openai]\napply_patch = false\n")
    await (await project.resumed()).turn("two")
    assert breaks(server) == []
    await project.agent().turn("three")
    assert "apply_patch" not in [tool["name"] for tool in server.exchanges[-1].body["tools"]]


def test_an_anchor_may_be_a_part_of_a_line_unless_that_leaves_a_doubt():
    source = b"int f(void) {\n  a;\n  b;\n}\nint g(void) {\n  a;\n  f();\n}\n"
    assert patched(source, "@@ g(\n-  a;\n+  z;") == source.replace(b"a;\n  f", b"z;\n  f")
    assert patched(source, "@@ (void)\n-  b;\n+  z;") == source.replace(b"b;", b"z;")
    for body in ("@@ (void)\n-  a;\n+  z;", "@@ (void)\n+  z;"):
        with pytest.raises(ToolError, match=r"a part of 2 lines \(1, 5\)"):
            patched(source, body)


async def test_a_patch_with_no_json_around_it_is_taken_if_it_is_whole(project, server):
    cut = framed("*** Add File: b\n+b").removesuffix("*** End Patch\n")
    server.will([Call("apply_patch", framed("*** Add File: a\n+a")), Call("apply_patch", cut)])
    await project.agent().turn("go")
    assert tree(project) == {"a": "a\n"}
    assert breaks(server) == []


async def test_a_patch_that_fails_away_from_the_root_says_where_its_paths_start(project, call):
    project.write("a", "1\n")
    await call("shell", command="mkdir build && cd build")
    result = await call("shell", command=["apply_patch", framed("*** Update File: a\n@@\n-1\n+2")])
    assert f"paths start in {project.root / 'build'}" in result and result.endswith("No file was changed.")
