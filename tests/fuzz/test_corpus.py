"""The fuzzer's seeds, and each input with which it once found a fault, run without the fuzzer.

A seed's name has an extension, and a finding's has none.
"""

import pytest
from fuzz.targets import TARGETS, seeds


@pytest.mark.parametrize(
    ("target", "seed"),
    [pytest.param(target, seed, id=f"{target}/{seed.name}") for target in TARGETS for seed in seeds(target)],
)
def test_an_input_is_taken_or_refused_with_a_message(target, seed):
    taken = TARGETS[target](seed.read_bytes())
    if seed.suffix:  # a seed that has gone stale would lead the fuzzer nowhere
        assert taken == (seed.stem != "error")
