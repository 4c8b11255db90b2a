"""Codex's .rules files."""

import pytest
from switching.setups import found, notices, results, shell

from harness import breaks
from keepwarm.config.load import load
from keepwarm.errors import ConfigError

RULES = """
# Nothing here may be forbidden by accident.
host_executable(name = "touch", paths = ["/usr/bin/touch"])
prefix_rule(
    pattern = ["touch", ["a", "two words"]],  # either
    decision = "forbidden",
    justification = "Use mkdir.",
    match = ["touch a"],
)
prefix_rule(["mkdir", "-p"], "prompt")
prefix_rule(pattern=["touch", "granted"], decision="allow")
"""


@pytest.mark.parametrize("whose", ["the user's", "the untrusted repository's"])
async def test_forbidding_and_prompting_rules_hold_and_allowing_ones_are_named(project, server, top, whose):
    folder = project.home if whose == "the user's" else top
    path = project.write(folder / ".codex/rules/default.rules", RULES)
    commands = "touch a", "true && touch a b", "touch 'two words'", "env X=1 /usr/bin/touch a", "touch ab"
    *refused, _ = await results(project, *map(shell, commands))
    assert all("forbids" in result and "default.rules" in result for result in refused), refused
    assert 'Its reason: "Use mkdir."' in refused[0]
    assert [path.name for path in project.root.iterdir()] == ["ab"]
    assert breaks(server) == []

    allowed = {"permissions.allow": ["shell(mkdir *)"]}
    asked = await results(project, shell("mkdir -p x"), shell("touch granted"), flags=allowed, yes=False)
    assert all("needs approval" in result for result in asked)
    assert found(project)[path].state == "in part" and "1 allow rule" in notices(project)[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(project, encoding):
    project.write(".codex/rules/a.rules", RULES.replace("\n", "\r\n").encode(encoding))
    rules = load(project.root, project.env).codex.rules
    assert [rule.pattern for rule in rules] == ["touch a *", "touch two words *", "mkdir -p *"]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ('prefix_rule(pattern=["rm"], decision="forbidden"', "not valid Starlark"),
        ('for x in ["rm"]:\n  prefix_rule(pattern=[x], decision="forbidden")', "not a plain prefix_rule"),
        ('NO = "forbidden"\nprefix_rule(pattern=["rm"], decision=NO)', "line 1"),
        ('RM = ["rm"]\nprefix_rule(pattern=RM, decision="forbidden")', "computed"),
        ('prefix_rule(pattern="rm -rf", decision="forbidden")', "pattern"),
        ('prefix_rule(pattern=["rm", []], decision="forbidden")', "pattern"),
        ('prefix_rule(pattern=["rm"], decision="Forbidden")', "decision"),
        ('prefix_rule(pattern=["rm"], decison="forbidden")', "decison"),
        ('prefix_rule(pattern=[%s], decision="forbidden")' % ('["a", "b"], ' * 40), "more than 1,000"),
    ],
)
def test_a_forbidding_rule_that_cannot_be_understood_stops_the_start(project, written, cause):
    project.write(".codex/rules/a.rules", written)
    with pytest.raises(ConfigError, match=rf"a\.rules cannot be read.*{cause}"):
        load(project.root, project.env)


def test_any_other_fault_is_named_and_nothing_in_the_file_is_run(project):
    first = 'open("ran", "w")\nprefix_rule(pattern=["rm"], decision="forbidden")'
    partly, broken = project.write(".codex/rules/a.rules", first), project.write(".codex/rules/b.rules", "(")
    files = found(project)
    assert "deny shell(rm *)" in files[partly].why and "line 1, since it is not a plain" in files[partly].why
    assert not files[broken].used and "not valid Starlark" in files[broken].why
