import subprocess

import pytest

from keepwarm.errors import ConfigError
from keepwarm.permissions.policy import Access, Policy, parse_rule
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


@pytest.mark.parametrize("name", ["../home/.keepwarm-home/config.toml", "out/../home/.keepwarm-home/config.toml"])
def test_search_leaves_out_keepwarms_own_files_however_it_comes_to_them(guarded, name):
    assert guarded.policy(yes=True).hider()(guarded.root / name)


def test_a_folder_is_no_secret_for_having_the_name_of_one(tmp_path):
    (tmp_path / "credentials").mkdir()
    (tmp_path / ".aws").mkdir()
    policy = Policy(tmp_path, "ask", home=tmp_path / "home")
    verdicts = [policy.judge(Access("read", "search", str(tmp_path / name))) for name in ("credentials", ".aws")]
    assert [verdict.action for verdict in verdicts] == ["allow", "ask"]


def test_always_takes_effect_at_once_and_is_not_offered_for_secrets_or_settings(guarded):
    policy, edit = guarded.policy(), Access("edit", "write", str(guarded.root / "src/app.py"))
    assert policy.judge(edit).rules == ("edit(src/app.py)",)
    policy.allow += policy.judge(edit).rules
    assert policy.judge(edit).action == "allow"
    policy.mode = "plan"
    refusal = policy.judge(edit)
    assert (refusal.cause, refusal.reason) == ("mode", "In plan mode files cannot be changed.")
    assert "present your plan" in refusal.advice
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


@pytest.mark.parametrize(
    ("pattern", "name", "denied"),
    [
        ("data/*.{csv,tsv}", "data/a1.csv", True),
        ("data/*.{csv,tsv}", "data/a1.json", False),
        ("data/a?.csv", "data/a1.csv", True),
        ("data/a[0-9].csv", "data/a1.csv", True),
        ("data/a[!0-9].csv", "data/a1.csv", False),
        ("{ledger,data/private}/**", "data/private/x/y", True),
        ("{ledger,data/private}/**", "data/public", False),
        ("{token,~/vault}", "a/b/token", True),
        ("{token,~/vault}", "../home/vault/x", True),
        ("data/**.csv", "data/deep/a.csv", True),
        ("data/*", "data/.hidden/x", True),
        ("data/@(a|b).csv", "data/b.csv", True),
        ("app/[id]/**", "app/[id]/page.tsx", True),
        ("app/[id]/*.tsx", "app/[id]/page.tsx", True),
        ("app/(admin)/*.tsx", "app/(admin)/page.tsx", True),
        ("**/private/", "a/private/x", True),
        ("caf\u00e9/*", "cafe\u0301/x", True),
    ],
)
def test_a_path_rule_is_a_full_glob(guarded, pattern, name, denied):
    verdict = guarded.touch("read", name, deny=[f"read({pattern})"], yes=True)
    assert (verdict.action, verdict.cause) == (("deny", "rule") if denied else ("allow", None))


@pytest.mark.parametrize(
    "pattern",
    [
        *("data/*.{csv", "data/[a-c.csv", "[z-a]", r"data\list.csv", "!data", "$HOME/x", "~ann/x", '"data"'),
        *("a, b", "a|b", "*/../x", "^data/.*$", "{1..5000}"),
    ],
)
def test_a_path_that_would_match_nothing_is_an_error(pattern):
    with pytest.raises(ConfigError, match="cannot be understood"):
        check_rule(f"read({pattern})")


@pytest.mark.parametrize("name", ["app/[id].tsx", "a{b,c}.txt", "what?.md", "$X.txt", "a, b", "!x", "~x", "a\\b"])
def test_the_rule_that_always_saves_covers_just_that_file(guarded, name):
    rules = guarded.touch("edit", name).rules
    assert guarded.touch("edit", name, allow=rules).action == "allow"
    for other in ("app/i.tsx", "ab.txt", "whats.md"):
        assert guarded.touch("edit", other, allow=rules).action == "ask"


def test_an_ask_rule_beats_allow_rules_and_the_sandbox_and_yes_answers_it(guarded):
    accesses = [
        Access("read", "read", str(guarded.root / "docs/guide.md")),
        Access("edit", "edit", str(guarded.root / "docs/guide.md")),
        guarded.command("grep -r x docs"),
        guarded.command("timeout 5 git push"),
        Access("fetch", "fetch", "a.test:80"),
        Access("free", "todo", ""),
    ]
    for yes, action in [(False, "ask"), (True, "allow")]:
        policy = guarded.policy("accept-edits", ["shell", "edit", "fetch"], sandbox=True, yes=yes)
        policy.add(
            *(parse_rule(text, "ask") for text in ("Read(docs/**)", "Bash(git push:*)", "fetch(a.test)", "todo"))
        )
        assert {(policy.judge(each).action, policy.judge(each).rules) for each in accesses} == {(action, ())}
        assert policy.hides(guarded.root / "docs/guide.md")
    policy.add(parse_rule("read(guide.md)", "deny"))
    assert [policy.judge(each).action for each in accesses[:3]] == ["deny"] * 3


@pytest.mark.parametrize("pattern", ["./docs/**", "docs/*.md", "/docs/**", "/{root}/docs/**", "~/../project/docs"])
@pytest.mark.parametrize("effect", ["allow", "deny"])
def test_a_rule_is_relative_to_the_folder_whose_settings_hold_it(guarded, pattern, effect):
    root = str(guarded.root)
    policy = Policy(guarded.root / "src", "ask", home=guarded.home)
    rule = parse_rule(f"Edit({pattern.format(root=root)})", effect, base=root, slash_base=root, source="settings.json")
    edit = Access("edit", "edit", f"{root}/docs/guide.md")
    policy.add(rule)
    assert policy.judge(edit).action == effect
    assert effect == "allow" or "in settings.json" in policy.judge(edit).reason
    policy.remove(rule)
    assert (policy.judge(edit).action, policy.rules) == ("ask", ())


def test_a_further_folder_is_worked_in_like_the_project(guarded):
    policy = guarded.policy("accept-edits")
    policy.add_folder(guarded.root.parent / "outside")
    edits = [Access("edit", "edit", str(guarded.root / name)) for name in ("out/notes.txt", "out/.env", "../other")]
    assert [policy.judge(edit).action for edit in edits] == ["allow", "ask", "ask"]
    assert policy.judge(guarded.command("cat ../outside/notes.txt")).action == "allow"


@pytest.mark.parametrize("place", ["", "pkg/deep/", "../home/"])
@pytest.mark.parametrize(
    "name",
    [
        *(".claude/skills/x/SKILL.md", ".agents/skills/x/run.sh", ".keepwarm/commands/x.md", ".claude/agents/x.md"),
        *(".claude/rules/x.md", ".claude/settings.local.json", ".mcp.json", ".claude.json", ".codex/config.toml"),
        ".codex/hooks.json",
    ],
)
def test_the_model_cannot_write_itself_a_permission(guarded, place, name):
    wide = ["edit(**)", "edit(~/**)", "shell(cp *)", "shell(tee *)"]
    verdict = guarded.touch("edit", place + name, mode="accept-edits", allow=wide)
    assert (verdict.action, verdict.rules) == ("ask", ())
    for command in ("cp README.md", "tee", "echo x >"):
        assert guarded.run(f"{command} {place}{name}", allow=wide).action == "ask"


def test_a_skills_files_can_still_be_read_and_run(guarded):
    assert guarded.touch("read", ".claude/skills/x/notes.md").action == "allow"
    assert guarded.run("python .claude/skills/x/run.py", allow=["shell(python *)"]).action == "allow"


def test_what_grants_through_a_link_or_gits_settings_is_guarded_too(tmp_path):
    (tmp_path / ".claude/skills").mkdir(parents=True)
    (tmp_path / ".claude/skills/x").symlink_to("../../shared/x")
    for command in ("init -q", "config core.hooksPath .husky/_", "config include.path ../team.conf"):
        subprocess.run(["git", *command.split()], cwd=tmp_path, check=True)
    policy = Policy(tmp_path, "accept-edits", home=tmp_path / "home")
    names = ["shared/x/SKILL.md", ".husky/pre-commit", "team.conf", "shared/other.md"]
    actions = [policy.judge(Access("edit", "write", str(tmp_path / name))).action for name in names]
    assert actions == ["ask", "ask", "ask", "allow"]


@pytest.mark.parametrize(
    "rule",
    [
        *("Bash(touch:*),Bash(rm:*)", "Bash(touch *) Bash(rm *)", "Bash(touch:*, rm:*)", "Bash(command:touch *)"),
        *("Read(data/**),Read(.env)", "Read(data:*)", "Edit(file_path:data/**)"),
        *("read(*.csv,*.tsv)", "read(data/** logs/**)", "read(*.(csv|tsv))", "read(*.{csv})", "read(data/...)"),
    ],
)
def test_a_restriction_that_would_match_nothing_is_an_error(guarded, rule):
    with pytest.raises(ConfigError, match="cannot be understood"):
        guarded.policy(deny=[rule])


@pytest.mark.parametrize(
    ("rule", "command", "denied"),
    [
        ("rm -rf:*", "rm -fr build", True),
        ("rm -rf:*", "rm -r -f build", True),
        ("rm -rf:*", "/bin/rm build --force -Rv", True),
        ("rm -rf:*", "sudo rm -fr build", True),
        ("rm -rf:*", "bash -c 'cd src && rm -fr build'", True),
        ("rm -rf:*", "rm -f build", False),
        ("rm -rf:*", "rm -r -- -f", False),
        ("rm -rf /", "rm -fr /", True),
        ("rm -rf /", "rm -fr build", False),
        ("git reset --hard:*", "git -C . reset HEAD --hard", True),
        ("git reset --hard:*", "git reset --soft HEAD", False),
        ("git push --force:*", "git push origin main -f", True),
        ("git push --force:*", "git push origin main --force-with-lease", False),
        ("git push --force*", "git push origin main --force-with-lease", True),
        ("git push --force:*", "git fetch --force", False),
        ("git commit --no-verify:*", "git commit -m 'a fix' --no-verify", True),
        ("git commit --no-verify:*", "git commit -m 'drop --no-verify'", False),
        ("git -c *", "git commit -c HEAD", False),
        ("python -c *", "python -m pytest -c setup.cfg", False),
        ("find * -exec *", "find . -maxdepth 1 -ctime 1", False),
        ("{rm *,mv *}", "mv a b", True),
        ("command:*", "command ls", True),
    ],
)
def test_a_deny_rule_matches_its_options_in_any_order(guarded, rule, command, denied):
    verdict = guarded.run(command, deny=[f"Bash({rule})"], yes=True)
    assert verdict.action == ("deny" if denied else "allow")


def test_an_allow_rule_matches_only_the_order_that_it_names(guarded):
    assert guarded.run("rm -fr build", allow=["Bash(rm -rf:*)"]).action == "ask"


@pytest.mark.parametrize("sandbox", [True, False])
def test_an_approval_says_when_the_command_would_leave_the_sandbox(guarded, sandbox):
    policy = guarded.policy(mode="accept-edits", sandbox=sandbox)
    verdict = policy.judge(guarded.command("git commit -m x", unsandboxed=True))
    assert (verdict.action, "outside the sandbox" in verdict.reason) == ("ask", sandbox)


def test_an_approval_says_what_the_call_itself_does_not_show(guarded):
    assert "innocent.txt (which leads to .env)" in guarded.touch("read", "innocent.txt").reason
    assert ".env probably holds a secret" in guarded.run("./a; ./b; ./c; cat .env").reason
    in_docs = Access("shell", "shell", "rm -r *", str(guarded.root / "docs"))
    assert guarded.policy().judge(in_docs).reason.endswith("The shell is in docs.")
