"""Calls in other agents' words, and values of the wrong type."""

import json

import pytest

from harness import breaks, numbered
from keepwarm.agent.events import ToolStarted
from keepwarm.bench.server import Call
from keepwarm.errors import ToolError
from keepwarm.extensions.skills import SkillTool
from keepwarm.extensions.subagents import SubagentTool
from keepwarm.library.functions import Function, Tool
from keepwarm.tools.builtin import built_in
from keepwarm.tools.spelling.values import mended
from keepwarm.tools.spelling.wrapping import Invocation
from keepwarm.tools.toolbox import Toolbox

PATCH = "*** Begin Patch\n*** Delete File: a\n*** End Patch\n"
A_TO_B = {"old": "a", "new": "b"}


def meant(name, arguments, *more):
    toolbox = Toolbox([*built_in(), SkillTool(None), SubagentTool(None), *more])
    call = toolbox.as_meant(Invocation(name, arguments))
    toolbox.get(call.name).parse(call.arguments)
    return call.name, call.arguments


@pytest.mark.parametrize(
    ("name", "given", "tool", "arguments"),
    [
        ("Read", {"file_path": "a", "offset": "10", "limit": 5}, "read", {"path": "a", "start": 10, "end": 14}),
        ("read", {"filePath": "a", "offset": 0, "limit": 5}, "read", {"path": "a", "start": 1, "end": 5}),
        ("read", {"path": "a", "file_path": "a", "end": None}, "read", {"path": "a"}),
        ("Read", {"file_path": "a.pdf", "pages": "3-5"}, "read", {"path": "a.pdf", "start": 3, "end": 5}),
        ("functions_read", {"path": "a", "start": 5, "end": -1}, "read", {"path": "a", "start": 5}),
        ("Grep", {"pattern": "a", "-o": True}, "search", {"pattern": "a"}),
        ("view_image", {"path": "a.png"}, "read", {"path": "a.png"}),
        (
            "Edit",
            {"file_path": "f", "old_string": "a", "new_string": "b", "replace_all": "true"},
            "edit",
            {"path": "f", "all": True} | A_TO_B,
        ),
        ("edit", {"filePath": "f", "oldString": "a", "newString": "b"}, "edit", {"path": "f"} | A_TO_B),
        (
            "MultiEdit",
            {"file_path": "f", "edits": [{"old_string": "a", "new_string": "b"}]},
            "edit",
            {"path": "f", "edits": [A_TO_B]},
        ),
        ("edit", {"path": "f", "edits": '[{"oldText":"a","newText":"b"}]'}, "edit", {"path": "f", "edits": [A_TO_B]}),
        ("Write", {"file_path": "f", "content": "[1]"}, "write", {"path": "f", "content": "[1]"}),
        ("Bash", {"command": "x", "timeout": 500, "description": "X"}, "shell", {"command": "x", "timeout": 0.5}),
        ("Bash", {"command": "x", "run_in_background": True}, "shell", {"command": "x", "background": True}),
        ("bash", {"command": "x", "timeout": 60}, "shell", {"command": "x", "timeout": 60}),
        ("bash", {"command": "x", "timeout": 120000}, "shell", {"command": "x", "timeout": 120}),
        ("shell", {"command": "x", "timeout": "3600"}, "shell", {"command": "x", "timeout": 3600}),
        ("shell", {"command": ["bash", "-lc", "a|b"], "timeout_ms": 2000}, "shell", {"command": "a|b", "timeout": 2}),
        ("shell", {"command": ["echo", "a b", "$c"]}, "shell", {"command": "echo 'a b' '$c'"}),
        (
            "exec_command",
            {"cmd": "x", "workdir": "d", "tty": False, "sandbox_permissions": "require_escalated"},
            "shell",
            {"command": "x", "workdir": "d", "unsandboxed": True},
        ),
        ("shell", {"command": ["apply_patch", PATCH]}, "apply_patch", {"input": PATCH, "cd": "."}),
        (
            "shell",
            {"command": f"cd 'a b' && apply_patch <<'EOF'\n{PATCH}EOF\nmake"},
            "apply_patch",
            {"input": PATCH, "cd": "a b", "then": "make"},
        ),
        ("shell", {"command": f"cat > p <<E\n{PATCH}E"}, "shell", {"command": f"cat > p <<E\n{PATCH}E"}),
        ("apply_patch", {"patchText": PATCH}, "apply_patch", {"input": PATCH}),
        (
            "Grep",
            {"pattern": "a", "-i": True, "-n": True, "-C": 2, "type": "py", "output_mode": "count"},
            "search",
            {"pattern": "(?i)a", "context": 2, "glob": "*.{py,pyi}", "show": "counts"},
        ),
        ("grep", {"pattern": "f(x)", "literal": True}, "search", {"pattern": r"f\(x\)"}),
        ("Glob", {"pattern": "**/*.py"}, "search", {"glob": "**/*.py"}),
        ("ls", {"path": "d"}, "search", {"path": "d", "show": "folder"}),
        ("WebFetch", {"url": "u", "prompt": "Why?"}, "fetch", {"url": "u"}),
        (
            "TodoWrite",
            {"todos": [{"content": "a", "status": "completed", "activeForm": "A"}, {"content": "b"}]},
            "todo",
            {"items": ["a", "b"], "done": 1},
        ),
        (
            "update_plan",
            {"plan": [{"step": "a", "status": "pending"}, {"step": "b", "status": "completed"}]},
            "todo",
            {"items": ["a", "b"], "ticked": [1]},
        ),
        ("Task", {"prompt": "p", "description": "d", "subagent_type": "x"}, "subagent", {"task": "p", "agent": "x"}),
        ("Grep", {"pattern": "a", "multiline": True}, "search", {"pattern": "a", "multiline": True}),
        ("Skill", {"skill": "s", "args": "a"}, "skill", {"name": "s", "arguments": "a"}),
        ("BashOutput", {"bash_id": "1"}, "jobs", {"id": 1}),
        ("TaskOutput", {"task_id": "1", "timeout": 5000}, "jobs", {"id": 1, "wait": 5}),
        ("KillShell", {"shell_id": "1"}, "jobs", {"id": 1, "stop": True}),
        ("ExitPlanMode", {"plan": "p"}, "propose_plan", {"plan": "p"}),
        (
            "AskUserQuestion",
            {"questions": [{"question": "q", "header": "h", "multiSelect": True, "options": [{"label": "a"}]}]},
            "ask",
            {"questions": [{"question": "q", "multiple": True, "options": [{"label": "a"}]}]},
        ),
        ("call_tool", {"name": "Read", "arguments": '{"file_path": "a"}'}, "read", {"path": "a"}),
        ("call_tool", {"name": "jobs", "id": 1}, "jobs", {"id": 1}),
    ],
)
def test_a_call_is_taken_as_it_was_meant(name, given, tool, arguments):
    sent = json.dumps(given)
    assert meant(name, given) == (tool, arguments)
    assert json.dumps(given) == sent


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("read", {"path": "a", "file_path": "b"}, "`file_path` and `path`"),
        ("read", {"path": "a", "start": 1, "end": 9, "limit": 5}, "`limit` and `end`"),
        ("read", {"path": "a", "pages": "2"}, "PDF"),
        ("edit", {"path": "f", "old_string": "a", "oldText": "b", "new": "c"}, "differ"),
        ("bash", {"command": "x", "timeout": 3600}, "seconds or milliseconds"),
        ("exec_command", {"cmd": "x", "shell": "pwsh"}, "bash"),
        ("shell", {"command": f"mkdir d && apply_patch <<E\n{PATCH}E"}, "must begin"),
        ("Grep", {"pattern": "a", "type": "py", "glob": "x*"}, "one glob"),
        ("Agent", {"prompt": "p", "isolation": "worktree"}, "same folder"),
        ("write_stdin", {"session_id": 1, "chars": "y\n"}, "no input"),
        ("write", {"path": "f", "folded": "recall(3)"}, "folded"),
        ("write", {"path": "f", "content": {"a": 1}}, "content"),
    ],
)
def test_what_is_ambiguous_or_cannot_be_honoured_is_refused(name, given, cause):
    with pytest.raises(ToolError, match=cause):
        meant(name, given)


def test_a_programs_own_functions_keep_their_names_and_arguments():
    def grep(include: str):
        pass

    def read(file_path: str, limit: int):
        pass

    own = Function(grep), Function(Tool(read))
    assert meant("grep", {"include": "x"}, *own) == ("grep", {"include": "x"})
    assert meant("read", {"file_path": "a", "limit": "2"}, *own) == ("read", {"file_path": "a", "limit": 2})
    with pytest.raises(ToolError, match="no tool 'Read'"):
        meant("Read", {"file_path": "a"}, *own)


@pytest.mark.parametrize(
    ("schema", "given", "wanted"),
    [
        ({"type": "integer"}, "5", 5),
        ({"type": "integer"}, 5.0, 5),
        ({"type": "integer"}, "007", "007"),
        ({"type": "integer"}, True, True),
        ({"type": "number"}, "1.5", 1.5),
        ({"type": "boolean"}, "False", False),
        ({"type": "boolean"}, "maybe", "maybe"),
        ({"type": "string"}, 42, "42"),
        ({"type": "string"}, 1.10, 1.1),
        ({"type": ["string", "integer"]}, "5", "5"),
        ({"type": ["boolean", "integer"]}, "1", "1"),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "5", 5),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, None, None),
        ({"type": "array", "items": {"type": "integer"}}, '["1", 2]', [1, 2]),
        ({"type": "array", "items": {"type": "string"}}, "bug", ["bug"]),
        ({"type": "array", "items": {"type": "string"}}, "a,b", "a,b"),
        ({"$ref": "#/$defs/point"}, '{"x": "1", "y": null}', {"x": 1}),
        ({"$ref": "#/$defs/loop"}, "5", "5"),
        ({}, "5", "5"),
    ],
)
def test_a_value_is_mended_only_if_its_meaning_is_sure(schema, given, wanted):
    point = {"type": "object", "properties": {"x": {"type": "integer"}, "y": {"type": "integer"}}}
    loop = {"anyOf": [{"$ref": "#/$defs/loop"}] * 3}
    whole = {"properties": {"v": schema}, "$defs": {"point": point, "loop": loop}}
    assert repr(mended({"v": given}, whole)) == repr({"v": wanted})


async def test_rules_and_events_see_the_call_as_it_runs_and_the_history_as_it_was_sent(project, server):
    project.write("a.txt", numbered(9))
    project.write("private/b.txt", "hush\n")
    project.set(permissions_deny=["read(private/**)", "shell(touch *)"])
    calls = [
        Call("Read", {"file_path": "a.txt", "offset": 2, "limit": 1}),
        Call("Read", {"file_path": "private/b.txt"}),
        Call("exec_command", {"cmd": "cat b.txt", "workdir": "private"}),
        Call("shell", {"command": ["bash", "-lc", "touch x"]}),
    ]
    server.will(calls)
    await project.agent().turn("go")
    shown, *refused = server.exchanges[1].results
    assert shown.startswith("[lines 2-2 of 9]")
    assert all(result.startswith("Refused.") for result in refused)
    first = project.said(ToolStarted)[0]
    assert (first.name, first.arguments) == ("read", {"path": "a.txt", "start": 2, "end": 2})
    sent = next(message for message in server.exchanges[1].body["messages"] if message.get("tool_calls"))
    assert sent["tool_calls"][0]["function"] == {"name": "Read", "arguments": json.dumps(calls[0].arguments)}
    assert breaks(server) == []


async def test_a_workdir_holds_for_one_command(project, server):
    project.write("sub/a", "")
    server.will([Call("bash", {"command": "pwd", "workdir": "sub"}), Call("bash", {"command": "pwd"})])
    await project.agent().turn("go")
    assert server.exchanges[1].results == [str(project.root / "sub"), str(project.root)]


async def test_a_refused_write_is_confirmed_however_it_was_called(project, server):
    def confirm(exchange):
        reference = exchange.results[0].rpartition('content "')[2].partition('"')[0]
        return Call("Write", {"file_path": "a", "content": reference})

    path = project.write("a", "old\n")
    write = Call("call_tool", {"name": "write", "arguments": {"path": "a", "content": "new\n"}})
    server.will(write, Call("read", {"path": "a"}), confirm)
    await project.agent().turn("go")
    assert path.read_text() == "new\n"


async def test_the_head_lists_further_tools_with_types_and_no_spelling(project, server):
    await project.agent().turn("go")
    head = json.dumps(server.exchanges[0].body)
    assert "jobs{id?:integer, wait?:number, stop?:boolean}" in head
    assert "ask{question:string, options?:string[]}" in head
    assert not any(word in head for word in ("workdir", "ticked", "file_path", "apply_patch"))


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"glob": "ROOT/lib/*.js"}, "lib/a.js"),
        ({"glob": "ROOT/**/*.js"}, "top.js lib/a.js lib/deep/b.js"),
        ({"glob": "!ROOT/lib/**"}, "top.js"),
        ({"glob": "ROOT/top.js"}, "top.js"),
        ({"glob": "/lib/*.js"}, "lib/a.js"),
        ({"path": "lib/*.js"}, "lib/a.js"),
        ({"path": "lib", "glob": "../*.js"}, "lib/../top.js"),
    ],
)
async def test_a_glob_may_hold_its_folder_and_a_path_its_glob(project, call, arguments, found):
    for name in ("top.js", "lib/a.js", "lib/deep/b.js"):
        project.write(name, "")
    arguments = {key: value.replace("ROOT", str(project.root)) for key, value in arguments.items()}
    assert (await call("search", **arguments)).split() == found.split()


async def test_the_folder_in_a_glob_is_judged_as_a_path_is(project, call):
    for name in ("open", "private"):
        (project.root.parent / name).mkdir()
        (project.root.parent / name / "x.txt").write_text("")
    project.set(permissions_deny=[f"read(/{project.root.parent}/private/**)"])
    assert await call("Glob", pattern="../open/*.txt") == "../open/x.txt"
    assert await call("Glob", pattern=f"{project.root.parent}/open/*") == str(project.root.parent / "open/x.txt")
    assert "x.txt" not in await call("Glob", pattern="../private/*.txt")
    assert "x.txt" not in await call("Glob", pattern=f"{project.root.parent}/private/*.txt")


async def test_an_edit_with_no_old_text_creates_a_file_as_a_write_and_replaces_none(project, call):
    project.set(permissions_deny=["write(locked/**)"])
    assert await call("Edit", file_path="new/a", old_string="", new_string="one\n") == "Wrote 1 lines"
    assert "old is empty" in await call("Edit", file_path="new/a", old_string="", new_string="two\n")
    assert (project.root / "new/a").read_text() == "one\n"
    assert (await call("Edit", file_path="locked/a", old_string="", new_string="x")).startswith("Refused.")


async def test_a_tool_that_has_no_spelling_is_answered_with_what_does_its_work(call):
    assert "cells" in await call("NotebookEdit", notebook_path="a.ipynb")
    assert "todo" in await call("TaskCreate", subject="a")
    web = await call("WebSearch", query="a")
    assert "fetch" in web and "Did you mean" not in web
