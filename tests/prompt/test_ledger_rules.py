"""What a read says, given what the model already holds. Each test is one rule."""

from prompt.story import Story, headers, lines_of

from keepwarm.prompt.entries import Seen, Shown

CHANGED = "[This file has changed since you last saw it.]"


def having_read(count=300):
    story = Story(lines_of(count))
    story.read()
    return story


def test_held_lines_are_pointed_at_and_the_rest_are_sent():
    story = Story(lines_of(100))
    first = story.read(11, 60)
    second = story.read()
    assert headers(second) == [
        "[lines 1-10 of 100]",
        "[lines 11-60 unchanged: you have them above]",
        "[lines 61-100 of 100]",
    ]
    assert second.needs == (first.id,)


def test_a_short_run_is_sent_again():
    story = Story(lines_of(100))
    story.read(50, 52)
    assert headers(story.read()) == ["[lines 1-100 of 100]"]


def test_a_pointer_gives_the_numbers_under_which_the_model_saw_the_lines():
    story = having_read()
    story.edit(3, 1, lines_of(6, "new"))
    assert headers(story.read(200, 229)) == ["[lines 200-229 unchanged: you have them above as lines 195-224]"]
    story.edit(20, 2, [])
    assert headers(story.read(200, 229)) == ["[lines 200-229 unchanged: you have them above as lines 197-226]"]


def test_the_new_text_of_an_edit_is_held_unless_it_is_only_part_of_a_line():
    story = having_read()
    story.edit(10, 1, lines_of(20, "new"), keeps_first=True)
    assert headers(story.read(10, 29)) == [
        "[lines 10-10 of 319]",
        "[lines 11-29 unchanged: you have them above, from your edit of lines 11-29]",
    ]


def test_a_number_that_has_been_used_for_other_text_is_not_pointed_at():
    story = Story(lines_of(100))
    story.read(51, 100)
    story.edit(1, 0, lines_of(10, "new"))
    story.read(51, 60)  # these numbers now stand for the former lines 41-50
    assert headers(story.read(61, 110)) == [
        "[lines 61-70 of 110]",
        "[lines 71-110 unchanged: you have them above as lines 61-100]",
    ]


def test_what_would_take_many_small_pointers_is_sent_again():
    story = having_read(120)
    for line in range(10, 120, 10):
        story.edit(line, 1, [f"changed {line}"])
    assert headers(story.read()) == ["[lines 1-120 of 120]"]


def test_a_changed_file_comes_back_as_its_changes_even_outside_the_range():
    story = having_read()
    story.lines[249:250] = ["the user's", "two lines"]
    result = story.read(1, 20)
    assert headers(result) == [
        CHANGED,
        "[lines 1-20 unchanged: you have them above]",
        "[lines 21-249 unchanged]",
        "[lines 250-251 of 301]",
        "[lines 252-301 unchanged, formerly lines 251-300]",
    ]
    assert "the user's\ntwo lines" in result.text


def test_a_change_to_lines_that_were_never_held_is_no_news():
    story = Story(lines_of(300))
    story.read(1, 50)
    story.lines[249] = "the user's"
    assert "the user's" not in story.read(1, 20).text


def test_a_revert_after_an_edit_of_a_changed_file_shows_that_the_edit_is_gone():
    story = having_read()
    story.lines.append("appended by a command")
    story.edit(40, 1, ["the model's"])
    story.lines = lines_of(300)
    result = story.read()
    assert headers(result)[:2] == [CHANGED, "[It is back to an earlier state: your last change to it is gone.]"]
    assert f"[lines 40-40 of 300]\n{story.lines[39]}" in result.text
    assert CHANGED not in story.read(1, 20).text


def test_an_edit_of_a_changed_file_does_not_make_that_change_known():
    story = having_read()
    story.lines[0] = "the user's"
    story.edit(40, 1, ["the model's"])
    assert story.ledger.memory("a").is_stale(story.digest)
    assert "the user's" in story.read(100, 120).text


def test_an_edit_alone_is_no_read():
    story = Story(lines_of(50))
    story.edit(5, 1, ["changed"])
    assert not story.ledger.memory("a").was_read


def test_folded_lines_are_sent_again_but_the_file_is_still_known():
    story = having_read()
    story.command(1)
    story.fold()
    assert story.ledger.memory("a").was_read
    assert headers(story.read(1, 50)) == ["[lines 1-50 of 300]"]


def test_a_rewind_forgets_what_was_read_since():
    story = having_read()
    assert story.read(1, 50).needs
    story.history.rewind(1)
    assert not story.ledger.memory("a").was_read
    assert headers(story.read(1, 50)) == ["[lines 1-50 of 300]"]


def test_an_attached_file_is_held():
    story = Story(lines_of(40))
    seen = Seen("a", story.digest, 40, shown=(Shown(row=1, line=1, count=40),))
    message = story.history.user("\n".join(["See this:", *story.lines]), files=[seen])
    assert story.read().needs == (message.id,)
