import os
import time

import pytest

from keepwarm.workspace.home_imports import HomeImports
from keepwarm.workspace.instructions import Instructions
from keepwarm.workspace.layout import Layout, ProjectFolder


class Folders:
    def __init__(self, base):
        self.base, self.root = base, base / "work/project"

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text if isinstance(text, bytes) else text.encode())

    def instructions(self, withheld=lambda path: False, trusted=False):
        user = self.base / "user"
        layout = Layout((ProjectFolder(self.root, trusted),), self.base / "home", user, (user,))
        return Instructions(layout, withheld, HomeImports(user / "imports", lambda path: False))

    def standing(self):
        return self.instructions().gather().standing

    def nested(self, path):
        return self.instructions().gather([self.root / path]).nested


@pytest.fixture
def folders(tmp_path):
    made = Folders(tmp_path)
    made.root.mkdir(parents=True)
    return made


def test_the_general_comes_before_the_particular_and_agents_md_before_claude_md(folders):
    folders.write({"AGENTS.md": "root", "CLAUDE.md": "also", "../CLAUDE.md": "near", "../../AGENTS.md": "far"})
    folders.write({"../../user/CLAUDE.md": "mine", "../../user/memory.md": "remembered", "sub/AGENTS.md": "later"})
    assert list(folders.standing().items()) == [
        (f"{folders.base}/user/CLAUDE.md", "mine"),
        (f"{folders.base}/user/memory.md", "remembered"),
        (f"{folders.base}/AGENTS.md", "far"),
        (f"{folders.base}/work/CLAUDE.md", "near"),
        ("AGENTS.md", "root"),
        ("CLAUDE.md", "also"),
    ]


def test_subfolders_are_found_on_the_way_to_a_file_or_folder(folders):
    folders.write({"AGENTS.md": "root", "a/AGENTS.md": "a", "a/b/CLAUDE.md": "b", "c/AGENTS.md": "c", "a/b/x.py": ""})
    for path in ("a/b/x.py", "a/b", "a/b/new/file.py"):
        assert folders.nested(path) == {"a/AGENTS.md": "a", "a/b/CLAUDE.md": "b"}
    assert folders.nested("a/../..") == {}


def test_imports_are_relative_to_their_file_and_a_cycle_ends(folders):
    folders.write({"AGENTS.md": "See @docs/a.md.", "docs/a.md": r"A @b\ c.md", "docs/b c.md": "B @../AGENTS.md @a.md"})
    assert folders.standing()["AGENTS.md"] == (
        "See @docs/a.md.\n\nImported from docs/a.md:\n\nA @b\\ c.md\n\nImported from b c.md:\n\nB @../AGENTS.md @a.md"
    )


def test_imports_go_five_deep(folders):
    folders.write({"AGENTS.md": "@1"} | {str(depth): f"level{depth} @{depth + 1}" for depth in range(1, 8)})
    assert folders.standing()["AGENTS.md"].endswith("level5 @6")


@pytest.mark.parametrize(
    "text",
    [
        *("`see @a.md`", "`` ` @a.md ``", "```sh\n@a.md\n```", "~~~\n@a.md", "````\n```\n@a.md\n````", "me@a.md"),
        *("@missing.md", "@docs", "@../outside.md", "@link.md", "@~/private.md", "@.env", "@.git/config", "@pipe"),
        "@" + "x" * 5000,
    ],
    ids=lambda text: text[:20],
)
def test_code_and_whatever_a_project_may_not_import_stay_as_text(folders, text):
    names = ("a.md", "docs/b.md", "../outside.md", "../../home/private.md", ".env", ".git/config")
    folders.write({"AGENTS.md": text} | dict.fromkeys(names, "imported"))
    (folders.root / "link.md").symlink_to("../outside.md")
    os.mkfifo(folders.root / "pipe")
    assert folders.standing() == {"AGENTS.md": text}


@pytest.mark.parametrize(("target", "found"), [("../outside.md", {}), (".env", {}), ("a.md", {"AGENTS.md": "text"})])
def test_agents_md_may_be_a_link_only_to_an_ordinary_file_of_the_project(folders, target, found):
    folders.write({target: "text"})
    (folders.root / "AGENTS.md").symlink_to(target)
    assert folders.standing() == found


def test_the_users_own_file_may_import_from_home(folders):
    folders.write({"../../user/AGENTS.md": "@~/style.md", "../../home/style.md": "Use tabs."})
    assert folders.standing()[f"{folders.base}/user/AGENTS.md"].endswith("Use tabs.")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(folders, encoding):
    folders.write({"AGENTS.md": "@a.md\r\nCafé\r\n".encode(encoding), "a.md": "Thé\r\n".encode(encoding)})
    assert folders.standing() == {"AGENTS.md": "@a.md\nCafé\n\nImported from a.md:\n\nThé"}


def test_a_long_or_unreadable_file_says_so(folders):
    folders.write({"AGENTS.md": "@a.bin " + "x" * 50_000, "a.bin": b"\0\1"})
    text = folders.standing()["AGENTS.md"]
    assert "AGENTS.md is cut at 40,000 characters" in text
    assert "a.bin could not be read" in text
    assert len(text) < 40_500


def test_an_unchanged_file_is_not_read_again_but_every_change_is_seen(folders):
    folders.write({"AGENTS.md": "@a.md @b.md", "a.md": "tabs"})
    time.sleep(0.1)
    assert folders.standing()["AGENTS.md"] is folders.standing()["AGENTS.md"]
    for name, text in [("b.md", "new"), ("a.md", "TABS"), ("a.md", "Tabs")]:
        folders.write({name: text})
        assert text in folders.standing()["AGENTS.md"]
    (folders.root / "AGENTS.md").unlink()
    assert folders.standing() == {}


def test_a_rule_that_comes_later_takes_an_import_out(folders):
    folders.write({"AGENTS.md": "@a.md", "a.md": "private"})
    time.sleep(0.1)
    assert "private" in folders.standing()["AGENTS.md"]
    gathered = folders.instructions(lambda path: path.name == "a.md").gather()
    found, warnings = gathered.standing, gathered.warnings
    assert found == {"AGENTS.md": "@a.md"}
    assert warnings == ["a.md is left out of the instructions: a permission rule stands against reading it."]


@pytest.mark.parametrize(("text", "encoding"), [("Café", "cp1252"), ("日本語で", "shift_jis"), ("使用中文", "gbk")])
def test_a_legacy_encoding_is_named_with_its_file(folders, text, encoding):
    folders.write({"a/AGENTS.md": f"Use tabs.\n{text}".encode(encoding)})
    gathered = folders.instructions().gather([folders.root / "a"])
    found, warnings = gathered.nested, gathered.warnings
    assert found["a/AGENTS.md"].startswith("Use tabs.")
    assert "AGENTS.md is not UTF-8" in found["a/AGENTS.md"]
    assert [warning.partition(",")[0] for warning in warnings] == ["a/AGENTS.md is not UTF-8 (first on line 2)"]
