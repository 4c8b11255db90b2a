"""Cleaning and thinning what commands print."""

import random
import string

import pytest

from keepwarm.workspace import screen
from keepwarm.workspace.screen import OutputCleaner
from keepwarm.workspace.thinning import Gap, thinned

BAR = "".join(f"\r[{'#' * (n // 20):<20}] {n // 4}%" for n in range(1, 401))


def cleaned(output, size):
    terminal = OutputCleaner()
    return "".join(terminal.feed(output[at : at + size]) for at in range(0, len(output), size)) + terminal.flush()


@pytest.mark.parametrize("size", [1, 7, 100_000])
@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("plain\n\n  \ttext  \nend", "plain\n\n  \ttext  \nend"),
        ("\x1b[1;31mFAILED\x1b[0m a\x1b(B\x1b[m\n", "FAILED a\n"),
        ("\x1b[01m\x1b[Ka.c:1:\x1b[m\x1b[K error\n", "a.c:1: error\n"),
        ("\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\x07\x1b[?25l.\n", "link .\n"),
        (f"start\n{BAR}\ndone\n", f"start\n[{'#' * 20}] 100%\ndone\n"),
        (BAR, f"[{'#' * 20}] 100%"),
        ("".join(f"got {n} kB\r" for n in range(400)), "got 399 kB"),
        ("".join(f"[{n}/9] {name}.c\r" for n, name in enumerate("abcdefghi", 1)) + "\n", "[9/9] i.c\n"),
        ("working\rdone\n", "done\n"),
        ("a\x1b[2K\x1b[1Gb\x1b[2K\x1b[Gc\n", "c\n"),
        ("wait |\b/\b-\bok\nN\bNA\bA\n", "wait ok\nNA\n"),
        ("one\r\ntwo\r\n\r\n", "one\ntwo\n\n"),
        ("import os\r\rdef main():\r    pass\r", "import os\n\ndef main():\n    pass\n"),
        ("top\na 1%\nb 1%\n\x1b[2Aa 50%\nb 50%\n\x1b[2A\x1b[Ja ok\nb ok\n", "top\na ok\nb ok\n"),
        ("a wait\nb wait\n\x1b[2A\x1b[2K\ra ok\r\x1b[2Bend\n", "a ok\nb wait\nend\n"),
        ("first\n\x1b[2J\x1b[Hsecond\n", "first\nsecond\n"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_output_is_what_a_terminal_would_leave_however_it_arrives(output, shown, size):
    assert cleaned(output, size) == shown


def test_an_endless_line_is_not_held_whole(monkeypatch):
    monkeypatch.setattr(screen, "_LONGEST_LINE", 200)
    assert cleaned(BAR, 50) == f"[{'#' * 20}] 100%"
    assert OutputCleaner().feed("x" * 300) == "x" * 300


def test_no_sequence_of_controls_fails_or_leaves_one_behind():
    rng = random.Random(0)
    parts = ["a", "b 1%", "\n", "\n", "\r", "\b", "\x1b[2A", "\x1b[B", "\x1b[J", "\x1b[K", "\x1b[31m", "\x1b[F"]
    for _ in range(2_000):
        assert not set(cleaned("".join(rng.choices(parts, k=20)), rng.randint(1, 30))) & set("\x1b\r\b")


def shown(text, limit=48_000):
    """What is kept, once the gaps are seen to account for the rest."""
    pieces = thinned(text, limit)
    rebuilt = ""
    for piece in pieces:
        if isinstance(piece, Gap):
            assert piece.characters > 0 and piece.offset == len(rebuilt.encode())
            piece = text[len(rebuilt) : len(rebuilt) + piece.characters]
        rebuilt += piece
    assert rebuilt == text
    kept = "".join(piece for piece in pieces if isinstance(piece, str))
    assert len(kept) <= limit
    return kept


def word(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 12)))


def test_output_within_the_limit_is_never_thinned():
    assert thinned("same\n" * 9_600, 48_000) == ["same\n" * 9_600]


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("warning: é is deprecated", "error: no such file"),
        ("12:00:{n} compiling unit {n} (0x{n:x})", "error: unit 7 has no main"),
        ("tests/test_{word}.py::test_{word} PASSED   [{n}%]", "tests/test_a.py::test_b FAILED   [7%]"),
        ("GET /item/{n} 200", "GET /item/7 500"),
    ],
)
def test_the_odd_lines_among_thousands_of_alike_ones_stay(usual, odd):
    rng = random.Random(0)
    lines = [odd if n % 300 == 150 else usual.format(n=n, word=word(rng)) for n in range(6_000)]
    kept = shown("\n".join(["first", *lines, "last"]))
    assert kept.count(odd) == 20 and kept.startswith("first") and kept.endswith("last")
    assert len(kept) < 12_000


def test_output_with_nothing_repetitive_keeps_both_ends():
    rng = random.Random(0)
    text = "".join("".join(word(rng) + rng.choice(" ,.;()") for _ in range(9)) + "\n" for _ in range(2_000))
    head, _, tail = thinned(text, 48_000)
    assert 5_800 < len(head) <= 6_000 and 7_800 < len(tail) <= 8_000
    assert shown(text) == head + tail


def test_gaps_account_for_all_that_is_left_out_whatever_the_mix():
    rng = random.Random(1)
    for _ in range(150):
        blocks = [
            rng.choice(
                [f"étape {word(rng)}\n" * rng.randint(1, 200), "".join(rng.choices("ab;(.\n", k=900)), "x" * 900]
            )
            for _ in range(rng.randint(1, 12))
        ]
        shown("".join(blocks), rng.choice([500, 2_000, 6_000]))
