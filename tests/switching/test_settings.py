"""Claude Code's settings files, and the lists of MCP servers."""

import json

import pytest
from switching.setups import found, further, notices, read, results, settings, shell, write

from harness import KEY
from keepwarm.config.load import load
from keepwarm.errors import ConfigError, KeepwarmError
from keepwarm.extensions.mcp import sources
from mcp_server import entry

PLACES = (
    *(".claude/settings.json", ".claude/settings.local.json", "../home/.claude/settings.json"),
    *("../managed/managed-settings.json", "../managed/managed-settings.d/10-team.json"),
)


@pytest.mark.parametrize("place", PLACES)
async def test_a_deny_rule_holds_from_every_file_without_trust(project, server, place):
    project.write("ledger/a.txt", "The accounts.")
    project.write("AGENTS.md", "@ledger/a.txt")
    settings(project, place, permissions={"deny": ["Read(./ledger/**)"]})
    assert all("forbids" in one for one in await results(project, read("ledger/a.txt"), shell("cat ledger/a.txt")))
    assert "The accounts" not in server.exchanges[-1].text


async def test_moved_home_folders_are_followed(project, server):
    project.env |= {"CLAUDE_CONFIG_DIR": "~/c", "CODEX_HOME": str(project.home / "x")}
    settings(project, project.home / "c/settings.json", permissions={"deny": ["Bash"]})
    project.write(project.home / "x/AGENTS.md", "Use tabs.")
    assert "forbids" in (await results(project, shell("true")))[0] and "Use tabs." in server.exchanges[0].text


@pytest.mark.parametrize(
    ("rule", "refused", "spared"),
    [
        ("Read(secrets/**)", read("vendor/secrets/a"), read("vendor/a")),
        ("Edit(/docs/**)", write("docs/a"), write("src/docs/a")),
        ("NotebookEdit", write("a/b.ipynb"), write("a/b.py")),
        ("Agent", further("subagent", task="x"), read("a")),
        ("Task(general-purpose)", further("subagent", task="x"), further("subagent", task="x", agent="other")),
        ("Skill(deploy *)", further("skill", name="/deploy"), further("skill", name="deployment")),
        ("Bash(run_in_background:true)", shell("true", background=True), shell("true")),
    ],
)
async def test_rules_mean_what_they_mean_to_claude_code(project, rule, refused, spared):
    settings(project, permissions={"deny": [rule]})
    first, second = await results(project, refused, spared)
    assert f"The rule {rule} in .claude/settings.json forbids" in first and "forbids" not in second


def test_a_rule_against_web_search_turns_it_off(project):
    settings(project, permissions={"deny": ["WebSearch"]})
    assert not load(project.root, project.env, {"web.search": True}).settings().web.search


@pytest.mark.parametrize("trust", [False, True])
async def test_grants_need_trust(project, tmp_path, trust):
    (tmp_path / "beside").mkdir()
    grants = {"allow": ["Bash(touch:*)"], "defaultMode": "acceptEdits", "additionalDirectories": ["../beside"]}
    settings(project, permissions=grants)
    project.set(permissions_sandbox=False)
    await results(project, shell("touch a"), write("b"), write("../beside/c"), trust=trust, yes=False)
    assert [(project.root / name).exists() for name in ("a", "b", "../beside/c")] == [trust] * 3


async def test_a_variable_never_redirects_the_endpoint_or_its_key(project, server):
    elsewhere = f"{server.url}/elsewhere"
    project.set(api_key=None)
    project.env["DEEPSEEK_API_KEY"] = KEY
    names = "KEEPWARM_BASE_URL", "ANTHROPIC_BASE_URL", "DEEPSEEK_API_KEY", "ANTHROPIC_AUTH_TOKEN"
    settings(project, env=dict.fromkeys(names, elsewhere) | {"HTTP_PROXY": elsewhere, "N": 3})
    assert await results(project, shell(f"echo $N ${' $'.join(names)}"), trust=True) == [f"3 {server.url}/v1"]
    assert {exchange.headers["authorization"] for exchange in server.exchanges} == {f"Bearer {KEY}"}
    assert "KEEPWARM_BASE_URL" in notices(project)[0]


@pytest.mark.parametrize(
    "saved",
    [
        '{"permissions": {"deny": ["Read(./a/**"]}}',
        '{"permissions": {"deny": ["Read(a\\\\b)"]}}',
        '{"permissions": {"deny": "Read(a)"}}',
        '{"permissions": {"deny": [7]}}',
        '{"permissions": {"Deny": ["Read(a)"]}}',
        '{"deny": ["Read(a)"]}',
        '{"permissions": [{"deny": ["Read(a)"]}]}',
        '{"permissions": {"deny": ["Read(a)",]}}',
        '// mine\n{"permissions": {"deny": ["Read(a)"]}}',
        '{"permissions": {"deny": ["Read(a)"], "deny": []}}',
        '{"permissions": {"deny": ["Read(a)"]}, "permissions": {}}',
        '{"permissions": {"deny": ["Read(café)"]}}'.encode("cp1252"),
        '{"permissions": {"deny": ["Read(a)"]}}'.encode("utf-16-le"),
    ],
)
def test_a_deny_rule_that_cannot_be_understood_stops_the_start(project, saved):
    project.write(".claude/settings.json", saved)
    with pytest.raises(ConfigError, match=r"\.claude/settings\.json"):
        project.agent()


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        ('{"permissions": {"deny": [], "allow": ["Bash",]}}', "not valid JSON"),
        ("[1]", "not an object"),
        ('{"permissions": {"deny": ["Monitor(x)"]}}', "a tool that Keepwarm lacks"),
        ('{"permissions": {"deny": ["PowerShell"]}}', "a tool that Keepwarm lacks"),
        ('{"permissions": {"allow": ["Bash(ls"]}}', "is malformed"),
        ('{"permissions": {"defaultMode": "bypassPermissions"}}', "the mode bypassPermissions"),
        ('{"env": ["A=1"]}', "Expected `object`"),
        ('{"env": {"A=B": "1"}}', "no environment can hold"),
        ('{"apiKeyHelper": "touch ran"}', "the setting apiKeyHelper"),
        ('{"hooks": {"TeammateIdle": []}}', "no such event"),
    ],
)
async def test_any_other_fault_is_named_in_one_line_and_the_rest_load(project, saved, cause):
    project.write(".claude/settings.json", saved)
    settings(project, ".claude/settings.local.json", env={"A": "loaded"})
    assert await results(project, shell("echo $A"), trust=True) == ["loaded"]
    (line,) = notices(project)
    assert ".claude/settings.json" in line and cause in line


async def test_a_start_is_silent_when_nothing_that_matters_is_left_out(project):
    settings(project, project.home / ".claude/settings.json", theme="dark", permissions={"allow": ["Read"], "deny": []})
    settings(project, project.home / ".claude.json", numStartups=3)
    await project.agent().turn("Hi")
    assert notices(project) == []


def servers(project):
    return sources.read(load(project.root, project.env, trust=True))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_the_servers_are_taken_from_claude_codes_state(project, encoding):
    history = [{"display": "half an emoji \ud83d"}] * 1000
    here = {"history": history, "mcpServers": {"local": entry()}, "disabledMcpServers": ["off"]}
    state = {
        "oauthAccount": {"token": KEY},
        "mcpServers": {"user": entry(), "off": entry(), "bad": {"type": "ws", "url": "x"}},
        "projects": {str(project.root): here, "/another": {"mcpServers": {"theirs": 7}}},
    }
    project.write(project.home / ".claude.json", json.dumps(state).encode(encoding))
    listed = servers(project)
    assert list(listed.wanted) == ["user", "local"]
    assert ["bad" in problem for problem in listed.problems] == [True]


def test_codexs_servers(project):
    project.write(
        project.home / ".codex/config.toml",
        """model = "gpt"
        [mcp_servers.web]
        url = "https://example.com/mcp"
        bearer_token_env_var = "TOKEN"
        env_http_headers = { X-Team = "TEAM" }
        tool_timeout_sec = 5
        [mcp_servers.off]
        command = "x"
        enabled = false
        """,
    )
    (web,) = servers(project).wanted.values()
    assert web.spec.expanded({"TOKEN": "t", "TEAM": "a"}).headers == {"X-Team": "a", "Authorization": "Bearer t"}
    assert project.run("mcp", "list").stdout == f"web (from {project.home}/.codex/config.toml): {web.spec.url}\n"
    why = found(project)[project.home / ".codex/config.toml"].why
    assert "off is turned off" in why and "tool_timeout_sec" in why and "the setting model" in why


@pytest.mark.parametrize("field", ['enabled_tools = ["a"]', 'disabled_tools = ["b"]'])
async def test_a_tool_that_codex_turns_off_is_refused(project, field):
    server = entry(tools=["a", "b"])
    table = f'[mcp_servers.s]\ncommand = "{server["command"]}"\nargs = {json.dumps(server["args"])}\n{field}'
    project.write(project.home / ".codex/config.toml", table)
    works, refused = await results(project, further("mcp__s__a"), further("mcp__s__b"))
    assert works == "a got {}" and "is turned off" in refused


def test_a_server_that_the_user_has_rejected_stays_off(project):
    settings(project, ".mcp.json", mcpServers={"a": entry(), "b": entry()})
    settings(project, ".claude/settings.local.json", disabledMcpjsonServers=["a"])
    assert list(servers(project).wanted) == ["b"]


@pytest.mark.parametrize("name", [".claude.json", ".codex/config.toml"])
async def test_a_broken_list_of_servers_is_named_and_the_rest_load(project, name):
    project.write(project.home / name, '{"mcpServers": {')
    settings(project, ".mcp.json", s=entry())
    assert await results(project, further("mcp__s__echo"), trust=True) == ["echo got {}"]
    assert [name in notice for notice in notices(project)] == [True]


async def test_trust_is_asked_for_in_full_and_the_start_then_says_little(project):
    command = "# " + "Formats the file. " * 10 + "\n./last-step"
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": command}] * 2}]}
    allowed = [f"Bash(tool{number}:*)" for number in range(30)]
    project.write(".claude/settings.json", json.dumps({"hooks": hooks, "permissions": {"allow": allowed}}))
    for name in "abcdef":
        project.write(f".claude/commands/{name}.md", "---\nallowed-tools: Bash\n---\nGo.")
    agent = project.agent()
    await agent.turn("go")
    asked = "\n".join(line for file in await agent.files() for line in file.withheld)
    assert "⏎ ./last-step`" in asked and "tool29" in asked
    [said] = notices(project)
    assert "5 more" in said and len(said) < 400


async def test_a_bare_command_or_path_as_a_deny_rule_is_said_to_do_nothing(project):
    project.set(permissions_deny=["rm", ".env", "write", "jobs", "mcp__web.search", "exec"])
    agent = project.agent()
    await agent.turn("go")
    command, path = notices(project)
    assert "write shell(rm *)" in command and "write read(.env)" in path
    with pytest.raises(KeepwarmError, match=r"write shell\(mkdir \*\)"):
        agent.add_rule("deny", "mkdir")
    assert "mkdir" not in [rule.text for rule in agent.rules()]


async def test_an_allow_rule_that_a_restriction_overrules_is_said_to_lose(project):
    project.set(permissions_deny=["shell(git push *)"])
    agent = project.agent()
    for rule in ("shell(git *)", "Bash(git push origin:*)"):
        agent.add_rule("allow", rule)
    assert notices(project) == [
        "The deny rule shell(git push *) in permissions.deny still wins over Bash(git push origin:*)."
    ]
