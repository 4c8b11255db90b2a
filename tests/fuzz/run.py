"""One target under atheris: `python -m fuzz.run TARGET [libFuzzer's arguments]`."""

import json
import sys
from contextlib import suppress
from random import Random

import atheris

with atheris.instrument_imports(include=["keepwarm"]):
    from fuzz.targets import TARGETS, seeds

    import keepwarm.permissions.commands  # noqa: F401 (the policy would load it too late to be instrumented)

ODD = [None, True, 0, -1, 3, 1.5, 1e308, 10**30, float("nan"), float("inf"), "", "x", "\ud83d", [], [1], [{}], {}]


def mutate(data, most, seed):
    """Changed bytes seldom leave JSON valid, so most of the time one value on one line is changed instead."""
    random = Random(seed)
    if random.random() < 0.3:  # or scraps that are refused at their first byte crowd the whole inputs out
        data = random.choice(seeds(sys.argv[1])).read_bytes()
    lines = data.split(b"\n")
    index = random.choice([n for n, line in enumerate(lines) if b"{" in line] or [0])
    before, brace, rest = lines[index].partition(b"{")
    with suppress(ValueError, IndexError, RecursionError):
        if random.random() < 0.8:
            value = json.loads(brace + rest)
            places = list(_places(value))
            (owner, key), (other, other_key) = random.choice(places), random.choice(places)
            owner[key] = json.loads(json.dumps(other[other_key])) if random.random() < 0.2 else random.choice(ODD)
            if random.random() < 0.15:
                del owner[key]
            lines[index] = before + json.dumps(value).encode()
            return b"\n".join(lines)[:most]
    return atheris.Mutate(data, most)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


if __name__ == "__main__":
    atheris.Setup([sys.argv[0], *sys.argv[2:]], TARGETS[sys.argv[1]], custom_mutator=mutate)
    atheris.Fuzz()
