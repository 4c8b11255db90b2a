import re
import sys

import keepwarm.cli.headless  # noqa: F401
from keepwarm import regex


def test_a_lazy_pattern_acts_as_a_compiled_one():
    pattern = regex.lazy("a(b)", re.IGNORECASE)
    assert (pattern.sub(r"\1", "AB ab"), pattern.match("x"), pattern.pattern) == ("B b", None, "a(b)")


def test_every_lazy_pattern_of_a_start_compiles():
    modules = [module for name, module in sys.modules.items() if name.startswith("keepwarm.")]
    values = [value for module in modules for value in vars(module).values()]
    patterns = [value for value in values if type(value) is type(regex.lazy(""))]
    assert len(patterns) > 20 and all(pattern.groups >= 0 for pattern in patterns)
