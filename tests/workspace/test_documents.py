"""PDFs and notebooks."""

import asyncio
import json
import random

import pytest

from documents import PLOT, cell, notebook, pdf, plotted, printed
from keepwarm.errors import ToolError
from keepwarm.workspace import documents
from keepwarm.workspace import notebook as notebooks
from keepwarm.workspace import pdf as pdfs


@pytest.fixture
def read_pdf(tmp_path):
    async def read(data, start=1, end=None, chars=10_000):
        (tmp_path / "a.pdf").write_bytes(data)
        return (await pdfs.read(tmp_path / "a.pdf", "a.pdf", start, end, chars)).text

    return read


async def test_a_pdf_is_read_by_page(read_pdf):
    data = pdf("one", "two\nmore", "", "four", user_password="", owner_password="only against printing")
    assert await read_pdf(data, 2, 3) == (
        "[pages 2-3 of 4]\n[page 2]\ntwo\nmore\n[page 3 has no text: it is blank, or an image]"
    )


async def test_a_long_pdf_stops_at_a_page_and_says_how_to_go_on(read_pdf):
    text = await read_pdf(pdf(*["word " * 80] * 5), chars=1_100)
    assert text.startswith("[pages 1-2 of 5; read on with start=3]") and text.count("word") == 160


@pytest.mark.parametrize(
    ("data", "start", "cause"),
    [
        (pdf("secret", user_password="x"), 1, "encrypted"),
        (pdf("", ""), 1, "no text on pages 1-2 of 2: they are scanned"),
        (pdf("one")[:200], 1, "truncated or damaged"),
        (pdf("one"), 2, "only 1 pages"),
        (b"<html>", 1, "not a PDF: it begins with '<html>'"),
    ],
    ids=["encrypted", "scanned", "truncated", "past the end", "a web page"],
)
async def test_a_pdf_that_cannot_be_read_says_why(read_pdf, data, start, cause):
    with pytest.raises(ToolError, match=cause):
        await read_pdf(data, start)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_SECONDS"])
async def test_a_pdf_past_a_limit_is_refused(read_pdf, monkeypatch, limit):
    monkeypatch.setattr(pdfs, limit, 0)
    with pytest.raises(ToolError, match="limit"):
        await read_pdf(pdf("one"))


async def test_reading_a_pdf_can_be_interrupted(read_pdf):
    reading = asyncio.create_task(read_pdf(pdf("one")))
    await asyncio.sleep(0.01)
    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading


def sales(code="total = 1\nplot(total)", **style):
    return notebook(cell("# Café", kind="markdown"), cell(code, printed("total = 1\n"), plotted()), cell("x"), **style)


@pytest.fixture
def load(tmp_path):
    def loaded(data):
        (tmp_path / "a.ipynb").write_bytes(data if isinstance(data, bytes) else data.encode())
        return documents.load(tmp_path / "a.ipynb", "a.ipynb")

    return loaded


def test_a_notebook_shows_as_cells_without_base64(load):
    failure = {"output_type": "error", "ename": "E", "evalue": "bad", "traceback": ["\x1b[31mE\x1b[0m: bad"]}
    cells = [cell(f"![](data:image/png;base64,{PLOT})", kind="markdown"), cell("a\nb\n", plotted(), failure), cell("")]
    assert load(notebook(*cells)).lines == [
        *("[cell 1: markdown]", "![](data:image/png;base64,[base64 left out])"),
        *("[cell 2: code]", "a", "b", "[output]", "<Figure>", "[image/png left out]", "E: bad"),
        "[cell 3: code]",
    ]
    assert "8,000 characters of output left out" in load(notebook(cell("a", printed("1234\n" * 2_000)))).text


@pytest.mark.parametrize("style", [{}, {"indent": None}, {"indent": "\t", "sort_keys": True}, {"ensure_ascii": True}])
@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_an_edit_changes_a_cells_source_and_no_other_byte(load, style, encoding, ending):
    def saved(code):
        return sales(code, **style).replace("\n", ending).encode(encoding)

    edited = documents.replace(load(saved("total = 1\nplot(é)\n# end")), "a", "1\nplot", '"\\d"\n\tlog()\nplot', False)
    assert edited.after.data == saved('total = "\\d"\n\tlog()\nplot(é)\n# end')
    assert edited.after == load(edited.after.data)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (["a"], "a\n", "a\nb\n", ["a\n", "b"]),
        (["a\n", "b"], "a\nb\n", "", []),
        (["a\r\n", "b\r\n"], "a\nb", "a\nx\nb", ["a\r\n", "x\r\n", "b\r\n"]),
        ("a\nb", "b", "c\nd", "a\nc\nd"),
    ],
)
def test_a_source_keeps_its_form(load, before, old, new, after):
    file = load(notebook(cell("") | {"source": before}))
    assert json.loads(documents.replace(file, "a", old, new, False).after.data)["cells"][0]["source"] == after


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("a", "b", r"appears in 2 cells of a.ipynb \(1, 2\)"),
        ("total", "b", "appears 2 times in cell 2 of a.ipynb"),
        ("<Figure>", "b", "not within the source of one cell"),
        ("# Café\n[cell 2: code]", "", "not within the source of one cell"),
        ("x", "x\n[cell 4: code]\ny", "To add, remove or move cells"),
        ('"plot(total)"', "b", "not in the source of any cell.*\nplot"),
        ("", "b", "old is empty"),
    ],
)
def test_an_edit_of_a_notebook_that_cannot_be_made_says_why(load, old, new, cause):
    with pytest.raises(ToolError, match=cause):
        documents.replace(load(sales()), "a.ipynb", old, new, False)


def test_splices_lead_from_the_old_view_to_the_new(load):
    rng = random.Random(0)
    for _ in range(200):
        sources = ["a" + "".join(rng.choices(["a", "b", "\n", '"'], k=8)) for _ in range(3)]
        file = load(notebook(*(cell(source, printed("a")) for source in sources)))
        new = "".join(rng.choices("xb\n", k=3)) + "y"
        edited = documents.replace(file, "a", "a", new, True)
        assert edited.after.data.decode() == notebook(*(cell(s.replace("a", new), printed("a")) for s in sources))
        lines = list(file.lines)
        for splice in edited.splices:
            at = splice.start - 1
            lines[at : at + splice.removed] = edited.after.lines[at : at + splice.added]
        assert lines == edited.after.lines


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (sales()[:100], r"not JSON \(.*line \d+"),
        (sales().replace(' "metadata', '<<<<<<< HEAD\n "metadata', 1).replace("  <<", "<<"), "merge conflict"),
        ('{"cells": [{"cell_type": "code", "source": 7}]}', r"cells\[0\].source"),
        ('{"worksheets": []}', "format 3"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=["truncated", "conflict", "wrong type", "old format", "deep"],
)
def test_a_broken_notebook_is_neither_read_nor_written(load, tmp_path, data, cause):
    with pytest.raises(ToolError, match=cause):
        load(data)
    with pytest.raises(ToolError, match=cause):
        documents.rewrite(tmp_path / "a.ipynb", None, "a.ipynb", data)


def test_a_notebook_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(notebooks, "MAX_BYTES", 100)
    with pytest.raises(ToolError, match="past the limit"):
        load(sales())
