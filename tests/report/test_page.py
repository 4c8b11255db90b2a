"""The report, as a browser shows it."""

import html
import json
import os
import re
import subprocess

import pytest
from doctor.logs import SYSTEM, body, metered, saved
from report.browser import chromium

from keepwarm.bench.loopback import Loopback, Response
from keepwarm.bench.server import Call
from keepwarm.cli.main import main

MARKUP = '</pre><img src=/x onerror="document.title=1">'
# Shows the page at a phone's width and at a desk's, and writes down what it finds there.
PROBE = """<iframe src=/page width=390></iframe><iframe src=/page width=1200></iframe><output></output><script>
onload = () => document.querySelector("output").textContent = JSON.stringify([0, 1].map(n => {
  const page = frames[n].document, all = s => [...page.querySelectorAll(s)];
  return {
    title: page.title, text: page.body.innerText, foreign: all("img, script").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    bars: all(".bar").map(bar => [...bar.querySelectorAll("rect")].reduce((sum, r) => sum + r.getBBox().height, 0)),
    colours: [...new Set(all("rect").map(rect => frames[n].getComputedStyle(rect).fill))],
    dots: all("circle.miss").length,
  };
}));</script>"""


@pytest.fixture
def lines():
    systems = ["Private " + (MARKUP if step > 2 else "words") + SYSTEM for step in range(6)]
    return metered("messages", [body("messages", step, system=system) for step, system in enumerate(systems)])


def report(tmp_path, lines, *flags):
    log = saved(tmp_path / "private.jsonl", lines)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEEPWARM_HOME", str(tmp_path / "keepwarm"))
        assert main(["report", str(log), "-o", str(tmp_path / "page.html"), *flags]) == 0
    return (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_browser_draws_the_page_from_itself_alone_and_logged_markup_stays_text(tmp_path, lines):
    command = chromium(tmp_path)
    page, asked = report(tmp_path, lines), set()

    def respond(request):
        asked.add(request.path)
        return Response(200, "text/html", page if request.path == "/page" else PROBE)

    site = Loopback(respond, 0)
    command += ["--dump-dom", site.url]
    environment = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    shown = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120).stdout
    site.close()

    assert asked - {"/favicon.ico"} == {"/", "/page"}
    usages = [line["usage"] for line in lines]
    prompts = [usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"] for usage in usages]
    for view in json.loads(html.unescape(re.search("<output>(.*)</output>", shown)[1])):
        assert (view["title"], view["foreign"], view["overflow"]) == ("Keepwarm: private.jsonl", 0, 0)
        assert MARKUP in view["text"] and "system[0].text, byte 8" in view["text"]
        assert (len(view["colours"]), view["dots"]) == (2, 2)
        assert [bar / view["bars"][-1] for bar in view["bars"]] == pytest.approx(
            [prompt / prompts[-1] for prompt in prompts], abs=0.01
        )
    assert not re.search(r"https?://|url\(|@import", page)


def test_redacting_leaves_the_figures_and_no_content(tmp_path, lines):
    lines[-1]["request"]["messages"][1]["content"][2]["input"]["private"] = 1
    lines[-1]["usage"]["cache_read_input_tokens"], lines[-1]["source"] = 0, "private"
    whole, redacted = report(tmp_path, lines), report(tmp_path, lines, "--redact")
    for content in ("Private", "private", "onerror", "sorgfältig", "ü0.py"):
        assert content in whole and content not in redacted
    assert re.findall(r"\$[\d.]+", redacted) == re.findall(r"\$[\d.]+", whole)


@pytest.mark.parametrize(
    ("field", "shown"),
    [
        (lambda value: {"chat_template_kwargs": {"private": value}}, "chat_template_kwargs…"),
        (lambda value: {"tools": [{"type": "mcp", "headers": {"private": value}}]}, "tools[0]…"),
        (lambda value: {"tools": [{"input_examples": [{"private": value}]}]}, "tools[0]…"),
        (lambda value: {"tools": [{"input_schema": {"name": {"private": value}}}]}, "tools[0].input_schema…"),
        (lambda value: {"tools": [{"description": value}]}, "tools[0].description,"),
    ],
)
def test_redacting_leaves_the_users_own_keys_out_of_a_path(tmp_path, field, shown):
    page = report(tmp_path, [body("messages", step) | field(f"private {step}") for step in (1, 2)], "--redact")
    assert f"<code>{shown}" in page and "private" not in page


def test_bare_bodies_make_a_page_that_says_what_it_does_not_know(tmp_path, lines):
    page = report(tmp_path, [line["request"] for line in lines])
    assert "(predicted)" in page and "unmeasured" in page and "<svg" not in page


async def test_a_period_covers_all_projects_with_calls_a_turn_by_each_heading(project, server):
    project.write("a.txt", "text")
    server.will(Call("read", {"path": "a.txt"}), Call("search", {"pattern": "x"}), "Done.")
    first = project.root
    await project.agent(front_end="headless").turn("Read a.txt")
    project.root = first.with_name("second")
    project.root.mkdir()
    await project.agent(front_end="library").turn("Hello")
    (project.logs[0].parent / "damaged.jsonl").write_text("?")

    def rows(*flags):
        assert project.run("report", "--since", "1d", *flags).returncode == 0
        page = (project.root / "keepwarm-report.html").read_text(encoding="utf-8")
        assert "Session damaged cannot be read" in page
        return [re.findall(r">([^<]*)</td>", row)[:4] for row in page.split("<tr>")]

    totals = rows()
    for name, figures in {
        str(first): "3 1 3.0",
        "library": "1 1 1.0",
        "deepseek-v4-pro": "4 2 2.0",
        "turn": "4 2 2.0",
    }.items():
        assert [name, *figures.split()] in totals
    assert str(first) not in str(rows("--redact"))
    assert "no answered request" in project.run("report", "--until", "2020-01-01").stderr
