import time

import pytest
from switching.setups import found, notices, read, results, settings, write

from harness import added, breaks, numbered
from keepwarm.bench.server import Call

RULES = numbered(6, "rule")


@pytest.mark.parametrize(
    "claude",
    [
        RULES,
        "@AGENTS.md",
        "@AGENTS.md\nOnly here.",
        f"{RULES}\nOnly here.",
        f"# For Claude\n{RULES}",
        numbered(1, "rule"),
        None,
    ],
    ids=["copy", "import", "import and more", "copy and more", "another title", "a part", "link"],
)
async def test_claude_md_beside_agents_md_sends_no_text_twice(project, server, claude):
    project.write("AGENTS.md", RULES)
    if claude:
        project.write("CLAUDE.md", claude)
    else:
        (project.root / "CLAUDE.md").symlink_to("AGENTS.md")
    await project.agent().turn("Hi")
    head = server.exchanges[0].text
    assert [head.count(f"rule {number}:") for number in range(1, 7)] == [1] * 6
    assert ("Only here." in head) == ("Only here." in (claude or ""))
    assert found(project)[project.root / "CLAUDE.md"].used


async def test_two_subfolders_with_the_same_words_each_get_them(project, server):
    for folder in "a", "b":
        project.write(f"{folder}/AGENTS.md", "Never edit these.")
    await results(project, read("a/x"), read("b/x"))
    assert added(server).count("Never edit these.") == 2


@pytest.mark.parametrize(
    "paths",
    [
        '\n  - "docs/*"\n  - "src/**/*.{ts,tsx}"',
        "\n  - **/*.tsx  # components\n  - docs/*",
        " docs/*, src/**/*.{ts,tsx}",
        " [docs/*, **/*.tsx]",
        " **/*.tsx",
        " ./src/",
    ],
)
async def test_a_rule_with_paths_arrives_once_when_a_matching_file_is_touched(project, server, paths):
    project.write(".claude/rules/ui.md", f"---\npaths:{paths}\n---\nUse hooks.".replace("\n", "\r\n"))
    server.will(write("lib/a.py"), write("src/ui/a.tsx"), write("src/b.tsx"), "Done.")
    await project.agent().turn("Go")
    await (await project.resumed()).turn("Again")
    assert [exchange.text.count("Use hooks.") for exchange in server.exchanges] == [0, 0, 1, 1, 1]
    assert "no longer apply" not in server.exchanges[-1].text and breaks(server) == []


async def test_a_rule_whose_paths_cannot_be_read_holds_everywhere_and_is_named(project, server):
    project.write(".claude/rules/ui.md", '---\npaths: ["src\n---\nUse hooks.')
    await project.agent().turn("Hi")
    assert "Use hooks." in server.exchanges[0].text and "ui.md holds everywhere" in notices(project)[0]


async def test_comments_and_excluded_files_are_not_sent(project, server):
    project.write("CLAUDE.md", "<!-- for\npeople -->\nUse tabs.\n```\n<!-- code -->\n```")
    project.write(".claude/rules/other-team.md", "Use spaces.")
    settings(project, claudeMdExcludes=["**/other-team.md"])
    await project.agent(trust=True).turn("Hi")
    assert [part in server.exchanges[0].text for part in ("people", "tabs", "<!-- code", "spaces")] == [0, 1, 1, 0]


@pytest.mark.parametrize(
    "name",
    [
        ".ssh/id_rsa",
        ".claude.json",
        ".claude/.credentials.json",
        ".codex/history.jsonl",
        "keepwarm/mcp.json",
        "denied.md",
    ],
)
@pytest.mark.parametrize("importer", ["CLAUDE.md", "../home/.claude/CLAUDE.md"])
async def test_no_import_reaches_a_secret_or_a_denied_file(project, server, name, importer):
    project.write(project.home / name, '{"mcpServers": {}, "note": "private words"}')
    project.write(importer, f"@~/{name}")
    settings(project, permissions={"deny": ["Read(~/denied.md)"]})
    await project.agent(trust=True).turn("Hi")
    assert "private words" not in server.exchanges[0].text and name in " ".join(notices(project))


async def test_the_model_cannot_import_the_users_files_for_itself(project, server):
    project.write(project.home / "diary.md", "Private words.")
    project.write(project.home / "style.md", "Use tabs.")
    project.write("CLAUDE.md", "@~/style.md")
    agent = project.agent({"mode": "accept-edits"}, trust=True, yes=False)
    time.sleep(0.02)  # files are stamped by a coarse clock
    server.will(read("CLAUDE.md"), write("CLAUDE.md", "@~/style.md @~/diary.md"), "Done.")
    await agent.turn("Go")
    assert "diary" in (project.root / "CLAUDE.md").read_text() and "Private words" not in server.exchanges[-1].text
    assert "-Use tabs." not in added(server) and "allow read(~/diary.md)" in notices(project)[0]


@pytest.mark.parametrize("way", ["answers", "runs out of steps", "starts a subagent", "is not trusted yet"])
async def test_nor_can_it_for_a_later_session_until_a_rule_allows_that_file(project, server, way):
    project.write(project.home / "diary.md", "Private words.")
    limit = {"max_steps": 1} if way == "runs out of steps" else {}
    agent = project.agent(trust=way != "is not trusted yet", **limit)
    time.sleep(0.02)  # files are stamped by a coarse clock
    calls = [write("AGENTS.md", "@notes.md"), write("notes.md", "@~/diary.md")]
    if way == "starts a subagent":
        calls.append(Call("call_tool", {"name": "subagent", "arguments": {"task": "Look around."}}))
    server.will(calls)
    await agent.turn("Go")
    assert any(each.source == "subagent" for each in server.exchanges) == (way == "starts a subagent")
    await project.close()
    await project.agent(trust=True).turn("Again")
    assert not any("Private words" in exchange.text for exchange in server.exchanges)
    project.set(permissions_allow=["read(~/diary.md)"])
    await project.agent(trust=True).turn("Now")
    assert "Private words" in server.exchanges[-1].text
