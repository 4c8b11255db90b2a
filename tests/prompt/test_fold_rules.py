"""What a fold changes, and what it may not. Each test is one rail."""

import pytest
from msgspec.structs import replace
from prompt.story import Story, headers, lines_of

from keepwarm.prompt import fold
from keepwarm.prompt.entries import Reply, Text, Thought

CARRIES = "[Later reads point at these lines of it, as they were then:]"


def test_a_stub_says_what_it_stands_for():
    story = Story(lines_of(200))
    read, command = story.read(), story.command(90, error=True, gist='exit 1, "2 failed"')
    newest = story.command(90)
    story.fold()
    assert story.now(read).text == "[201-line read output, a lines 1-200: recall(3)]"
    assert story.now(command).text == '[90-line shell error, exit 1, "2 failed": recall(5)]'
    assert story.now(newest) == newest


def test_bulky_arguments_fold_and_the_result_of_an_edit_stays():
    story = Story(lines_of(200))
    edit = story.edit(5, 30, lines_of(30, "new"))
    story.command(1)
    story.fold()
    assert story.now(edit).text == "Edited line 5"
    assert story.history.entries[1].calls[0].arguments.endswith('"folded":"recall(3)"}')


def test_small_results_are_left_alone():
    story = Story()
    small, large = story.command(15), story.command(30)
    story.command(1)
    assert small.tokens < 300 < large.tokens - 20
    story.fold()
    assert (story.now(small).folded, story.now(large).folded) == (False, True)


def test_prose_the_users_words_and_what_is_in_force_are_never_touched():
    story = Story()
    replaced = story.command(90, Text("Prose. " * 400), lasting="plan")
    kept = [story.command(90, lasting="plan"), story.command(90, quotes_user=True), story.command(1)]
    story.fold()
    assert [story.now(result) for result in kept] == kept
    assert story.now(replaced).folded and story.history.entries[1].text == "Prose. " * 400


def test_both_the_newest_steps_and_the_newest_tokens_are_spared():
    story = Story()
    results = [story.command(90) for _ in range(20)]

    def folded(**rails):
        return fold.plan(story.history, fold.Rails(**rails)).results

    assert folded(spared_tokens=0, spared_steps=10) == 10
    assert folded(spared_tokens=14.1 * results[0].tokens, spared_steps=10) == 5


def test_a_stub_carries_what_a_spared_read_points_at_and_says_what_is_outdated():
    story = Story(lines_of(200))
    first = story.read()
    story.read(10, 30)
    story.edit(30, 1, ["changed"])
    story.fold(spared_steps=2)
    assert headers(story.now(first))[1:] == [
        CARRIES,
        "[lines 10-29 of 200]",
        "[outdated lines 30-30, which have since been changed]",
    ]


def test_a_second_fold_takes_the_carried_lines_and_describes_the_result_as_it_first_was():
    story = Story(lines_of(200))
    first, pointer = story.read(), story.read(10, 60)
    story.fold()
    assert not story.read(10, 60).needs  # or the stub could never go
    story.fold()
    assert story.now(first).text == "[201-line read output, a lines 1-200: recall(3)]"
    assert story.now(pointer).folded and not story.now(pointer).needs


def test_an_edit_that_is_pointed_at_stays_whole():
    story = Story(lines_of(200))
    story.command(90)
    edit = story.edit(5, 1, lines_of(60, "new"))
    assert story.read(5, 64).needs == (edit.id,)
    story.fold()
    assert story.now(edit) == edit


def test_a_pointer_of_the_first_release_keeps_all_that_it_needs():
    story = Story(lines_of(200))
    story.command(90)
    first = story.read()
    story.step("read", {}, "[lines 1-200 unchanged]", seen=replace(first.seen, shown=()), needs=(first.id,))
    assert story.fold().results == 1
    assert story.now(first) == first


def test_bound_reasoning_goes_from_the_first_change_on():
    story = Story()
    thought = Thought("Hm.", {"signature": "s"})
    for lines in (1, 90, 1):
        story.command(lines, thought)
    story.history.rewrite(fold.plan(story.history, fold.Rails(0, 1), bound=True).rewrite)
    assert [bool(entry.thoughts) for entry in story.history.entries if isinstance(entry, Reply)] == [True, True, False]


def rent_story():
    """A large result, and then five requests that held it."""
    story = Story()
    story.command(90)
    for _ in range(5):
        story.command(1)
    return story


@pytest.mark.parametrize("spared_steps", [1, 5])
def test_the_rent_is_what_past_requests_read_of_what_would_go(spared_steps):
    plan = fold.plan(rent_story().history, fold.Rails(spared_tokens=0, spared_steps=spared_steps, least_context=0))
    assert plan.rent == 4 * plan.saved  # the first of the five wrote it


def test_requests_with_a_small_context_add_no_rent():
    history = rent_story().history
    last_request = history.tokens - sum(entry.tokens for entry in history.entries[-2:])
    plan = fold.plan(history, fold.Rails(spared_tokens=0, spared_steps=1, least_context=last_request))
    assert plan.rent == plan.saved
