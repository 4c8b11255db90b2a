"""What users really bring goes through, and what is past a limit is refused in words, in bounded memory and time."""

import io
import itertools
import json
import os

import pytest
from PIL import Image

from harness import PNG, numbered
from keepwarm.bench.server import Call, Fail, Say

MB = 1 << 20
DEEP = 100_000
USER = "../home/keepwarm"


def nested(depth):
    return "[" * depth + "]" * depth


def huge(project, name, start=b"x" * 10_000):
    """Larger than the cap on memory, yet it takes no room on the disk."""
    os.truncate(project.write(name, start), 2_000 * MB)


def picture(size, kind="PNG"):
    Image.new("1", size).save(data := io.BytesIO(), kind)
    return data.getvalue()


def test_a_file_just_within_the_limit_is_read_and_edited(project, server, capped):
    path = project.write("data.csv", "first\n" + "1,2,3,4,5,6,7,8\n" * (MB - 1))
    server.will(Call("read", {"path": "data.csv"}), Call("edit", {"path": "data.csv", "old": "first", "new": "1st"}))
    assert capped().returncode == 0
    assert path.read_bytes().startswith(b"1st\n1,2,3")


def test_a_larger_file_is_read_in_parts_and_not_changed(project, server, capped):
    huge(project, "big.log", numbered(500).encode())
    server.will(
        Call("read", {"path": "big.log", "start": 3, "end": 3}),
        Call("edit", {"path": "big.log", "old": "line 1:", "new": ""}),
        Call("write", {"path": "big.log", "content": ""}),
    )
    capped()
    read, edit, write = server.exchanges[-1].results
    assert read.endswith("\nline 3: the quick brown fox jumps over the lazy dog")
    assert "limit of 16 MB" in edit and "limit of 16 MB" in write


def test_files_of_awkward_shapes_stay_within_the_caps(project, server, capped):
    project.write("one-line.js", "a=1;" * (3 * MB))
    project.write("blank.txt", "\n" * (4 * MB))
    project.write("deep.py", f"x = {nested(40_000)}")
    server.will(
        Call("read", {"path": "one-line.js"}),
        Call("edit", {"path": "one-line.js", "old": "a", "new": "b", "all": True}),
        Call("edit", {"path": "one-line.js", "old": "a=2;" * 500, "new": "b"}),
        Call("edit", {"path": "blank.txt", "old": "\n\nx", "new": "b"}),
        Call("search", {"pattern": "a=1"}),
    )
    capped()
    read, everywhere, *absent, found = server.exchanges[-1].results
    assert "more characters]" in read and "100,000" in everywhere and "one-line.js" in found
    assert all("is not in" in result for result in absent)
    assert len(server.exchanges[-1].raw) < 100_000


def test_a_large_image_is_scaled_down_and_a_huge_file_is_refused(project, server, capped):
    project.speak("messages")
    project.write("6k.png", picture((6016, 3384)))
    project.write("wide.png", picture((8001, 1)))
    huge(project, "huge.png", PNG)
    server.will([Call("read", {"path": name}) for name in ("6k.png", "wide.png", "huge.png")])
    capped()
    _, wide, heavy = server.exchanges[-1].results
    assert "from 8001x1 to 2000x1" in wide and "64 MB" in heavy
    assert [block.kind for block in server.exchanges[-1].blocks].count("image") == 2


def test_a_long_log_is_piped_in_and_a_longer_one_is_refused(server, capped):
    assert "recall the rest" in capped(stdin=numbered(250_000)).stderr
    refused = capped(stdin="x" * (16 * MB + 1))
    assert (refused.returncode, len(server.exchanges)) == (2, 1) and "over 16 MB" in refused.stderr


def test_a_flood_of_output_is_cut_and_only_its_start_is_kept(project, server, capped):
    server.will(Call("shell", {"command": f"yes | head -c {1_200 * MB}; echo the end"}))
    capped()
    (result,) = server.exchanges[-1].results
    assert len(result) < 16_000 and "the end" in result and "first 64 MB" in result
    assert [path.stat().st_size for path in project.data.glob("sessions/*/*/spill/*")] == [64 * MB]


@pytest.mark.parametrize(
    "command",
    [
        "echo " + "$(" * DEEP + "id" + ")" * DEEP,
        "(" * DEEP,
        "touch " + "a" * MB,
        "touch a; " * 10_000,
        "touch " + "{," * DEEP,
    ],
    ids=["nested", "unclosed", "long word", "long list", "braces"],
)
def test_a_command_too_tangled_to_judge_needs_approval(server, capped, command):
    server.will(Call("shell", {"command": command}))
    capped("-p", "go")
    assert "needs approval" in server.exchanges[1].results[0]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        (f"{USER}/config.toml", f"body.a = {nested(DEEP)}", "config.toml"),
        (".keepwarm/config.toml", "a." * DEEP + "a = 1", "config.toml"),
        (".keepwarm/config.toml", "[" + "a." * 2_000 + "a]\nb = 1", "config.toml"),
        (f"{USER}/config.toml", "[body." + "a." * 2_000 + "a]\nb = 1", "config.toml"),
        (f"{USER}/config.toml", None, "config.toml"),
        (f"{USER}/mcp.json", nested(DEEP), "mcp.json"),
        (f"{USER}/mcp.json", f'{{"mcpServers": {{"a": {{"command": {nested(700)}}}}}}}', "mcp.json"),
        (f"{USER}/mcp.json", None, "limit of 16 MB"),
        (".claude/settings.json", nested(DEEP), "settings.json"),
        (".claude/skills/a/SKILL.md", None, "256 kB"),
        (".claude/skills/a/SKILL.md", f"---\ndescription: {nested(DEEP)}\n---\nGo.", "32,000 characters"),
    ],
    ids=itertools.count(),
)
def test_settings_that_are_too_deep_or_too_large_are_named(project, capped, name, content, words):
    project.write(name, content) if content else huge(project, name)
    assert words in capped("-p", "go", "--trust").stderr


def test_yaml_that_nests_or_multiplies_does_no_harm(project, capped):
    laughs = "".join(f"  - &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
    project.write(".claude/skills/a/SKILL.md", f"---\ndescription:\n  - &a0 ha\n{laughs}---\nGo.")
    project.write(".claude/skills/b/SKILL.md", f"---\ndescription: {nested(15_000)}\n---\nGo.")
    assert capped().returncode == 0


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (numbered(2_000), "cut at 40,000 characters"),
        (None, "limit of 16 MB"),
        ("` @a " * DEEP, "cut at"),
        ("```a\n" * DEEP, "cut at"),
    ],
    ids=["long", "huge", "imports", "fences"],
)
def test_the_model_is_told_what_it_lacks_of_agents_md(project, server, capped, content, words):
    project.write("AGENTS.md", content) if content else huge(project, "AGENTS.md")
    capped()
    assert words in server.exchanges[0].text


@pytest.mark.parametrize("depth", [20, 400, 900, DEEP])
def test_a_call_is_answered_however_deep_its_arguments(project, server, capped, depth):
    server.will(Call("read", f'{{"path": {nested(depth)}}}'))
    assert capped("-p", "go", "--json").returncode == 0
    assert len(server.exchanges[-1].results) == 1


def test_a_reply_with_five_hundred_calls_has_each_answered(project, server, capped):
    project.write("a.txt", numbered(2_000))
    server.will([Call("read", {"path": "a.txt", "start": n, "end": n}) for n in range(1, 501)])
    assert capped().returncode == 0
    assert len(server.exchanges[-1].results) == 500


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Say(restream=lambda _: itertools.chain(["data: "], itertools.repeat("x" * MB))), "64 MB"),
        (
            Say(
                restream=lambda _: itertools.repeat(
                    f"data: {json.dumps({'choices': [{'delta': {'content': 'x' * MB}}]})}\n\n"
                )
            ),
            "256 MB",
        ),
        (Say(restream=lambda _: [f"data: {nested(DEEP)}\n\n"]), "not in this provider's format"),
        (lambda _: Fail(500, body="x" * (65 * MB)), "64 MB"),
        (Fail(429, "Later.", headers={"retry-after": "86400"}), "1,440 minutes"),
    ],
    ids=["endless event", "endless stream", "deep event", "huge body", "long wait"],
)
def test_a_reply_without_bounds_ends_the_turn(server, capped, reply, words):
    server.will(reply)
    ran = capped()
    assert ran.returncode == 1 and words in ran.stderr


def test_a_session_with_a_very_long_line_is_resumed(project, server, capped):
    server.will(Call("write", {"path": "a.txt", "content": numbered(40_000)}))
    capped()
    assert max(map(len, project.logs[0].read_bytes().splitlines())) > 2 * MB
    assert capped("-c", "-p", "go on").returncode == 0


@pytest.mark.parametrize("args", [("-c", "-p", "go on"), ("sessions",), ("doctor",)], ids=lambda args: args[0])
def test_a_session_too_large_to_load_is_named_and_left_alone(project, capped, args):
    capped()
    (log,) = project.logs
    os.truncate(log, 2_000 * MB)
    ran = capped(*args)
    assert log.stem in ran.stdout + ran.stderr and log.stat().st_size == 2_000 * MB


def test_the_doctor_skips_lines_that_are_too_deep_or_too_long(project, capped):
    line = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello."}]})
    os.truncate(project.write("log.jsonl", f"{line}\n{nested(DEEP)}\n"), 300 * MB)
    report = capped("doctor", "log.jsonl").stdout
    assert "not JSON" in report and "longer than 256 MB" in report


def test_settings_in_a_windows_code_page_are_refused_and_not_misread(project, capped):
    project.write(f"{USER}/config.toml", '# Règles\npermissions.deny = ["edit(données/**)"]'.encode("cp1252"))
    ran = capped()
    assert ran.returncode == 2 and "Line 2" in ran.stderr and "UTF-8" in ran.stderr


@pytest.mark.parametrize(("ending", "encoding"), [("\r\n", "utf-8-sig"), ("\r\n", "utf-16"), ("\r", "utf-8")])
def test_agents_md_says_the_same_however_it_was_saved(project, server, capped, ending, encoding):
    text = "# Règles\n\n```\n@example.md\n```\n\nUse tabs."
    project.write("example.md", "Not imported.")
    project.write("AGENTS.md", text.replace("\n", ending).encode(encoding))
    capped()
    assert text in server.exchanges[0].text and "Not imported." not in server.exchanges[0].text
