"""Commands are only judged here; none is run."""

import subprocess
import sys

import pytest


def table(text):
    return [line.strip().replace("⏎", "\n") for line in text.strip().splitlines()]


RUN_UNASKED = table(r"""
    ls
    ls -la src docs
    pwd && echo done; true
    cat README.md | head -5 | wc -l
    cat src/*.py
    cat .env.example
    cat 'README.md' "src/app.py"
    tail -n 20 src/app.py 2>&1
    ls missing 2>/dev/null || echo "exit $?"
    wc -l < README.md
    grep -n "/api/users" src/app.py
    grep -rn TODO src
    grep -rn TODO --include=*.py .
    grep -rn -A 3 TODO src docs
    rg 'def \w+$' src
    find . -name '*.py' -not -path './.git/*'
    sed -n '10,20p' src/app.py
    sed 's/a/b/g' README.md
    sort -u README.md | uniq -c | cut -d/ -f1 | tr / _
    diff src/app.py src/util.py
    jq .name README.md
    git status
    git --no-pager log --oneline -5
    git diff HEAD~1 -- src/app.py
    git show HEAD:src/app.py
    git -C src status
    git branch -a
    git grep process.env
    ls && \⏎  pwd
    git stash list
    git stash show --stat stash@{0}
    git branch --contains HEAD --sort=-committerdate
    git diff --text
    git status --short | awk '{print $2}'
    cd src && cat app.py ../README.md
    (cd docs; ls)
    LC_ALL=C sort README.md
    echo 'rm -rf $(x) `y` > z'
    printf '%s\n' a b
    ls # rm -rf src
    ls \⏎  -l
    ls⏎pwd
    cat <<'EOF'⏎$(rm x) `rm y`⏎EOF
    python --version
    command -v cargo
    date +%F
""")

MAY_CHANGE_THINGS = table(r"""
    rm README.md
    npm test
    ./ls
    /tmp/cat README.md
    ls > list.txt
    ls >> README.md
    ls &> list.txt
    ls >& list.txt
    ls >| list.txt
    ls <> list.txt
    > README.md
    { ls; } > list.txt
    cat <<EOF > new.txt⏎text⏎EOF
    cat <<EOF⏎`touch x`⏎EOF
    cat <<EOF⏎$(touch x)⏎EOF
    cat <<'EOF' | sh⏎touch x⏎EOF
    cat <<'EOF' && touch x⏎text⏎EOF
    cat README.md | tee copy
    cat <(touch x)
    cat < /dev/tcp/127.0.0.1/9
    echo `touch x`
    echo "$(touch x)"
    echo ${x:-`touch x`}
    echo $((a[$(touch x)]))
    echo $API_KEY
    ls ⏎\touch x
    ls\⏎of
    ls & touch x
    ls 'unclosed
    sort -o out README.md
    sort -uo out README.md
    sort --out=out README.md
    sort 2>/dev/null -o out README.md
    sort --compress-program=sh README.md
    sort {-o,out} README.md
    cd odd && sort *
    uniq README.md out
    sed -i s/a/b/ README.md
    sed -n 'w out' README.md
    sed 's/a/b/e' README.md
    sed -n p README.md -i
    awk 'BEGIN{system("touch x")}'
    awk '{print $1 > "x"}' README.md
    awk '{print $1}' -f x
    find . -delete
    find . -exec touch x \;
    find . -fprintf out %p
    rg --pre ./x pattern src
    tree -o out
    date -s tomorrow
    printf -v PATH .
    test -v 'a[$(touch x)]'
    jq -n env
    env
    git commit -m x
    git branch new
    git branch -D main
    git tag v1
    git tag --sort=refname v1
    git config user.name B
    git stash
    git diff --output=out
    git grep -Otouch x
    git -c core.pager=touch log
    git -C vendor/lib status
    cd vendor/lib && git status
    GIT_EXTERNAL_DIFF=./x git diff
    PATH=. ls
    PATH=.; ls
    echo {PATH}>/dev/null; ls
    ls |\ cat
    export PATH=.; ls
    for PATH in .; do ls; done
    ls() { touch x; }; ls
    bash -c ls
    eval ls
    ls | xargs rm
    $EDITOR README.md
    cat .*/outside/notes.txt
""")

READ_WHAT_IS_GUARDED = table(r"""
    cat .env
    cat .e''nv
    cat .en?
    cat deploy/*
    cat innocent.txt
    cat < .env
    cat ~/.ssh/id_rsa
    cat ~/.keepwarm-home/config.toml
    cat ../outside/notes.txt
    cat out/notes.txt
    cat out/../outside/notes.txt
    cat .git/config
    cat .keepwarm/config.toml
    cat .mcp.json
    ls ..
    cd .. && ls
    cd out && cat notes.txt
    cd deploy && cat server.key
    grep -f.env README.md
    grep --file=.env README.md
    grep -R password docs
    grep -R password .
    echo ../*
    git -C src diff app.py ../../outside/notes.txt
    git show HEAD:.env
    git diff README.md ../outside/notes.txt
    find .. -name notes.txt
""")

MEET_A_SECRET = table(r"""
    grep -r password .
    grep -r src
    grep -r -e password -e src
    grep -rn password --include=*.key .
    rg password
    rg -r x src
    grep -r -e --exclude-dir=deploy -e password --include=*.key .
    diff -r deploy src
""")


@pytest.mark.parametrize("command", RUN_UNASKED)
@pytest.mark.parametrize("mode", ["ask", "plan"])
def test_a_read_only_command_runs_unasked(guarded, command, mode):
    assert guarded.run(command, mode=mode).action == "allow"


@pytest.mark.parametrize("command", MAY_CHANGE_THINGS)
def test_any_other_command_asks_and_a_plan_refuses_it_whatever_is_allowed(guarded, command):
    assert guarded.run(command).action == "ask"
    assert guarded.run(command, mode="accept-edits").action == "ask"
    assert guarded.run(command, mode="plan", allow=["shell"], yes=True).action == "deny"


@pytest.mark.parametrize("command", READ_WHAT_IS_GUARDED)
def test_reading_a_guarded_path_asks_even_with_a_sandbox_or_a_wide_rule(guarded, command):
    assert guarded.run(command, allow=["shell(cat *)", "shell(grep *)"]).action == "ask"
    assert guarded.run(command, mode="accept-edits", sandbox=True).action == "ask"
    assert guarded.run(command, mode="readonly").action == "ask"


@pytest.mark.parametrize("command", MEET_A_SECRET)
def test_a_search_that_would_meet_a_secret_asks_unless_the_sandbox_can_hide_it(guarded, command):
    assert guarded.run(command, allow=["shell(grep *)"]).action == "ask"
    assert guarded.run(command, mode="readonly", sandbox=True).action == "ask"
    assert guarded.run(command, mode="accept-edits", sandbox=True).sandboxed


@pytest.mark.parametrize("joined", ["&& touch x", "; touch x", "| touch x", "\ntouch x", "$(touch x)", "> x"])
@pytest.mark.parametrize("allowed", ["git status", "npm test"])
def test_an_allowed_command_does_not_carry_another_with_it(guarded, allowed, joined):
    allow = [f"shell({allowed}*)"]
    assert guarded.run(f"{allowed} -s", allow=allow).action == "allow"
    assert guarded.run(f"{allowed} {joined}", allow=allow).action == "ask"


DISGUISES = table(r"""
    rm x
    rm
    ls && rm x
    echo $(rm x)
    echo "`rm x`"
    /bin/rm x
    r''m x
    \rm x
    "rm" x
    A=1 rm x
    env A=1 rm x
    sudo -u root /bin/rm x
    timeout 5 nice rm x
    ls | xargs rm
    find . -exec rm {} +
    bash -c 'ls; rm x'
    sh -c "env r''m x"
    eval "rm x"
    echo rm x | sh
    for f in a b; do rm $f; done
    if true; then rm x; fi
    cat <<EOF⏎`rm x`⏎EOF
    ls ⏎\rm x
    git push origin main
    git -C . push
    git   'push'
""")


@pytest.mark.parametrize("command", DISGUISES)
def test_a_deny_rule_wins_however_the_command_is_wrapped(guarded, command):
    verdict = guarded.run(command, allow=["shell"], deny=["Bash(rm:*)", "shell(git push*)"], yes=True)
    assert verdict.action == "deny"
    assert "permissions.deny" in verdict.reason


@pytest.mark.parametrize("command", ["echo rm x", "rmdir x", "git commit -m 'rm x'", "find . -name rm"])
def test_a_deny_rule_leaves_a_mere_mention_alone(guarded, command):
    assert guarded.run(command, allow=["shell"], deny=["shell(rm *)"]).action == "allow"


@pytest.mark.parametrize("command", ["$X x", "git $X", "./r? x", "{r,}m x", "$'\\x72m' x", "cat a | sh", "f() { :; }"])
def test_what_cannot_be_checked_against_deny_rules_asks(guarded, command):
    settings = {"allow": ["shell(*)"], "mode": "accept-edits", "sandbox": True}
    assert guarded.run(command, **settings).action == "allow"
    assert guarded.run(command, deny=["shell(rm *)", "shell(git push*)"], **settings).action == "ask"


@pytest.mark.parametrize("command", ["cat docs/guide.md", "cat d*/g*", "echo x > src/app.py", "rm src/app.py"])
def test_path_rules_bind_commands_too(guarded, command):
    assert guarded.run(command, deny=["read(docs/**)", "edit(src/**)"], yes=True).action == "deny"


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("npm test -- --watch=false", ["shell(npm test *)"]),
        ("git add . && git status && git commit -m 'a b'", ["shell(git add *)", "shell(git commit *)"]),
        ("git commit -m \"$(cat <<'EOF'\nSubject\nEOF\n)\"", ["shell(git commit *)"]),
        ("python -m pytest -q | tail", ["shell(python -m pytest *)"]),
        ('rm "a b"', ["shell(rm 'a b')"]),
        ("git push", ["shell(git push)"]),
        ("DEBUG=1 python app.py", ["shell(DEBUG=1 python app.py)"]),
        ("pytest > log.txt", ["shell(pytest *)", "edit(log.txt)"]),
        ("cat ../outside/notes.txt", ["shell(cat ../outside/notes.txt)"]),
        ("touch ../new", ["shell(touch ../new)"]),
        ("rm *.pyc", []),
        ("rm $X", []),
        ("cat .env", []),
        ("npm test && cp x .mcp.json", []),
        ("while true; do ls; done", []),
    ],
)
def test_always_saves_narrow_rules_that_settle_the_command(guarded, command, rules):
    verdict = guarded.run(command)
    assert (verdict.action, list(verdict.rules)) == ("ask", rules)
    assert guarded.run(command, allow=rules).action == ("allow" if rules else "ask")


@pytest.mark.parametrize("command", ["touchy", "LD_PRELOAD=x.so touch a", "touch ../a", "touch .git/a", "./touch a"])
def test_a_saved_rule_does_not_stretch(guarded, command):
    assert guarded.run(command, allow=guarded.run("touch a").rules).action == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "npm test",
        "ls > x",
        "touch ../x",
        "for f in *; do wc $f; done",
        "cat /tmp/no.log",
        "cargo new a && cd a && cargo run; cd ..",
    ],
)
def test_accept_edits_uses_the_sandbox_instead_of_asking(guarded, command):
    policy = guarded.policy("accept-edits", sandbox=True)
    verdict = policy.judge(guarded.command(command))
    assert (verdict.action, verdict.sandboxed) == ("allow", True)
    assert policy.judge(guarded.command(command, unsandboxed=True)).action == "ask"


@pytest.mark.parametrize(
    "command",
    ["cp .env x", "source .env", "python -c 'print(open(\".env\").read())'", "for f in .env; do cat $f; done"],
)
def test_naming_a_secret_asks_in_spite_of_the_sandbox(guarded, command):
    verdict = guarded.run(command, mode="accept-edits", sandbox=True)
    assert verdict.action == "ask"
    assert ".env probably holds a secret" in verdict.reason


@pytest.mark.parametrize(
    "command",
    ["(" * 3000 + "ls" + ")" * 3000, "x " + "$(x " * 900, "cat a\0b", "x \ud83d", "x " + "a" * 300_000, "x;" * 2000],
    ids=["nested", "unclosed", "nul", "surrogate", "long word", "many parts"],
)
def test_a_monstrous_command_is_asked_about(guarded, command):
    assert guarded.run(command, deny=["shell(rm *)", "read(docs)"]).action == "ask"


def test_a_program_in_the_project_cannot_pass_for_a_read_only_one(guarded, monkeypatch):
    (guarded.root / "vendor/ls").write_text("")
    monkeypatch.setenv("PATH", f"{guarded.root}/vendor:/usr/bin")
    assert [guarded.run(command).action for command in ("ls", "pwd")] == ["ask", "allow"]


def test_approving_everything_never_loads_the_parser(tmp_path):
    script = """
import sys
from pathlib import Path
from keepwarm.permissions.policy import Access, Policy
policy = Policy(Path.cwd(), "ask", home=Path.cwd(), sandbox=lambda: 1 / 0, yes=True)
print(policy.judge(Access("shell", "shell", "touch x")).action, "tree_sitter" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env={}, capture_output=True, text=True)
    assert done.stdout == "allow False\n"
