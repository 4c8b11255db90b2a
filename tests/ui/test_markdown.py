"""Streamed Markdown, and diffs."""

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from keepwarm.ui.diffs import diff
from keepwarm.ui.markdown import Stream

REPLY = """# Title

Use `Vec<T>`, **bold** and [the docs](https://example.com), as in a_b/__init__.py.

- first
  1. nested, and long enough to wrap round the edge
> quoted

| name | size |
|---|--:|
| a | 10 |

````python
# not a heading
```
````
"""


def drawn(text, step, width=40):
    console = Console(width=width, color_system=None)
    with console.capture() as captured:
        stream = Stream(lambda row: console.print(row, soft_wrap=True), lambda: width)
        for start in range(0, len(text), step):
            stream.feed(text[start : start + step])
            assert len(stream.pending()) < 30
        stream.close()
    return [row.rstrip() for row in captured.get().splitlines()]


def test_a_reply_looks_the_same_however_it_is_cut():
    assert drawn(REPLY, 1) == drawn(REPLY, 7) == drawn(REPLY, 1_000)
    assert drawn(REPLY, 1) == [
        "Title",
        "",
        "Use Vec<T>, bold and the docs",
        "(https://example.com), as in",
        "a_b/__init__.py.",
        "",
        "• first",
        "  1. nested, and long enough to wrap",
        "     round the edge",
        "│ quoted",
        "",
        "name  size",
        "──────────",
        "a       10",
        "",
        "````python",
        "# not a heading",
        "```",
        "````",
    ]


def test_a_giant_paragraph_is_drawn_as_it_comes_without_seams():
    rows = drawn("- " + "some **bold words** and `a b` " * 300, 50)
    assert " ".join(rows).split() == ["•", *["some", "bold", "words", "and", "a", "b"] * 300]
    assert all(33 < len(row) <= 40 for row in rows[:-1]) and all(row.startswith("  ") for row in rows[1:])


@settings(max_examples=60)
@given(
    st.lists(
        st.sampled_from(["Q", "Q" * 700, "缓", " ", "\n", "\n```\n", "*", "`", "|", "- ", "> ", "# ", "\x1b", "\t"])
    )
)
def test_no_letter_is_lost_and_no_escape_gets_through(parts):
    text = "".join(parts)
    shown = "".join(drawn(text, 13, width=60))
    assert shown.count("Q") == text.count("Q") and "\x1b" not in shown


def test_a_diff_numbers_its_lines_and_leaves_out_what_is_far_from_a_change():
    before = "".join(f"{n}\n" for n in range(1, 31))
    lines = diff(before, before.replace("\n2\n", "\ntwo\n").replace("30\n", "30"))
    assert [line.margin + line.text for line in lines] == [
        " 1   1",
        " 2 - 2",
        " 2 + two",
        " 3   3",
        " 4   4",
        " 5   5",
        "The final line break is removed.",
    ]
