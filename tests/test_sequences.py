import random
from itertools import pairwise

import pytest

from keepwarm import sequences
from keepwarm.sequences import Run, common_ends, common_start, compare, hunks


def test_the_common_start_is_the_longest_prefix_of_both():
    rng = random.Random(0)
    for _ in range(500):
        old, new = ("".join(rng.choices("aaaaaaab", k=rng.randrange(20))) for _ in range(2))
        longest = max(length for length in range(len(old) + 1) if new.startswith(old[:length]))
        assert common_start(old, new) == longest


def test_common_ends_count_no_item_twice_whatever_holds_them():
    assert common_ends(("a", "b", "c", "d"), ["a", "x", "c", "d"]) == (1, 2)
    assert common_ends(["a", "a"], ("a", "a", "a")) == (2, 0)
    assert common_ends([], ["a"]) == (0, 0)


def changed(old, new):
    """How many lines were removed and added, once the runs are seen to be true and to cover both sides."""
    runs = compare(old, new)
    assert [index for run in runs for index in run.old] == list(range(len(old)))
    assert [index for run in runs for index in run.new] == list(range(len(new)))
    assert all(first.same != second.same for first, second in pairwise(runs))
    for run in runs:
        assert run.old or run.new
        if run.same:
            assert old[run.old.start : run.old.stop] == new[run.new.start : run.new.stop]
    changes = [run for run in runs if not run.same]
    return sum(len(run.old) for run in changes), sum(len(run.new) for run in changes)


def test_equal_runs_and_changes_come_in_turn():
    assert compare(["a", "b", "c"], ["a", "x", "y", "c"]) == [
        Run(True, range(1), range(1)),
        Run(False, range(1, 2), range(1, 3)),
        Run(True, range(2, 3), range(3, 4)),
    ]
    assert compare([], []) == []


def test_lines_with_one_hash_are_not_taken_for_equal():
    assert hash(-1) == hash(-2)
    assert changed([-1, "a"], [-2, 97]) == (2, 2)


@pytest.mark.parametrize("window", [4, 10, 2000])
def test_runs_are_true_whatever_the_input(monkeypatch, window):
    monkeypatch.setattr(sequences, "_WINDOW", window)
    rng = random.Random(window)
    for _ in range(500):
        kinds = [None, *range(rng.choice([2, 5, 60]))]
        changed(rng.choices(kinds, k=rng.randrange(50)), rng.choices(kinds, k=rng.randrange(50)))


@pytest.mark.parametrize("period", [1, 2, 5, 120])
def test_repeating_lines_of_which_every_seventh_changed_stay_in_place(period):
    old = [f"{index % period}" for index in range(15_000)]
    new = ["changed" if index % 7 == 0 else line for index, line in enumerate(old)]
    assert changed(old, new) == (2143, 2143)
    assert all(run.old == run.new for run in compare(old, new))


def test_the_place_is_found_again_after_an_insertion_longer_than_a_window():
    old = [f"line {index}" if index % 3 else "" for index in range(9_000)]
    inserted = [f"new {index}" if index % 3 else "" for index in range(6_000)]
    assert changed(old, ["first", *old[:3_000], *inserted, *old[3_000:], "last"]) == (0, 6_002)


def test_a_line_that_moves_far_does_not_take_the_rest_with_it():
    rest = ["a", "b", "c"] * 3_000
    assert changed(["moved", *rest], [*rest, "moved"]) == (1, 1)


def test_past_the_limit_all_between_the_first_difference_and_the_last_is_one_change(monkeypatch):
    monkeypatch.setattr(sequences, "MOST_LINES", 3)
    assert changed(list("abcdef"), list("aXcdYf")) == (4, 4)


def test_hunks_join_near_changes_and_keep_their_context():
    old, new = list("abcdefghijk"), list("abXdeYghiZk")
    groups = hunks(compare(old, new), context=1)
    assert ["".join(new[index] for run in group for index in run.new) for group in groups] == ["bXdeYg", "iZk"]
    assert [len(group) for group in hunks(compare(old, new), context=0)] == [1, 1, 1]
    assert hunks(compare(old, old), context=1) == []
