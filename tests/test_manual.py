"""The manual's commands run, its settings load, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from keepwarm.cli import bench, main
from keepwarm.ui.commands import COMMANDS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(language, before=""):
    found = (
        (page.name, re.findall(rf"(?m)^{before}```{language}\n(.*?)```", page.read_text(), re.DOTALL)) for page in PAGES
    )
    return [pytest.param(block, id=name) for name, some in found for block in some]


@pytest.mark.parametrize("script", blocks("sh", before="<!-- run -->\n"))
def test_commands_marked_to_run_succeed(project, server, script):
    project.env["PATH"] = f"{Path(sys.executable).parent}:{project.env['PATH']}"
    ran = subprocess.run(
        ["sh", "-ec", script], cwd=project.root, env=project.env, input="", capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr
    assert not any(exchange.objection for exchange in server.exchanges)


@pytest.mark.parametrize("script", blocks("sh"))
def test_every_other_command_is_one_that_keepwarm_takes(script):
    for line in re.findall(r"(?m)^(?:\S+=\S+ |.*\| )*keepwarm\b(.*)", script.replace("\\\n", " ")):
        if "[-" in line:
            continue  # a synopsis
        words = shlex.split(re.split(r" [>|&]", line)[0], comments=True)
        if words[:1] == ["bench"]:
            bench.benchmark_parser(words[1]).parse_args(words[2:])
        elif words and words[0] in main.COMMANDS:
            main.command_parser(words[0]).parse_args(words[1:])
        else:
            main.parser().parse_intermixed_args(words)


@pytest.mark.parametrize("config", blocks("toml"))
async def test_settings_load(project, config):
    project.write("../home/keepwarm/config.toml", config)
    assert (await project.agent().turn("Hello.")).status == "done"


def test_the_table_of_settings_is_the_codes():
    subprocess.run([sys.executable, ROOT / "scripts" / "settings-table", "--check"], check=True)


def test_the_terminals_page_has_each_command_as_it_is():
    page = (ROOT / "docs" / "terminal.md").read_text()
    listed = page.partition("| Command | Does | Cache |")[2]
    giving_way = re.search(r"yours named (.*?) takes", page, re.DOTALL)[1]
    for name, command in COMMANDS.items():
        row = re.search(rf"(?m)(?:^\| |`, )`/{name}\b[^`]*`(\*?)", listed)
        assert row, f"/{name} has no row"
        assert bool(row[1]) == command.anytime, f"the star of /{name}"
        assert (f"`{name}`" in giving_way) == command.gives_way, f"whether /{name} gives way"


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_links_to_sections_lead_to_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    assert [(name, anchor) for name, anchor in links if anchor not in anchors(page.parent / (name or page))] == []


@each_page
def test_the_readme_lists_each_page(page):
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
