"""The cost model, against sums done by hand."""

import pytest
from pytest import approx

from keepwarm.prompt import cost
from keepwarm.prompt.cost import Pause, Price
from keepwarm.prompt.usage import Usage

MARKED = Price(input=3, output=15, read=0.3, write=3.75, write_long=6)
AUTOMATIC = Price(input=2, output=8, read=0.2)  # writing costs nothing extra
TIERED = Price(input=2, output=10, read=0.1, above=200_000, then=Price(input=4, output=15, read=0.2))


def test_a_request_is_charged_at_each_of_its_rates():
    usage = Usage(prompt=100_000, read=70_000, written=20_000, output=1_000)
    assert MARKED.cost(usage) == approx(0.03 + 0.021 + 0.075 + 0.015)
    assert MARKED.cost(usage, long=True) == approx(0.03 + 0.021 + 0.12 + 0.015)


def test_a_large_prompt_is_charged_at_the_upper_tier_throughout():
    assert TIERED.cost(Usage(200_000, 0, 0, 1_000)) == approx(0.4 + 0.01)
    assert TIERED.cost(Usage(300_000, 100_000, 0, 1_000)) == approx(0.8 + 0.02 + 0.015)


@pytest.mark.parametrize("usage", [Usage(None, 0, 0, 5), Usage(10, 0, 0, None), Usage(10, None, 0, 5)])
def test_a_missing_count_makes_the_cost_unknown(usage):
    assert MARKED.cost(usage) is None


def test_reads_need_no_count_where_they_have_no_discount():
    assert Price(input=2, output=8).cost(Usage(1_000, None, None, 500)) == approx(0.002 + 0.004)


def test_rent_a_cold_start_and_a_break():
    assert cost.rent(MARKED, 100_000) == approx(0.03)
    assert cost.cold_start(MARKED, 100_000) == approx(0.375)
    assert cost.premium(MARKED, 100_000) == approx(0.345)
    assert cost.premium(MARKED, 100_000, long=True) == approx(0.57)
    assert cost.premium(AUTOMATIC, 100_000) == approx(0.18)


def test_a_long_write_with_no_listed_price_costs_twice_the_input():
    assert cost.cold_start(Price(input=3, output=15, write=3.75), 100_000, long=True) == approx(0.6)


@pytest.mark.parametrize(
    ("price", "long", "affordable"),
    [
        (MARKED, False, 5),  # half of 3.45, at 0.30 each
        (MARKED, True, 9),  # half of 5.70
        (Price(input=1, output=1, read=0.3), False, 3),  # one is affordable, and three is the least
        (Price(input=1, output=1, read=0.01), False, 12),  # the cap
        (Price(input=1, output=1, read=0), False, 12),
        (Price(input=1, output=1, read=0.5), False, 0),  # a renewal costs all that it could save
    ],
)
def test_renewals_cost_less_than_the_miss_that_they_prevent(price, long, affordable):
    assert cost.renewals(price, long) == affordable


LIFETIMES = cost.Lifetimes(short=300, long=3600)
SHORT, RENEWED, LONG = cost.Warming(False, 0), cost.Warming(False, 3), cost.Warming(True, 0)


@pytest.mark.parametrize(
    ("seconds", "warming", "dollars"),
    [
        (300, SHORT, 0),
        (301, SHORT, 0.345),  # all of it is written again
        (500, RENEWED, 0.06),  # renewed at 240 and 480 seconds
        (1020, RENEWED, 0.09),
        (1021, RENEWED, 0.09 + 0.345),  # three renewals, and lost after all
        (1021, LONG, 0.0225),  # the turn's 10,000 new tokens cost 2.25 more
        (3601, LONG, 0.0225 + 0.57),
    ],
)
def test_what_a_pause_costs(seconds, warming, dollars):
    assert cost.through(Pause(seconds, held=100_000, added=10_000), warming, MARKED, LIFETIMES) == approx(dollars)


def test_leaving_wastes_the_renewals_and_loses_nothing_else():
    assert cost.through(Pause(9000, 100_000, 0, returned=False), RENEWED, MARKED, LIFETIMES) == approx(0.09)


def test_a_free_fold_takes_from_the_price_of_an_expiry():
    pause = Pause(600, held=100_000, added=0, foldable=60_000, requests=5)
    assert cost.expiry(pause, MARKED, long=False) == approx(0.138 - 5 * 0.018)
    assert cost.expiry(Pause(600, 100_000, 0, foldable=60_000, requests=50), MARKED, long=False) == 0


@pytest.mark.parametrize(
    ("pause", "best"),
    [
        (Pause(30, 100_000, 40_000), SHORT),
        (Pause(500, 100_000, 40_000), RENEWED),
        (Pause(500, 100_000, 10_000), LONG),
        (Pause(500, 100_000, 10_000, foldable=60_000, requests=50), SHORT),
    ],
)
def test_lifetime_and_renewals_are_chosen_together(pause, best):
    assert cost.cheapest([SHORT, RENEWED, LONG], [pause], MARKED, LIFETIMES) == best


def test_a_request_splits_into_parts_that_add_up_to_its_cost():
    usage = Usage(prompt=100_000, read=70_000, written=20_000, output=1_000)
    parts = cost.split(MARKED, usage, again=25_000)
    assert parts.again == approx(0.075 + 0.015 - 0.0075)  # 20,000 written and 5,000 fresh, less reading them
    assert (parts.intake, parts.rent, parts.output) == approx((0.015, 0.0285, 0.015))
    assert parts.total == approx(MARKED.cost(usage))
    assert cost.split(MARKED, usage, long=0.5).total == approx(0.03 + 0.021 + 0.0975 + 0.015)
    assert cost.split(MARKED, Usage(prompt=100, output=1)) is None


def test_a_discount_applies_to_every_rate():
    large = Usage(prompt=300_000, read=100_000, written=0, output=1_000)
    assert TIERED.scaled(0.5).cost(large) == approx((0.8 + 0.02 + 0.015) / 2)
    assert MARKED.scaled(0.5).writing(long=True) == 3


def test_tokens_move_between_written_and_read():
    usage = Usage(prompt=100, read=10, written=60, output=5)
    assert cost.with_reads(usage, 70) == Usage(prompt=100, read=80, written=0, output=5)
    assert cost.with_reads(usage, -10) == Usage(prompt=100, read=0, written=70, output=5)
