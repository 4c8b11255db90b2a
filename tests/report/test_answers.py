"""Whether the page answers the question, on a desk and on a phone, for one session and for many."""

import os
import re

import pytest
from doctor import agents
from doctor.agents import written
from doctor.logs import SYSTEM, body, metered
from report.browser import Browser

from harness import wait_for
from keepwarm.cli.main import main

SCREENS = {"wide": (1200, 800), "narrow": (390, 844)}
DEAREST = 333
MISSED = range(9, DEAREST + 1, 12)  # 28 requests that read nothing, for no reason that shows
OUT_OF_SIGHT = """[...document.querySelectorAll("main *")].filter(element => {
    const box = element.getBoundingClientRect();
    const has_edge = getComputedStyle(element).overflowX != "visible" || element.matches("th");
    const hides = has_edge && element.scrollWidth > element.clientWidth + 1;
    return box.width && (box.left < 0 || box.right > innerWidth || (hides && element instanceof HTMLElement));
}).map(element => element.outerHTML.slice(0, 80))"""


def session():
    lines = agents.claude_session([0, 5, 600] + [5] * 397, growth=100)
    for request in MISSED:
        lines[1 + 2 * request]["message"]["usage"] = agents.claude_usage(5_000 + 100 * request, 0)
    return lines


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    home = tmp_path_factory.mktemp("report")
    one = written(home / ".claude/projects/-shop/s.jsonl", session())
    unpriced = agents.claude_reply("t", None, 9_000, 0, model="house-7", cwd="/a/project/with" + "/a_long_path" * 9)
    written(home / ".claude/projects/-shop/t.jsonl", [unpriced])
    written(home / ".codex/sessions/rollout-1.jsonl", [*agents.codex_start(), agents.codex_count(1, 9_000, 0, 1)])
    systems = [f"{'_' * 60} the clock says 10:0{step} {'_' * 60}{SYSTEM}" for step in (1, 2)]
    log = written(home / "log", metered("messages", [body("messages", n, system=s) for n, s in enumerate(systems)]))
    arguments = {"one": [one], "many": ["--all"], "log": [log], "redacted": ["--all", "--redact"]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", {"HOME": str(home), "KEEPWARM_HOME": str(home / "keepwarm")})
        for name, given in arguments.items():
            assert main(["report", *map(str, given), "-o", str(home / f"{name}.html")]) == 0
    return {name: home / f"{name}.html" for name in arguments}


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("browser"))
    yield browser
    browser.close()


def target(browser, beginning):
    """The text of what the page has gone to, which must be in sight."""
    wait_for(lambda: browser.value("location.hash").startswith(beginning))
    assert browser.value(
        "(top => top >= 0 && top < innerHeight)(document.querySelector(':target').getBoundingClientRect().top)"
    )
    return browser.value("document.querySelector(':target').innerText")


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("page", ["one", "many"])
def test_the_first_screen_has_the_bill_what_was_paid_again_and_the_best_change(browser, pages, page, screen):
    browser.open(pages[page], *SCREENS[screen])
    assert browser.value("document.querySelector('.best').getBoundingClientRect().bottom <= innerHeight")
    tiles = browser.value("[...document.querySelectorAll('.tiles div')].map(tile => tile.innerText)")
    unknown = sum(4_900 + 100 * request for request in MISSED) * 3.45e-6
    assert f"${unknown + 5_100 * 3.45e-6:.2f}\nin 29 misses" in tiles[1]
    assert f"no known cause\n${unknown:.2f}\nin 28 misses" in tiles[2]
    assert ("for only 401 of 402 requests" in tiles[0]) == (page == "many")
    assert "unexplained misses" in browser.value("document.querySelector('.best').innerText")


@pytest.mark.parametrize("screen", SCREENS)
@pytest.mark.parametrize("page", ["one", "many", "log"])
def test_nothing_is_out_of_sight_to_the_side(browser, pages, page, screen):
    browser.open(pages[page], *SCREENS[screen])
    browser.value("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert browser.value(OUT_OF_SIGHT) == []
    assert browser.value("document.querySelectorAll('ins').length") == (page == "log")


@pytest.mark.parametrize(("screen", "way"), [("wide", "click"), ("narrow", "tap"), ("wide", "keyboard")])
@pytest.mark.parametrize("page", ["one", "many"])
def test_the_dearest_request_leads_to_its_row_and_on_to_its_cause(browser, pages, page, screen, way):
    def follow(selector):
        if way == "keyboard":
            browser.press("Tab")
            browser.press("Enter")
        else:
            getattr(browser, way)(selector)

    browser.open(pages[page], *SCREENS[screen])
    follow("a.pin circle")
    row = target(browser, "#dearest")
    assert f"Request {DEAREST}" in row and f"${38_300 * 3.75e-6 + 10 * 15e-6:.4f}" in row
    follow(":target a")
    assert "28 misses" in target(browser, "#cause")


def test_the_dearest_request_keeps_its_height_where_a_bar_stands_for_several_and_any_bar_leads_to_a_row(browser, pages):
    browser.open(pages["one"], *SCREENS["wide"])
    heights = browser.value("[...document.querySelectorAll('path.again')].map(bar => bar.getBBox().height)")
    assert len(heights) == 29 and max(heights) / heights[1] == pytest.approx(38_200 / 5_800, rel=0.03)
    browser.click("a:nth-of-type(4) .reach")
    assert "Request 9" in target(browser, "#request")


def test_a_long_group_comes_dearest_first_with_times_and_prices_and_counts_the_rest(pages):
    page = pages["one"].read_text()
    group = page[page.index('id="cause-0"') : page.index('id="cause-1"')]
    listed = re.findall(r"<b>\$[\d.]+</b> [\d-]+ [\d:]+, request (\d+)", group)
    assert list(map(int, listed)) == list(MISSED)[::-1][:20]
    rest = sum(4_900 + 100 * request for request in MISSED[:8]) * 3.45e-6
    assert f"Not shown: 8 more, which cost ${rest:.4f}" in group


def test_a_command_in_a_sentence_is_set_as_code(pages):
    page = pages["one"].read_text()
    assert "<code>keepwarm watch</code>" in page and "`" not in page


def test_the_page_uses_no_private_words_advises_nothing_dearer_and_says_when_it_is_redacted(browser, pages):
    for name, path in pages.items():
        browser.open(path, *SCREENS["wide"])
        text = browser.value("document.body.textContent")
        assert not re.search(r"\b(chain|tenant|fresh)", text, re.IGNORECASE)
        assert "Ask for the long" not in text
        assert ("This page is redacted" in text) == (name == "redacted")
    assert "shop" not in pages["redacted"].read_text() and "shop" in pages["many"].read_text()
