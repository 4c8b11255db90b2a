import random

from keepwarm.sequences import common_ends, common_start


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
