"""When the context policy folds, and when it compacts."""

import pytest
from prompt.story import Story

from keepwarm.prompt import cost, policy
from keepwarm.prompt.cost import Price
from keepwarm.prompt.entries import Thought
from keepwarm.prompt.policy import CompactNow, Conditions, FoldNow, NoRoom

PRICE = Price(input=1, output=5, read=0.1)
THOUGHT = Thought("Hm.", {"signature": "s"})


def long_story(*before):
    story = Story()
    for _ in range(40):
        story.command(100, *before)
    return story


def conditions(story, price=PRICE, **given):
    usual = {"in_use": story.history.tokens, "window": 1_000_000, "limit": 850_000, "price": lambda: price}
    return Conditions(**usual | given)


def why(story, **given):
    decision = policy.decide(story.history, conditions(story, **given))
    return decision.why if isinstance(decision, FoldNow) else decision


def price_at_which_the_rent_is(times, story):
    plan = policy.foldable(story.history, conditions(story))
    price = Price(input=1 + plan.rent / plan.rewritten / times, output=5, read=1)
    assert cost.rent(price, plan.rent) == pytest.approx(times * cost.premium(price, plan.rewritten))
    return price


@pytest.mark.parametrize(("between_turns", "times"), [(True, 2), (False, 4)])
def test_a_fold_waits_for_twice_its_price_and_within_a_turn_four_times(between_turns, times):
    story = long_story()
    if between_turns:
        story.answer()
    assert why(story, price=price_at_which_the_rent_is(times * 0.99, story)) is None
    assert why(story, price=price_at_which_the_rent_is(times * 1.01, story)) == "rent"


def test_a_cold_cache_makes_it_free():
    story = long_story()
    too_dear = price_at_which_the_rent_is(0.01, story)
    assert why(story, price=too_dear) is None
    assert why(story, price=too_dear, cold=True) == "cold"


def test_a_small_context_and_the_policy_keep_are_left_alone():
    story = long_story()
    assert why(story, cold=True, in_use=39_999) is None
    assert why(story, cold=True, thrifty=False) is None


def test_bound_reasoning_puts_a_fold_off_until_the_next_turn_or_200_000_tokens():
    story = long_story(THOUGHT)
    assert why(story, cold=True, bound=True, in_use=200_000) is None
    assert why(story, cold=True, bound=True, in_use=200_001) == "cold"
    story.answer()
    assert why(story, cold=True, bound=True) == "cold"


def test_a_window_too_small_for_the_spared_steps_is_folded_with_fewer_of_them():
    story = Story()
    for _ in range(5):
        newest = story.command(340)
    assert 4_000 < newest.tokens < 5_500
    assert why(story, window=30_000, limit=21_000) == "window"


def test_a_full_window_is_folded_if_that_is_enough_and_otherwise_compacted():
    story = long_story(THOUGHT)
    assert why(story, limit=40_000, thrifty=False, bound=True) == "window"
    assert why(story, limit=10_000) == CompactNow()
    assert why(story, limit=5) == NoRoom()
