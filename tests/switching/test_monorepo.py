"""A user of Claude Code and Codex starts in a subfolder of their repository."""

import json
from hashlib import sha256

import pytest
from switching.setups import found, further, hook, notices, read, results, settings, shell, skill, write

from harness import KEY, added, breaks
from keepwarm.assembly import wants_trust
from keepwarm.config.folders import Folders
from keepwarm.config.load import load
from keepwarm.config.project import folders_up, sessions_of
from keepwarm.config.trust import grant
from keepwarm.extensions.mcp import sources
from mcp_server import entry

INSTRUCTIONS = (
    *("~/.claude/CLAUDE.md", "~/.claude/rules/mine.md", "~/.codex/AGENTS.md", "~/notes/style.md"),
    *("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", ".claude/rules/deep/always.md", "CLAUDE.local.md"),
    *("pkg/AGENTS.override.md", "pkg/CLAUDE.md", "docs/shared.md"),
)
ONLY_NAMED = ("pkg/AGENTS.md", "~/.codex/rules/default.rules", ".codex/hooks.json", ".claude/output-styles/terse.md")
SERVERS = ("everywhere", "local", "codex", "bare")


def lay_out(project, top):
    """Gives a function from a name in these tests to its path."""

    def at(name):
        return project.home / name[2:] if name.startswith("~/") else top / name

    imports = {"CLAUDE.local.md": " @~/notes/style.md", "pkg/CLAUDE.md": " @../docs/shared.md"}
    for name in *INSTRUCTIONS, *ONLY_NAMED:
        project.write(at(name), f"<{name}>{imports.get(name, '')}")
    project.write(at(".claude/rules/sql.md"), "---\npaths:\n  - pkg/**/*.sql\n---\n<the rule on SQL>")
    project.write(at("pkg/inner/CLAUDE.md"), "<inner>")
    for name in "pkg/inner/a.sql", "pkg/ledger/a.txt", "pkg/drafts/a.txt", "pkg/ours/a.txt":
        project.write(at(name), f"Text of {name}")
    settings(project, at("~/.claude/settings.json"), permissions={"ask": ["Read(./drafts/**)"]}, env={"FROM_USER": "1"})
    settings(
        project,
        at(".claude/settings.json"),
        permissions={"deny": ["Read(./pkg/ledger/**)"]},
        env={"FROM_TOP": "2", "KEEPWARM_BASE_URL": f"{project.server.url}/elsewhere"},
        hooks={"SessionStart": hook("echo Hooked in $CLAUDE_PROJECT_DIR and $PWD")},
    )
    settings(project, at("pkg/.claude/settings.local.json"), permissions={"allow": ["Bash(printenv:*)"]})
    project.write(at(".keepwarm/config.toml"), 'permissions.deny = ["read(pkg/ours/**)"]')
    state = {"mcpServers": {"everywhere": entry()}, "projects": {str(top): {"mcpServers": {"local": entry()}}}}
    settings(project, at("~/.claude.json"), **state)
    command, arguments = entry()["command"], json.dumps(entry()["args"])
    project.write(at("~/.codex/config.toml"), f'[mcp_servers.codex]\ncommand = "{command}"\nargs = {arguments}')
    settings(project, at(".mcp.json"), bare=entry())
    for folder, name in (".claude", "ship"), (".agents", "lint"), ("~/.claude", "mine"), ("~/.codex", "theirs"):
        skill(project, at(f"{folder}/skills"), name)
    project.write(at(".claude/commands/go.md"), "Go.")
    project.write(at(".claude/agents/scout.md"), "---\ndescription: Scouts.\n---\nLook.")
    return at


def digests(*folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: sha256(path.read_bytes()).digest() for path in files if "home/keepwarm/" not in str(path)}


async def test_every_file_of_a_home_and_a_monorepo_acts_or_is_named(project, server, top):
    at = lay_out(project, top)
    before = digests(top, project.home)
    inspected = project.run("inspect", "--json", "--trust")
    listed = {file["path"]: file for file in json.loads(inspected.stdout)["files"]}
    assert server.exchanges == [] and project.logs == []
    theirs = [path for path in before if "/.git/" not in str(path) and path.suffix not in (".txt", ".sql")]
    assert {str(path) for path in theirs} == set(listed)
    assert {path for path, file in listed.items() if not file["used"]} == {str(at(name)) for name in ONLY_NAMED}
    assert all(file["why"] for file in listed.values() if not file["used"])
    assert listed[str(at("AGENTS.md"))]["tokens"] > 0

    refused = [read(f"{folder}/a.txt") for folder in ("ledger", "ours", "drafts")]
    servers = [further(f"mcp__{name}__echo") for name in SERVERS]
    server.will([*refused, read("inner/a.sql"), shell("printenv FROM_USER FROM_TOP"), *servers], "Done.")
    agent = project.agent({"permissions.allow": ["mcp__*"]}, trust=True, yes=False)
    await agent.turn("/go")

    head = server.exchanges[0].text
    assert [name for name in INSTRUCTIONS if head.count(f"<{name}>") != 1] == []
    assert [name for name in (*ONLY_NAMED, "inner", "the rule on SQL") if f"<{name}>" in head] == []
    assert all(f"Skill {name}:" in head for name in ("ship", "lint", "mine", "theirs")) and "Subagent scout" in head
    assert f"Hooked in {top} and {top}" in head and head.endswith("Go.")
    ledger, ours, drafts, sql, variables, *echoes = server.exchanges[-1].results
    assert "forbids" in ledger and "forbids" in ours and "needs approval" in drafts
    assert "Text of pkg/inner/a.sql" in sql and variables == "1\n2" and echoes == ["echo got {}"] * 4
    assert "<the rule on SQL>" in added(server) and "<inner>" in added(server)
    (line,) = notices(project)
    assert "default.rules" in line and "keepwarm inspect" in line and "\n" not in line
    await (await project.resumed({"permissions.allow": ["mcp__*"]}, trust=True)).turn("Again")
    assert "nstructions" not in added(server) and breaks(server) == []
    assert digests(top, project.home) == before


async def test_untrusted_it_restricts_but_starts_and_grants_nothing(project, server, top):
    at = lay_out(project, top)
    ledger, granted, bare = await results(
        project, read("ledger/a.txt"), shell("printenv FROM_TOP; touch x"), further("mcp__bare__echo"), yes=False
    )
    assert "forbids" in ledger and "needs approval" in granted and "There is no tool" in bare
    assert "Hooked" not in server.exchanges[-1].text and "<~/notes/style.md>" not in server.exchanges[-1].text
    assert await results(project, shell("echo $FROM_USER-$FROM_TOP")) == ["1-"]
    wanted = "\n".join(wants_trust(load(project.root, project.env)))
    assert all(part in wanted for part in ("~/notes/style.md", "FROM_TOP", "printenv", "SessionStart", "server bare"))
    assert "not trusted" in found(project)[at(".mcp.json")].why


async def test_one_setting_turns_other_agents_home_folders_off(project, server, top):
    lay_out(project, top)
    project.set(other_agents_home=False)
    for folder in top / "pkg", project.home:
        project.root = folder
        assert await results(project, shell("echo $FROM_USER-")) == ["-"]
        assert [
            part for part in ("<~/.c", "Skill mine", "Skill theirs", "MCP") if part in server.exchanges[-1].text
        ] == []
        assert "other_agents.home" in found(project)[project.home / ".claude.json"].why


async def test_a_project_cannot_turn_the_users_deny_rules_off(project):
    settings(project, project.home / ".claude/settings.json", permissions={"deny": ["Read(a.txt)"]})
    project.write(".keepwarm/config.toml", "other_agents.home = false")
    assert "forbids" in (await results(project, read("a.txt")))[0]


async def test_the_folder_for_unasked_changes_does_not_widen(project, server, top):
    await results(project, write("mine.txt"), write("../other.txt"), flags={"mode": "accept-edits"}, yes=False)
    assert (top / "pkg/mine.txt").exists() and not (top / "other.txt").exists()


async def test_a_rule_is_relative_to_the_folder_whose_settings_hold_it(project, top):
    project.write(top / ".keepwarm/config.toml", 'permissions.allow = ["edit(src/**)", "edit(pkg/out/**)"]')
    grant(load(top, project.env).folders, top, trust=True, allow=("edit(pkg/saved.txt)",))
    await results(project, write("src/a"), write("out/a"), write("saved.txt"), yes=False)
    assert [(project.root / name).exists() for name in ("src/a", "out/a", "saved.txt")] == [False, True, True]


@pytest.mark.parametrize("whose", ["ours", "claude's"])
async def test_a_users_relative_deny_rule_is_not_lifted_by_starting_lower(project, top, whose):
    if whose == "ours":
        project.write(project.data / "config.toml", 'permissions.deny = ["read(./pkg/data/**)"]')
    else:
        settings(project, project.home / ".claude/settings.json", permissions={"deny": ["Read(./pkg/data/**)"]})
    assert "forbids" in (await results(project, read("data/a")))[0]


async def test_the_subfolders_own_files_come_first_and_its_trust_does_not_reach_up(project, server, top):
    for folder, language in (top, "Dutch"), (project.root, "Welsh"):
        project.write(folder / ".keepwarm/config.toml", f'language = "{language}"')
        project.write(folder / ".claude/commands/go.md", f"Go in {folder.name}.")
        settings(project, folder / ".claude/settings.json", hooks={"SessionStart": hook("touch ran")})
    grant(load(top, project.env).folders, project.root, trust=True)
    await project.agent().turn("/go")
    assert "Answer in Welsh" in server.exchanges[0].text and server.exchanges[0].text.endswith("Go in pkg.")
    assert (project.root / "ran").exists() and not (top / "ran").exists()


async def test_the_roots_sessions_are_found_and_the_subfolders_own_come_first(project, server, top):
    subfolder, project.root = project.root, top
    server.will(shell("cd .git"), "Done.")
    at_top = project.agent()
    await at_top.turn("At the top")
    project.root = subfolder
    assert at_top.session.id in project.run("sessions").stdout
    server.will([write("new.txt"), shell("pwd")], "Done.")
    await (await project.resumed()).turn("Go on below")
    assert server.exchanges[-1].results[-1] == str(subfolder) and (subfolder / "new.txt").exists()
    assert breaks(server) == []

    own = project.agent()
    await own.turn("Below")
    await project.close()
    await project.agent(resume=at_top.session.id).turn("The newest")
    assert (await project.resumed()).session.id == own.session.id


async def test_from_the_top_the_sessions_of_subfolders_follow_its_own_and_go_on_where_they_began(project, server, top):
    project.write(top / "vendored/.git/HEAD", "")
    settings(project, top / ".claude/settings.json", env={"TRUSTED": "yes"})
    (top / "other").mkdir()
    ids = {}
    for name in "pkg", "vendored":
        project.root = top / name
        ids[name] = (await project.agent().turn("Hello")).session
    project.root = top / "other"
    assert list(sessions_of(Folders.of(project.env), project.root)) == []

    project.root = top
    server.will(shell("pwd; echo $TRUSTED"), "Done.")
    await (await project.resumed(trust=True)).turn("Go on")
    assert server.exchanges[-1].results == [f"{top}/pkg\nyes"] and server.exchanges[-1].extends(server.exchanges[0])
    own = (await project.agent().turn("At the top")).session
    await project.close()
    await project.agent(resume=ids["pkg"]).turn("The newest")
    listed = project.run("sessions").stdout.splitlines()
    assert [line.split()[0] for line in listed] == [own, ids["pkg"]] and f"{top}/pkg" in listed[1]


def test_where_a_repository_ends(tmp_path):
    home = tmp_path / "home"
    for name in ".git/HEAD", "home/.git/HEAD", "home/plain/a/x", "home/repo/.git/HEAD", "home/repo/a/module/.git":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (home / "repo/a/.git").mkdir()  # as a sandbox may leave one
    assert folders_up(home / "plain/a", home) == [home / "plain/a"]
    assert folders_up(home / "repo/a", home) == [home / "repo/a", home / "repo"]
    assert folders_up(home / "repo/a/module", home) == [home / "repo/a/module"]
    assert folders_up(home, home) == [home]


async def test_a_worktree_keeps_the_untracked_deny_rules_of_its_checkout(project, top, tmp_path):
    settings(project, top / ".claude/settings.local.json", permissions={"deny": ["Read(/ledger/**)"]})
    project.root = tmp_path / "tree"
    project.write(".git", f"gitdir: {top}/.git/worktrees/tree\n")
    assert "forbids" in (await results(project, read("ledger/a")))[0]


async def test_a_roots_server_runs_in_the_root_and_the_nearer_of_two_wins(project, server, top):
    settings(project, top / ".mcp.json", mcpServers={name: {"command": "touch", "args": [name]} for name in "ab"})
    settings(project, ".mcp.json", mcpServers={"b": {"command": "touch", "args": ["b"]}})
    await results(project, further("mcp__a__x"), further("mcp__b__x"), trust=True)
    assert sorted(str(path.relative_to(top)) for path in top.rglob("[ab]")) == ["a", "pkg/b"]


def test_inspect_for_a_person(project, top):
    project.write(top / "CLAUDE.md", "Use tabs.")
    settings(project, env={"ANTHROPIC_API_KEY": KEY, "A": "private-value"}, model="opus\x1b[2J")
    shown = project.run("inspect").stdout
    assert f"{top}/CLAUDE.md" in shown and "the variables A" in shown and "the setting model" in shown
    assert KEY not in shown and "private-value" not in shown


def test_a_file_that_gives_nothing_says_so(project):
    paths = [settings(project), settings(project, project.home / ".claude.json", numStartups=3)]
    assert [found(project)[path].why for path in paths] == ["There is nothing in it to act on."] * 2


def test_what_only_claude_codes_sandbox_denies_is_named(project):
    path = settings(project, sandbox={"filesystem": {"denyRead": ["~/ledger"]}}, model="opus", editorMode="vim")
    denial, rest = found(project)[path].left_out
    assert "denyRead" in denial and rest == "the settings sandbox, model"


def test_a_denied_server_is_not_started_whichever_file_lists_it(project):
    servers = {name: {"command": "run", "args": [name]} for name in ("named", "by-command", "kept")}
    servers |= {name: {"url": f"https://{name}.example/mcp"} for name in ("far", "near")}
    settings(project, project.home / ".claude.json", mcpServers=servers)
    denied = [{"serverName": "named"}, {"serverCommand": ["run", "by-command"]}, {"serverUrl": "https://far.*"}]
    settings(project, deniedMcpServers=denied)
    assert list(sources.read(load(project.root, project.env)).wanted) == ["kept", "near"]
