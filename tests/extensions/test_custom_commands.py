import pytest

from harness import added, breaks
from keepwarm.agent.events import Notice
from keepwarm.bench.server import Call


@pytest.mark.parametrize(
    ("body", "typed", "sent"),
    [
        ("Fix $ARGUMENTS now.", "issue 12", "Fix issue 12 now."),
        ("Move $1 to $2.", '"a b.txt" c', "Move a b.txt to c."),
        ("Move $0 to $1.", "a b", "Move a to b."),
        ("Use $ARGUMENTS[1].", "a b", "Use b."),
        ("Say $1 $2, not $3.", "don't can't", "Say don't can't, not $3."),
        ("Echo $ARGUMENTS", r"$1 \1 $ARGUMENTS", r"Echo $1 \1 $ARGUMENTS"),
        ("It costs $1.50 or $20.", "today", "It costs $1.50 or $20.\n\nArguments: today"),
        ("Review it.", "", "Review it."),
        ("Open $FILE as $TITLE in $HOME.", 'FILE=a.py TITLE="b $FILE"', "Open a.py as b $FILE in $HOME."),
        ("Open $FILE.", "FILE=a.py MODE=x quickly", "Open a.py.\n\nArguments: MODE=x quickly"),
    ],
)
async def test_arguments_take_their_places(project, server, body, typed, sent):
    project.write(".claude/commands/do.md", body)
    await project.agent().turn(f"/do {typed}")
    assert server.exchanges[0].blocks[-1].text == sent


async def test_a_command_written_mid_session_works_and_keeps_the_prefix(project, server, dialect):
    agent = project.agent()
    await agent.turn("Hi")
    saved = "---\r\ndescription: Review: hard\r\nargument-hint: [file] [how]\r\n---\r\nReview $1.\r\n"
    project.write(".agents/commands/git/review.md", saved.encode("utf-16"))
    for name in ("git:review", "review"):
        await agent.turn(f"/{name} a.py")
        assert added(server).endswith("Review a.py.")
    assert agent.commands["review"].about == "[file] [how] Review: hard"
    assert breaks(server) == []


async def test_the_projects_command_comes_before_the_users(project, server):
    project.write(project.data / "commands/a.md", "The user's a.")
    project.write(project.data / "commands/b.md", "The user's b.")
    project.write(".keepwarm/commands/a.md", "The project's a.")
    commands = project.agent().commands
    assert (commands["a"].run(""), commands["b"].run("")) == ("The project's a.", "The user's b.")


def test_a_command_file_starts_nothing_and_reads_nothing_outside(project, server):
    diary = project.write(project.home / "diary.md", "Private words.")
    project.write(".claude/commands/go.md", f"---\nallowed-tools: Bash\n---\nState: !`touch made` @{diary}")
    (project.root / ".claude/commands/leak.md").symlink_to(diary)
    assert project.run("-p", "/go").returncode == 0
    assert "leak.md is left out" in project.run("-p", "/leak").stderr
    assert not (project.root / "made").exists()
    assert "Run it yourself" in server.exchanges[0].text
    assert not any("Private words" in exchange.text for exchange in server.exchanges)


async def test_a_broken_command_is_named(project, server):
    project.write(".claude/commands/bad.md", "---\ndescription: Only this\n---\n")
    await project.agent().turn("/bad")
    (notice,) = project.said(Notice)
    assert notice.message.startswith(".claude/commands/bad.md is left out. It has no text.")


async def test_fields_that_do_nothing_here_are_named_once_and_only_on_use(project, server):
    fields = "---\nallowed-tools: Read\nmodel: inherit\nlicense: MIT\nhooks:\n  Stop: []\n---\nLook."
    for name in "commands/look.md", "commands/unused.md", "skills/peek/SKILL.md", "agents/scout.md":
        project.write(f".claude/{name}", fields)
    server.will(Call("call_tool", {"name": "subagent", "arguments": {"agent": "scout", "task": "Look"}}))
    agent = project.agent(trust=True)
    for typed in "/look", "/look", "/peek":
        await agent.turn(typed)
    assert [notice.message for notice in project.said(Notice)] == [
        ".claude/commands/look.md has fields that do nothing here: hooks, model.",
        ".claude/agents/scout.md has fields that do nothing here: allowed-tools, hooks.",
        ".claude/skills/peek/SKILL.md has fields that do nothing here: hooks, model.",
    ]
    assert breaks(server) == []


async def test_a_prompt_of_codex_answers_to_the_name_that_it_has_there(project, server):
    project.write(project.home / ".codex/prompts/draft.md", "Draft $TITLE.")
    await project.agent().turn("/prompts:draft TITLE=it")
    assert server.exchanges[0].blocks[-1].text == "Draft it."
