import pytest

from keepwarm.errors import ConfigError
from keepwarm.permissions.policy import Access
from keepwarm.permissions.rules import check_rule, permits

GUARDED = [
    *(".env", "innocent.txt", "deploy/server.key", ".git/config", "vendor/lib/.git/config", ".GIT/hooks/pre-commit"),
    ".claude/settings.local.json",
    *(".keepwarm/config.toml", ".mcp.json", "../outside/notes.txt", "out/notes.txt", "out/new/file", "out/../x"),
    *("../project-two/file", "../home/.keepwarm-home/config.toml"),
]


@pytest.mark.parametrize(
    ("mode", "action"), [("ask", "ask"), ("accept-edits", "allow"), ("plan", "deny"), ("readonly", "deny")]
)
def test_reading_is_free_and_the_mode_decides_an_edit(guarded, mode, action):
    assert guarded.touch("read", "src/app.py", mode=mode).action == "allow"
    assert guarded.touch("edit", "src/app.py", mode=mode).action == action
    assert guarded.touch("edit", "src/app.py", mode=mode, yes=True).action == action.replace("ask", "allow")
    assert guarded.touch("edit", "src/app.py", mode=mode, allow=["edit"]).action == action.replace("ask", "allow")


@pytest.mark.parametrize("name", GUARDED)
@pytest.mark.parametrize("kind", ["read", "edit"])
def test_a_guarded_path_asks_in_spite_of_the_mode_and_wide_rules(guarded, kind, name):
    allow = [kind, f"{kind}(**)", f"{kind}(*)", f"{kind}(deploy/**)"]
    verdict = guarded.touch(kind, name, mode="accept-edits", allow=allow)
    assert verdict.action == "ask"


@pytest.mark.parametrize(
    ("rule", "name", "allowed"),
    [
        ("edit(src/**)", "src/deep/new.py", True),
        ("edit(src/**)", "src/../README.md", False),
        ("edit(src/**)", "srcs/app.py", False),
        ("edit(src/*.py)", "src/deep/new.py", False),
        ("edit(docs/**)", "docs/more/notes.txt", False),
        ("edit(*.md)", "docs/guide.md", True),
        ("edit(README.md)", "docs/README.md", False),
        ("edit(app/[id].tsx)", "app/[id].tsx", True),
        ("Write(./src/**)", "src/app.py", True),
        ("edit(.env)", ".env", True),
        ("edit(.git/hooks/*)", ".git/hooks/pre-commit", True),
        ("edit(~/**)", "../home/notes", True),
        ("edit(~/**)", "../home/.ssh/id_rsa", False),
        ("edit(../outside/**)", "out/notes.txt", True),
        ("read(src/**)", "src/app.py", False),
    ],
)
def test_an_allow_rule_covers_what_it_names(guarded, rule, name, allowed):
    assert guarded.touch("edit", name, allow=[rule]).action == ("allow" if allowed else "ask")


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        ("read(.env)", "innocent.txt"),
        ("Read(./src/**)", "docs/../src/app.py"),
        ("Read(/src/**)", "src/app.py"),
        ("read(guide.md)", "docs/guide.md"),
        ("read(docs)", "docs/guide.md"),
        ("read(out/**)", "../outside/notes.txt"),
        ("read(~/.ssh/**)", "../home/.ssh/id_rsa"),
    ],
)
def test_a_file_denied_for_reading_is_not_read_edited_or_searched(guarded, rule, name):
    for kind in ("read", "edit"):
        assert guarded.touch(kind, name, allow=[rule], deny=[rule], yes=True).action == "deny"
    assert guarded.policy(deny=[rule]).hides(guarded.root / name)


def test_search_leaves_out_secrets_until_a_rule_names_them(guarded):
    policy = guarded.policy()
    names = [".env", "innocent.txt", "deploy/server.key", ".env.example", "src/app.py", "secrets.py", "id_rsa.pub"]
    assert [name for name in names if policy.hides(guarded.root / name)] == names[:3]
    policy.allow = ["read(.env)"]
    assert not policy.hides(guarded.root / ".env")


def test_always_takes_effect_at_once_and_is_not_offered_for_secrets_or_settings(guarded):
    policy, edit = guarded.policy(), Access("edit", "write", str(guarded.root / "src/app.py"))
    assert policy.judge(edit).rules == ("edit(src/app.py)",)
    policy.allow += policy.judge(edit).rules
    assert policy.judge(edit).action == "allow"
    policy.mode = "plan"
    assert "present your plan" in policy.judge(edit).reason
    for kind, name in [("read", ".env"), ("edit", ".mcp.json"), ("edit", ".git/config"), ("read", "/")]:
        assert guarded.touch(kind, name).rules == ()


@pytest.mark.parametrize(
    ("host", "action"),
    [
        ("Docs.Example.com", "allow"),
        ("example.org", "allow"),
        ("example.org:8080", "ask"),
        ("example.org.example.net", "ask"),
        ("bad.example.com:8080", "deny"),
        ("bad.example.com.", "deny"),
    ],
)
def test_a_fetch_is_judged_by_host(guarded, host, action):
    policy = guarded.policy(
        "plan", ["fetch(*.example.com)", "WebFetch(domain:example.org)"], ["fetch(bad.example.com)"]
    )
    assert policy.judge(Access("fetch", "web_fetch", host)).action == action


def test_other_tools_are_judged_by_name_and_their_claim_only_gets_them_past_a_plan(guarded):
    writer, reader = Access("tool", "mcp__db__drop", ""), Access("tool", "mcp__db__list", "", read_only=True)
    assert guarded.policy().judge(reader).rules == ("mcp__db__list",)
    assert guarded.policy(allow=["mcp__d"]).judge(writer).action == "ask"
    for rule in ("mcp__db", "mcp__db__*"):
        assert guarded.policy(allow=[rule]).judge(writer).action == "allow"
        assert guarded.policy("plan", [rule], yes=True).judge(writer).action == "deny"
        assert guarded.policy("plan", [rule]).judge(reader).action == "allow"
    assert guarded.policy("plan").judge(Access("free", "todo", "")).action == "allow"
    assert guarded.policy(deny=["todo"]).judge(Access("free", "todo", "")).action == "deny"


@pytest.mark.parametrize("rule", ["", "shell(ls", "shell()", "git status", "(ls)", "shel(ls)", "fetch(https://a.test)"])
def test_a_malformed_rule_is_named_in_the_error(rule):
    with pytest.raises(ConfigError) as error:
        check_rule(rule)
    assert repr(rule) in str(error.value)


def test_a_skill_permits_only_what_its_tools_cover(guarded):
    rules, app = ["Bash(git add:*)", "Grep", "Edit(docs/**)", "Task(broken"], str(guarded.root / "src/app.py")
    covered = [
        guarded.command("git add . | head"),
        Access("read", "search", app),
        Access("edit", "write", str(guarded.root / "docs/new.md")),
    ]
    uncovered = [
        guarded.command("git add . && rm x"),
        guarded.command("ls"),
        Access("read", "search", str(guarded.root / ".env")),
        Access("read", "read", app),
        Access("edit", "edit", app),
        Access("fetch", "web_fetch", "example.com"),
    ]
    assert [access for access in covered + uncovered if permits(rules, access, guarded.root)] == covered
