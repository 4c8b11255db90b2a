"""Generated text that weighs what real text does. The same seed always gives the same text."""

import tomllib
from functools import cache
from random import Random

from msgspec import Struct

from keepwarm.bench import data

_JOINTS = ("_", "_", ".", " ", " ", " = ", "(", ", ", ") ", ": ")  # between the words of a line of code


class Vocabulary(Struct, frozen=True):
    english: list[str]
    nouns: list[str]
    verbs: list[str]


@cache
def vocabulary() -> Vocabulary:
    lists = tomllib.loads(data.FOLDER.joinpath("words.toml").read_text("utf-8"))
    return Vocabulary(**{kind: words.split() for kind, words in lists.items()})


def prose(seed: str, words: int) -> str:
    if not words:
        return ""
    chosen = Random(seed).choices(vocabulary().english, k=words)
    return " ".join(chosen).capitalize() + "."


def code_line(seed: str, length: int) -> str:
    """Exactly `length` characters, with no space at either end and none that JSON would escape."""
    chance = Random(seed)
    line = ""
    while len(line) < length:
        line += chance.choice(vocabulary().nouns) + chance.choice(_JOINTS)
    return line[:length].rstrip().ljust(length, ";")


def name(chance: Random) -> str:
    """A variable's name, of up to three words."""
    return "_".join(chance.sample(vocabulary().nouns, chance.randint(1, 3)))


def python_module(seed: str) -> str:
    """Some 200 lines of valid Python that compute nothing of use, but about which a question has an answer."""
    chance = Random(seed)
    constants = [name(chance).upper() for _ in range(4)]
    lines = [f'"""{prose(seed, 12)}"""', ""]
    lines += [f"{constant} = {chance.randint(2, 500)}" for constant in constants]
    for verb in chance.sample(vocabulary().verbs, chance.randint(9, 15)):
        lines += ["", "", *_function(chance, verb, constants)]
    return "\n".join(lines) + "\n"


def _function(chance: Random, verb: str, constants: list[str]) -> list[str]:
    title = f"{verb}_{name(chance)}"
    variables = chance.sample(vocabulary().nouns, chance.randint(2, 4))
    parameters = ", ".join(f"{variable}: float" for variable in variables)
    lines = [f"def {title}({parameters}) -> float:", f'    """{prose(title, chance.randint(8, 18))}"""']
    for _ in range(chance.randint(3, 8)):
        result = name(chance)
        lines += [f"    {line}" for line in _statement(chance, result, variables, chance.choice(constants))]
        variables.append(result)
    return [*lines, f"    return round({variables[-1]}, {chance.randint(0, 4)})"]


def _statement(chance: Random, result: str, variables: list[str], constant: str) -> list[str]:
    """Lines that give `result` a value."""
    first, second = chance.sample(variables, 2)
    number = chance.randint(2, 99)
    forms = [
        [f"{result} = {first} * {number} + {second} / {constant}"],
        [f"{result} = max({first} - {second}, {constant})  # {prose(result, 6)}"],
        [f"if {first} > {constant}:", f"    return {second} - {number}", f"{result} = {first} / {second}"],
        [f"{result} = 0.0", f"for step in range({number}):", f"    {result} += min({first}, step * {second})"],
        [
            f"if {first} < {second}:",
            f'    raise ValueError(f"{first} is {{{first}}}, which is less than {second}")',
            f"{result} = {first} - {second}",
        ],
    ]
    return chance.choice(forms)
