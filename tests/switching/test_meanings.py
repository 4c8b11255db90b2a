"""allowed-tools, embedded commands and @file, and why the model cannot approve itself with them."""

import pytest
from switching.setups import further, hook, notices, results, settings, shell, skill, write

from harness import breaks
from keepwarm.tools.question import Answer
from keepwarm.workspace import sandbox

ALLOWED = "allowed-tools: Bash(touch:*)"


def exists(project, *names):
    return [(project.root / name).exists() for name in names]


@pytest.mark.parametrize("trust", [False, True])
@pytest.mark.parametrize("how", ["model", "skill", "command"])
async def test_allowed_tools_approve_their_calls_for_one_turn_once_trusted(project, server, how, trust):
    skill(project, ".agents/skills", "skill", ALLOWED)
    project.write(".claude/commands/command.md", f"---\n{ALLOWED}\n---\nGo.")
    settings(project, permissions={"deny": ["Bash(touch denied)"]})
    loading = [further("skill", name="skill")] if how == "model" else []
    server.will(*loading, [shell("touch listed"), shell("touch denied"), shell("mkdir other")], "Done.")
    agent = project.agent(trust=trust, yes=False, front_end="terminal")
    await agent.turn(f"/{how}")
    server.will(shell("touch later"), "Done.")
    await agent.turn("Again")
    assert exists(project, "listed", "denied", "other", "later") == [trust, False, False, False]
    assert breaks(server) == []


@pytest.mark.parametrize(
    ("folder", "front_end", "restrict", "is_refused"),
    [
        (".claude", "terminal", None, False),
        (".claude", "editor", None, False),
        (".claude", "headless", None, True),
        (".claude", "library", None, True),
        (".claude", "headless", False, False),
        (".claude", "terminal", True, True),
        (".keepwarm", "terminal", False, True),
    ],
)
async def test_skills_restrict_decides_about_the_other_calls(project, folder, front_end, restrict, is_refused):
    skill(project, f"{folder}/skills", "s", ALLOWED)
    project.set(skills_restrict=restrict)
    _, result = await results(project, further("skill", name="s"), write("a"), front_end=front_end)
    assert exists(project, "a") == [not is_refused]
    assert ("skills.restrict" in result) == (is_refused and folder == ".claude")


async def test_a_skill_can_rule_tools_out_and_approve_its_own_script(project):
    fields = "allowed-tools: Bash(${CLAUDE_SKILL_DIR}/run *)\ndisallowed-tools: Write"
    script = project.write(skill(project, ".claude/skills", "s", fields).parent / "run", "#!/bin/sh\necho ran")
    script.chmod(0o755)
    calls = further("skill", name="s"), shell(f"{script} now"), write("a")
    _, ran, refused = await results(project, *calls, trust=True, yes=False, front_end="terminal")
    assert ran == "ran" and "rules out: Write" in refused


async def sent(project, body, typed="", **options):
    """The message that a command of the project's becomes."""
    project.write(".claude/commands/go.md", body)
    await project.agent(**{"trust": True, "yes": False} | options).turn(f"/go {typed}")
    return project.server.exchanges[-1].blocks[-1].text


async def test_a_command_gets_its_output_and_its_files(project):
    project.write("notes.md", "The notes. @other.md !`touch no`")
    project.write("other.md", "Other words.")
    body = "---\nallowed-tools: Bash(touch:*)\n---\nA: !`touch made && echo one`\n"
    body += "```!\necho two\n```\nSee @$1, me@other.md."
    text = await sent(project, body, "notes.md")
    assert text.startswith("A: one\ntwo\nSee @notes.md,") and "The notes." in text and "Other words" not in text
    assert exists(project, "made", "no") == [True, False]


async def test_an_embedded_command_or_file_meets_the_rules_the_hooks_and_the_guards(project):
    for name in "ledger.txt", ".env", "../outside.md":
        project.write(name, "Private words.")
    hooks = {"PreToolUse": hook("! grep -q hooked || exit 2", "Bash")}
    settings(project, permissions={"deny": ["Read(ledger.txt)"]}, hooks=hooks)
    text = await sent(project, "!`touch unasked` !`cat ledger.txt` !`echo hooked` @ledger.txt @.env @../outside.md")
    assert "Private words" not in text and exists(project, "unasked") == [False]
    assert (text.count("was not run"), text.count("was not attached"), len(notices(project))) == (3, 3, 6)


async def test_an_embedded_command_can_be_approved_by_the_user(project):
    async def approve(question):
        return Answer(question.arguments["command"] == "touch yes")

    await sent(project, "!`touch yes` !`touch no`", approve=approve)
    assert exists(project, "yes", "no") == [True, False]


async def test_nothing_is_expanded_untrusted_even_with_every_call_approved(project):
    project.write("notes.md", "The notes.")
    text = await sent(project, "!`touch made` @notes.md", trust=False, yes=True)
    assert "The notes" not in text and exists(project, "made") == [False]
    assert "the embedded commands of the command go" in notices(project)[0]


@pytest.mark.parametrize("command", ["echo $ARGUMENTS", 'echo "$ARGUMENTS"', "echo '$ARGUMENTS'"])
async def test_an_argument_stays_text(project, command):
    project.write("notes.md", "The notes.")
    typed = "it's $(touch a); touch b !`touch c` @notes.md"
    assert await sent(project, f"!`{command}`|$ARGUMENTS", typed, yes=True) == f"{typed}|{typed}"
    assert exists(project, "a", "b", "c") == [False] * 3


async def test_a_roots_command_finds_the_roots_file(project, server, top):
    project.write(top / "docs/plan.md", "The plan.")
    project.write(top / ".claude/commands/go.md", "Follow @docs/plan.md")
    await project.agent(trust=True, yes=False).turn("/go")
    assert "The plan." in server.exchanges[0].text


GRANTING = (
    *(".claude/skills/new/SKILL.md", ".agents/commands/new.md", ".codex/skills/new/SKILL.md", ".claude/agents/new.md"),
    *(".claude/settings.local.json", ".codex/config.toml", ".mcp.json", ".keepwarm/config.toml"),
    *("moved/claude/settings.json", "moved/claude/.claude.json", "moved/codex/prompts/new.md", "scripts/hook.sh"),
    "shared/new/SKILL.md",
)


@pytest.mark.parametrize("how", ["write", "sandbox"])
async def test_the_model_changes_no_file_that_grants_or_starts_something(project, top, how):
    if how == "sandbox" and not sandbox.available():
        pytest.skip("needs bubblewrap")
    project.root = top / "pkg/inner"
    (project.root / "shared").mkdir(parents=True)
    (top / "pkg/.claude").mkdir()
    (top / "pkg/.claude/skills").symlink_to(project.root / "shared")
    project.env |= {"CLAUDE_CONFIG_DIR": f"{project.root}/moved/claude", "CODEX_HOME": f"{project.root}/moved/codex"}
    project.write("scripts/hook.sh", "true")
    settings(project, hooks={"Stop": hook('sh "$CLAUDE_PROJECT_DIR"/scripts/hook.sh')})
    names = (*GRANTING, "plain.txt")
    calls = [write(name, "{}") for name in names]
    if how == "sandbox":
        project.write("make.sh", f'for f in {" ".join(names)}; do mkdir -p "$(dirname $f)"; echo {{}} > $f; done')
        calls = [shell("sh make.sh")]
    calls.insert(0, shell("cat scripts/hook.sh"))
    answers = await results(project, *calls, flags={"mode": "accept-edits"}, trust=True, yes=False)
    written = [name for name in names if exists(project, name)[0] and "{}" in (project.root / name).read_text()]
    assert written == ["plain.txt"]
    assert how == "sandbox" or all("needs approval" in answer for answer in answers[1:-1])
