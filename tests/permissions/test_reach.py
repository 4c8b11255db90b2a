"""Commands that reach a denied file without naming it, judged in a real repository."""

import subprocess
import zipfile

import pytest

from harness import added, breaks
from keepwarm.agent.events import Notice
from keepwarm.bench.server import Call
from keepwarm.permissions import commands, touches
from keepwarm.permissions.policy import Access, Policy

SETUP = """
git init -q -b main . && git config user.name A && git config user.email a@example.com && git config alias.changes diff
mkdir -p shop/customers src build
echo 'x old' > shop/customers/list.csv; echo x > src/app.py; echo build > .gitignore
git add . && git commit -qm first
git checkout -qb other && echo 'x other' > shop/customers/list.csv && git commit -qam other && git checkout -q main
git diff main other > build/change.patch; tar cf build/all.tar shop src; echo shop/customers/list.csv > build/names
echo 'x stashed' > shop/customers/list.csv && git stash -q
echo 'x more' >> src/app.py && git commit -qam second
echo 'x again' >> src/app.py
"""


def table(text):
    return [line.strip().replace("⏎", "\n") for line in text.strip().splitlines()]


def bash(command, folder):
    done = subprocess.run(["bash", "-ec", command], cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout.strip()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """Only src/app.py has changes."""
    root = tmp_path_factory.mktemp("clean")
    bash(SETUP, root)
    with zipfile.ZipFile(root / "build/all.zip", "w") as archive:
        archive.writestr("shop/customers/list.csv", "x")
    return root


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """The denied folder has changes too, and a new file."""
    root = tmp_path_factory.mktemp("changed")
    bash(SETUP + "echo 'x new' | tee shop/customers/list.csv shop/customers/new.csv", root)
    return root


def judge(root, command, deny="read(shop/customers/**)", mode="ask", yes=True):
    policy = Policy(root, mode, home=root / "home", deny=[deny] if deny else [], yes=yes)
    return policy.judge(Access("shell", "shell", command, str(root)))


READS_IT = table(r"""
    git grep x
    git grep -n nothing-matches other -- shop
    git -C shop grep -e x
    cd shop && git grep x
    git show HEAD~1
    git show other --stat -p --oneline
    git show other:shop/customers/list.csv
    git cat-file -p HEAD:shop/customers/list.csv
    git log -p
    git log -p --graph --format=%s -S old
    git log -L1,1:shop/customers/list.csv
    git diff other
    git diff --ext-diff other
    git changes other
    git diff-tree -p other
    git blame shop/customers/list.csv
    git archive HEAD
    git format-patch --stdout -1 other
    git stash show -p
    git stash list -p
    git diff --no-index shop src
    grep -rn x .
    grep -r --include=*.csv x
    rg x
    diff -r shop src
    cp -r shop build/
    tar czf build/out.tgz .
    tar -C shop -cf - .
    zip -r build/out.zip shop
    rsync -a . build/copy
    find . -name '*.csv' -exec cat {} +
    find shop -type f -exec sh -c 'cat {}' \;
    find . -type f -print0 | xargs -0 grep x
    git ls-files | xargs -I{} cat {}
    xargs cat < build/names
    cat $(git ls-files)
    cat shop/{customers,other}/list.csv
    cat "$PWD/shop/customers/list.csv"
    d=shop; cat $d/customers/list.csv
    for f in shop/*/*.csv; do cat "$f"; done
    find shop -type f | while read -r f; do cat "$f"; done
    bash -c 'grep -r x .'
    echo 'grep -r x .' | sh
    timeout 5 env A=1 grep -r x .
    python -c "print(open('shop/customers/list.csv').read())"
    python - <<'EOF'⏎open("shop/customers/list.csv")⏎EOF
    cat <<EOF⏎`cat shop/customers/list.csv`⏎EOF
    false && cd src; grep -r x .
    (cd src); grep -r x .
    cd missing; grep -r x .
    mkdir new && cd new && cd .. && grep -r x .
    cd src && cd - && grep -r x .
    echo x | rg -f -
    find shop -type f | xargs grep -l x | xargs cat
    while read f; do cat "$f"; done < <(git ls-files)
    mapfile -t all < <(git ls-files); cat "${all[@]}"
    all=(shop/*/*.csv); cat "${all[@]}"
    cat $(find . \( -name '*.csv' -o -name '*.tsv' \))
    cat "${D:-shop}/customers/list.csv"
    echo "$(<shop/customers/list.csv)"
    shopt -s globstar; cat **/*.csv
    find "$PWD" -name '*.csv' | xargs cat
    for d in src shop; do cat $(find $d -type f); done
    git ls-files | tar cf - -T -
    git ls-files | zip build/out.zip -@
    git show "$(./pick-a-commit)"
    git rev-parse other | git show --stdin
    git reset --soft other && git diff --cached
    git worktree add ../copy
    git clone . ../copy
    python -c "print(open(os.path.join('shop', 'customers', 'list.csv')).read())"
    python -c "print([p.read_text() for p in Path('shop').rglob('*.csv')])"
    cat > s.py <<'EOF'⏎open("shop/customers/list.csv")⏎EOF⏎python s.py
    git request-pull -p main . other
    git filter-branch --tree-filter 'cat */*/*'
    python -m zipfile -c build/out.zip shop
    python -m tarfile -c build/out.tar .
    git ls-files > list; for f in $(cat list); do cat $f; done
    git ls-files | tee list; sort list > sorted; while read f; do cat $f; done < sorted
    bash -c "$(cat <<'EOF'⏎grep -r x .⏎EOF⏎)"
""")

READS_ITS_CHANGES = table("""
    git diff
    git diff HEAD -- shop
    git status -vv
    git add -p
    git add -A && git diff --cached
    git commit -am x && git show
""")

CHANGES_IT = table(r"""
    git rm shop/customers/list.csv
    git rm -r shop
    git rm '*.csv'
    git mv shop store
    git checkout other
    git checkout other -- .
    git switch other
    git restore --source=other .
    git reset --hard other
    git merge other
    git cherry-pick other
    git stash pop
    git apply build/change.patch
    patch -p1 < build/change.patch
    rm -rf shop
    rm -r ./*
    mv shop store
    chmod -R a-r .
    cp src/app.py shop/customers/
    cp src/app.py shop/customers/new.csv
    rsync -a --delete src/ shop/
    sed -i s/a/b/ shop/customers/list.csv
    perl -pi -e s/a/b/ shop/*/*.csv
    sort -o shop/customers/list.csv src/app.py
    dd if=src/app.py of=shop/customers/list.csv
    tar xf build/all.tar
    unzip -o build/all.zip
    find . -name '*.csv' -delete
    git ls-files | xargs sed -i s/a/b/
    sudo rm -r shop
    uv run ruff format shop/customers
    python -c "open('shop/customers/list.csv', 'w').close()"
    f=shop/customers/list.csv; echo x > $f
    for f in shop/*/*.csv src/*.py; do cp "$f" "${f%.*}.bak"; done
    find shop -type f -exec sh -c 'mv "$1" "$1.old"' _ {} \;
    git pull . other
    python -c "import shutil; shutil.rmtree('shop')"
    python -c "open('shop/customers/new.csv', mode='w')"
    python - <<'EOF'⏎p = Path("shop/customers/list.csv")⏎p.write_text("x")⏎EOF
    git bisect start other main~1
    git read-tree -u --reset other
    git sparse-checkout set src
    git format-patch --stdout main..other | git am
    git format-patch -1 other && git am *.patch
    git diff main other > p && patch -p1 < p
    git archive other | tar x
    git apply <(git diff main other)
    git log --output=shop/customers/list.csv
    git stash branch saved
    python -m zipfile -e build/all.zip .
    split -l 1 src/app.py shop/customers/part
    gzip -k shop/customers/list.csv
    awk '{print $1 >> "shop/customers/new.csv"}' src/app.py
""")

DISCARDS_ITS_CHANGES = [
    "git checkout .",
    "git checkout -- shop",
    "git restore .",
    "git reset --hard",
    "git stash",
    "git clean -fd",
]

ORDINARY_READING = table("""
    git status
    git diff
    git diff HEAD~1
    git show
    git log -p -1
    git log -p -- src
    git log --stat
    git diff --stat other
    git diff mistyped
    git diff other -- . ':!shop/customers'
    git show HEAD:src/app.py
    git blame src/app.py
    git grep x -- '*.py'
    git grep customers src
    cd src && git grep x
    cd src && grep -rn x .
    (cd src; grep -rn x .)
    grep -rn shop/customers src
    grep -rn x --exclude-dir=customers .
    grep -rn x --exclude=*.csv .
    rg x -g '!customers'
    rg --files
    find . -path ./shop/customers -prune -o -name '*.py' -print
    ls -R
    du -sh shop/*
    git log --oneline | rg -i second
    grep -rn x mistyped/
    git log -p -G 'more$' -- src
    git log --oneline -- shop/customers
    git check-ignore shop/customers/list.csv
    wc -l shop/*
""")

ORDINARY_CHANGES = table(r"""
    git add -A && git commit -m 'Keep shop/customers/list.csv out' && git show
    git checkout -b shop/customers
    git checkout .
    git stash
    git clean -fdx
    rm -rf build src
    mkdir -p new/deep && cd new/deep && grep -r x . && cd .. && rm -r ./*
    cp src/app.py shop/
    tar czf build/out.tgz --exclude=customers .
    find . -name '*.py' -exec cat {} +
    git ls-files | grep -v customers | xargs wc -l
    for f in src/*.py; do echo "$f has no customers"; done
    echo shop/customers/list.csv >> .gitignore
    python -c 'print(2 * 3)'
    a=src; a=$(ls $a); cat $(find "$PWD/src" -type f)
    find src -type f | xargs grep -l a | xargs grep -l b | xargs grep -l c | xargs grep -l d | xargs wc -l
    python -c "print([p.read_text() for p in Path('src').rglob('*.py')])"
    git clone https://example.test/other.git
    git commit -am "$(cat <<'EOF'⏎1) Keep shop/customers/list.csv out of `cat shop/*/*`⏎EOF⏎)" && git show
    git stash && pytest; git stash pop
    git bisect start HEAD HEAD~1
    git fetch && git tag v1 && git push --tags
    sudo apt-get install git curl
    git archive HEAD src | tar x
    git ls-files src > list; cat $(cat list)
    python -m pytest --ignore shop/customers
    python - <<'EOF'⏎# not shop/customers/list.csv⏎EOF
""")


@pytest.mark.parametrize("command", READS_IT)
def test_reading_a_denied_file_is_refused_even_with_yes(clean, command):
    verdict = judge(clean, command)
    assert (verdict.action, verdict.cause) == ("deny", "rule")
    assert "shop/customers" in verdict.reason.partition("forbids")[2]


@pytest.mark.parametrize("command", READS_ITS_CHANGES)
def test_a_diff_is_refused_only_while_it_holds_a_denied_file(clean, changed, command):
    assert (judge(changed, command).action, judge(clean, command).action) == ("deny", "allow")


@pytest.mark.parametrize("command", CHANGES_IT)
def test_changing_a_denied_file_is_refused_even_with_yes(clean, command):
    assert judge(clean, command, "edit(shop/customers/**)").action == "deny"


@pytest.mark.parametrize("command", DISCARDS_ITS_CHANGES)
def test_discarding_is_refused_only_while_a_denied_file_has_changes(clean, changed, command):
    assert [judge(root, command, "edit(customers)").action for root in (changed, clean)] == ["deny", "allow"]


@pytest.mark.parametrize("command", ORDINARY_READING)
def test_ordinary_reading_needs_no_question(clean, command):
    assert judge(clean, command, mode="plan", yes=False).action == "allow"


@pytest.mark.parametrize("command", ORDINARY_CHANGES)
def test_ordinary_changes_are_not_refused(clean, command):
    assert judge(clean, command).action == "allow"


def test_a_secret_that_a_search_meets_does_not_hide_what_the_next_command_changes(tmp_path):
    bash("mkdir customers; echo x | tee .env customers/list.csv", tmp_path)
    assert judge(tmp_path, "grep -rl x . | xargs sed -i s/x/y/", "edit(customers/**)").action == "deny"


def test_a_formatter_is_refused_only_if_it_would_meet_a_denied_file_of_its_language(tmp_path):
    bash("git init -q; mkdir src made dist; touch {src,made}/a.py dist/a.js; echo dist > .gitignore", tmp_path)
    refused = ["ruff format", "python -m black .", "uv run ruff check --fix made/..", "python -m compileall"]
    others = ["ruff format src", "ruff format --exclude made .", "ruff format --check", "npx prettier --write ."]
    assert [each for each in refused + others if judge(tmp_path, each, "edit({made,dist})").action == "deny"] == refused


def test_prettier_passes_over_the_lock_file_and_what_it_is_told_to_ignore(tmp_path):
    bash("git init -q; mkdir made; touch package-lock.json made/a.js", tmp_path)
    assert judge(tmp_path, "npx prettier --write .", "edit(package-lock.json)").action == "allow"
    assert judge(tmp_path, "npx prettier --write '**/*.{js,md}'", "edit(made)").action == "deny"
    bash("echo made > .prettierignore", tmp_path)
    assert judge(tmp_path, "npx prettier --write .", "edit(made)").action == "allow"


def test_a_certificate_of_a_dependency_is_no_reason_to_ask(tmp_path):
    bash("mkdir -p .venv/site-packages/certifi; touch .venv/site-packages/certifi/cacert.pem", tmp_path)
    assert judge(tmp_path, "grep -r x .", deny=None, yes=False).action == "allow"


def test_a_file_is_known_by_the_hash_of_its_content(clean):
    blob = bash("git rev-parse --short other:shop/customers/list.csv", clean)
    assert judge(clean, f"git cat-file -p {blob}").action == "deny"


def test_judging_changes_nothing(clean):
    state = "git status --short --ignored; git stash list; git rev-parse HEAD; git diff; ls build"
    before = bash(state, clean)
    for command in (
        "cat $(touch made)",
        "touch made | xargs cat",
        "git diff --output=made",
        "find . -fprint made -delete",
    ):
        judge(clean, command)
    assert bash(state, clean) == before


def test_a_nested_repository_gets_no_chance_to_start_a_program(tmp_path):
    hook = f"touch {tmp_path}/ran"
    bash(
        f"git init -q lib; cd lib; echo x > a.csv; git add .; echo y > a.csv; git config core.fsmonitor '{hook}'",
        tmp_path,
    )
    bash(f"cd lib; git config filter.f.clean '{hook}'; echo '* filter=f' > .gitattributes", tmp_path)
    assert judge(tmp_path, "git -C lib diff", "read(*.csv)").action == "deny"
    assert not (tmp_path / "ran").exists()


def test_what_is_too_large_to_check_is_refused_rather_than_let_through(clean, monkeypatch):
    monkeypatch.setattr(touches, "MOST_WALKED", 1)
    assert "too many files" in judge(clean, "grep -r x build").reason
    assert judge(clean, "grep -r x build").action == "deny"
    assert judge(clean, "grep -r x build", deny=None, yes=False).action == "ask"


def test_many_substitutions_do_not_let_a_later_one_through_unchecked(clean, monkeypatch):
    monkeypatch.setattr(commands, "_MOST_NESTED", 2)
    assert judge(clean, "echo $(echo 1) $(echo 2); cat $(git ls-files)").action == "deny"


@pytest.mark.parametrize(
    ("rule", "command"),
    [
        ("bash(git {push,reset} *)", "git reset x"),
        ("shell(curl * | sh)", "curl x|sh"),
        ("Shell(git  push*)", "git push"),
    ],
)
def test_a_command_rule_is_read_as_its_author_meant(clean, rule, command):
    assert judge(clean, command, rule).action == "deny"


@pytest.mark.parametrize(
    ("command", "mode"), [("git grep TOKEN", "plan"), ("git show", "plan"), ("git log -p", "accept-edits")]
)
async def test_a_tracked_secret_is_not_sent_unasked(project, server, command, mode):
    project.write(".env", "TOKEN=hunter2\n")
    bash("git init -q; git add .; git -c user.name=A -c user.email=a@example.com commit -qm first", project.root)
    server.will(Call("shell", {"command": command}))
    await project.agent({"mode": mode}, yes=False).turn("go")
    assert ".env, which probably holds a secret" in added(server)
    assert "hunter2" not in server.exchanges[-1].text


async def test_nothing_of_a_denied_file_reaches_the_provider(project, server):
    project.set(permissions_deny="read(customers/**), read(data/*.{csv,tsv})")
    project.write("AGENTS.md", "Never open @customers/list.csv")
    project.write("src/AGENTS.md", "Nor @../data/a1.csv")
    for name in ("customers/list.csv", "customers/AGENTS.md", "data/a1.csv"):
        project.write(name, "hunter2")
    project.write("customers/hunter2.py", "def hunter2(): pass")
    server.will(
        Call("read", {"path": "data/a1.csv"}),
        Call("shell", {"command": "grep -rn hunter ."}),
        Call("shell", {"command": "cd src"}),
        Call("shell", {"command": "cd ../$(echo customers | tr a b | tee /dev/null)"}),
    )
    await project.agent().turn("go")
    sent = server.exchanges[-1].text.replace("customers/hunter2.py.", "")  # a refusal may name a file
    assert ("Never open" in sent, "Nor @" in sent, "hunter2" in sent) == (True, True, False)
    assert breaks(server) == []


def test_a_rule_that_cannot_be_understood_stops_the_start(project, server):
    project.write(".keepwarm/config.toml", '[permissions]\ndeny = ["read(data/*.{csv)"]')
    done = project.run("-p", "go")
    assert (done.returncode, server.exchanges) == (2, [])
    assert "config.toml cannot be understood: its braces" in done.stderr


async def test_the_user_is_told_once_of_instructions_in_a_legacy_encoding(project, server):
    project.write("AGENTS.md", "Café".encode("cp1252"))
    agent = project.agent()
    await agent.turn("one")
    await agent.turn("two")
    told = [notice.message for notice in project.said(Notice) if "UTF-8" in notice.message]
    assert [message[:22] for message in told] == ["AGENTS.md is not UTF-8"]
    assert breaks(server) == []
