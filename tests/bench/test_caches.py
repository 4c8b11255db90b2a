"""Each simulator against figures worked out from its provider's rules. `say(role, n)` is exactly n tokens."""

import pytest

from keepwarm.bench.caches import SIMULATORS, simulator
from keepwarm.bench.caches.base import ReceivedPrompt, TokenCounts
from keepwarm.errors import ConfigError
from keepwarm.wire.blocks import TURN_TOKENS, blocks, history_key

MINUTE = 60
SHORT = {"cache_control": {"type": "ephemeral"}}
LONG = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
EXPLICIT = {"prompt_cache_options": {"mode": "explicit"}}
TOOLS = [{"type": "function", "function": {"name": "read"}}]


def say(role, tokens, marker=None, word="a", tail=0):
    """A message of `word`s, whose last `tail` tokens are another word."""
    text = f" {word}" * (tokens - TURN_TOKENS - tail) + " z" * tail
    return {"role": role, "content": [{"type": "text", "text": text, **(marker or {})}]}


def user(tokens, marker=None, **options):
    return say("user", tokens, marker, **options)


def chatter(count):
    """`count` messages of 10 tokens, the assistant's first."""
    return [say("user" if number % 2 else "assistant", 10) for number in range(count)]


def provider(name, dialect="chat", **assumed):
    cache = simulator(name, **assumed)

    def send(*history, at=0, reply=(), headers=None, **fields):
        body = {"model": "m", history_key(dialect): list(history), **fields}
        prompt = ReceivedPrompt(dialect, body, blocks(body, dialect), at, headers or {})
        usage = cache.read(prompt)
        cache.store(prompt, blocks({history_key(dialect): list(reply)}, dialect))
        return usage

    return send


class TestAnthropic:
    @pytest.fixture
    def send(self):
        return provider("anthropic", "messages")

    def test_a_step_reads_the_last_entry_and_writes_up_to_its_marker(self, send):
        assert send(user(2000, SHORT)) == TokenCounts(2000, 0, 2000)
        assert send(user(2000), say("assistant", 100), user(300, SHORT), *chatter(2)) == TokenCounts(2420, 2000, 400)

    def test_without_a_marker_nothing_is_read_or_written(self, send):
        send(user(2000, SHORT))
        assert send(user(2000)) == TokenCounts(2000)

    def test_a_common_prefix_that_was_never_marked_is_a_miss(self, send):
        send(say("system", 2000), user(100, SHORT))
        assert send(say("system", 2000), user(100, SHORT, word="b")) == TokenCounts(2100, 0, 2100)

    def test_a_top_level_marker_lands_on_the_last_block(self, send):
        assert send(user(2000), *chatter(2), **SHORT).written == 2020

    @pytest.mark.parametrize(("tokens", "cached"), [(1023, 0), (1024, 1024)])
    def test_the_minimum(self, send, tokens, cached):
        assert (send(user(tokens, SHORT)).written, send(user(tokens, SHORT)).read) == (cached, cached)

    @pytest.mark.parametrize(("between", "read"), [(18, 2000), (19, 0)])
    def test_a_marker_looks_at_twenty_positions_its_own_included(self, send, between, read):
        send(user(2000, SHORT))
        assert send(user(2000), *chatter(between), user(10, SHORT)).read == read

    @pytest.mark.parametrize(("runs_count_once", "read"), [(True, 2000), (False, 0)])
    def test_ten_parallel_calls(self, runs_count_once, read):
        send = provider("anthropic", "messages", runs_count_once=runs_count_once)
        calls = [{"type": "tool_use", "id": f"c{n}", "name": "read", "input": {}} for n in range(10)]
        results = [{"type": "tool_result", "tool_use_id": f"c{n}", "content": "ok"} for n in range(10)]
        send(user(2000, SHORT))
        step = {"role": "assistant", "content": calls}, {"role": "user", "content": results}
        assert send(user(2000), *step, **SHORT).read == read

    def test_reads_renew_an_entry_and_five_idle_minutes_end_it(self, send):
        assert [send(user(2000, SHORT), at=time).read for time in (0, 299, 598, 898)] == [0, 2000, 2000, 0]

    def test_an_entry_found_by_looking_back_is_renewed(self, send):
        send(user(2000, SHORT))
        send(user(2000), *chatter(2), at=200, **SHORT)
        assert send(user(2000, SHORT), at=400).read == 2000

    def test_writes_are_split_at_the_last_long_marker_and_only_that_part_lasts(self, send):
        request = say("system", 1500, LONG), user(500, SHORT)
        assert send(*request) == TokenCounts(2000, 0, 2000, 1500)
        assert send(*request, at=59 * MINUTE) == TokenCounts(2000, 1500, 500, 0)

    @pytest.mark.parametrize(
        ("change", "read"),
        [
            ({"max_tokens": 5, "temperature": 1}, 2000),
            ({"tool_choice": {"type": "none"}}, 1500),
            ({"speed": "fast"}, 0),
            ({"output_config": {"effort": "low"}}, 0),
            ({"model": "other"}, 0),
        ],
    )
    def test_what_a_setting_resets(self, send, change, read):
        request = say("system", 1500, SHORT), user(500, SHORT)
        send(*request)
        assert send(*request, **change).read == read

    def test_the_first_image_resets_the_messages(self, send):
        request = say("system", 1500, SHORT), user(500, SHORT)
        send(*request)
        assert send(*request, {"role": "user", "content": [{"type": "image", "source": {}}]}).read == 1500


class TestOpenAI:
    @pytest.fixture
    def send(self):
        return provider("openai", "responses")

    def test_the_end_of_the_latest_user_message_is_written_unasked(self, send):
        assert send(user(2001)) == TokenCounts(2001, 0, 2001)
        assert send(user(2001), *chatter(2)) == TokenCounts(2021, 2001, 20)

    def test_extending_a_message_loses_it(self, send):
        send(user(2000))
        assert send(user(2010, tail=10)).read == 0

    @pytest.mark.parametrize(("marker", "read"), [(None, 0), (BREAKPOINT, 1500)])
    def test_conversations_share_their_opening_only_if_it_is_marked(self, send, marker, read):
        send(say("developer", 1500, marker), user(100))
        assert send(say("developer", 1500, marker), user(100, word="b")).read == read

    @pytest.mark.parametrize(("turns", "read"), [(20, 2000), (21, 0)])
    def test_twenty_earlier_ends_are_checked(self, send, turns, read):
        send(user(2000))
        assert send(user(2000), *chatter(2 * turns)).read == read

    def test_explicit_mode_needs_markers_and_needs_old_ones_to_stay(self, send):
        assert send(user(2000), **EXPLICIT).written == 0
        assert send(user(2000, BREAKPOINT), **EXPLICIT).written == 2000
        assert send(user(2000), user(10, BREAKPOINT), **EXPLICIT).read == 0
        assert send(user(2000, BREAKPOINT), user(20, BREAKPOINT), **EXPLICIT).read == 2000

    def test_lifetimes(self, send):
        assert [send(user(2000), at=minutes * MINUTE).read for minutes in (0, 29, 60)] == [0, 2000, 0]
        assert send(user(3000), prompt_cache_options={"ttl": "12h"}) == TokenCounts(3000, 0, 3000, 3000)
        assert send(user(3000), at=700 * MINUTE).read == 3000

    def test_the_cache_key_partitions(self, send):
        assert [send(user(2000), prompt_cache_key=key).read for key in "aba"] == [0, 0, 2000]


class TestDeepSeek:
    def test_the_next_turn_reads_the_input_and_the_output(self):
        send, reply = provider("deepseek"), say("assistant", 300)
        send(user(1000), reply=[reply])
        assert send(user(1000), reply, user(50)) == TokenCounts(1350, 1280)
        assert send(user(1000), say("assistant", 300, word="b"), user(50)).read == 896

    def test_a_common_prefix_hits_only_the_third_time(self):
        send = provider("deepseek")
        assert [send(say("system", 1000), user(50, word=word)).read for word in "bcd"] == [0, 0, 896]

    def test_the_same_holds_within_one_message(self):
        send = provider("deepseek")
        document = " a" * 997
        assert [send({"role": "user", "content": f"{document} {w * 5}"}).read for w in "bcd"] == [0, 0, 896]

    def test_units_at_intervals(self):
        send = provider("deepseek", interval=512)
        assert [send(say("system", 1000), user(50, word=word)).read for word in "bc"] == [0, 512]

    @pytest.mark.parametrize(
        "change", [{"tool_choice": "none"}, {"user_id": "u"}, {"reasoning_effort": "max"}, {"at": 121 * MINUTE}]
    )
    def test_what_loses_the_cache(self, change):
        send = provider("deepseek")
        assert [send(user(1000), tools=TOOLS, **fields).read for fields in ({}, {}, change)] == [0, 896, 0]


class TestQwen:
    @pytest.fixture
    def send(self):
        return provider("qwen")

    @pytest.mark.parametrize(("between", "read"), [(18, 2000), (19, 0)])
    def test_a_marker_looks_back_twenty_blocks(self, send, between, read):
        send(user(2000, SHORT))
        assert send(user(2000), *chatter(between), user(10, SHORT)).read == read

    def test_only_the_last_four_markers_count(self, send):
        send(user(2000, SHORT), *[user(10, SHORT)] * 4)
        assert send(user(2000, SHORT)).read == 0

    def test_an_entry_is_renewed_only_by_its_own_marker(self, send):
        send(user(2000, SHORT))
        assert send(user(2000), user(10, SHORT), at=200).read == 2000
        assert send(user(2000, SHORT), at=400).read == 0

    def test_asking_for_an_hour_writes_a_short_entry_again(self, send):
        send(user(2000, SHORT))
        assert send(user(2000, LONG)) == TokenCounts(2000, 0, 2000, 2000)
        assert send(user(2000, SHORT), at=10 * MINUTE).read == 2000
        assert send(user(2000, SHORT), at=50 * MINUTE).read == 2000

    def test_marked_and_unmarked_requests_do_not_share(self, send):
        assert [send(user(2000, marker)).read for marker in (SHORT, None, None)] == [0, 0, 1920]


@pytest.mark.parametrize(
    ("name", "assumed", "common", "total", "read"),
    [
        ("prefix", {}, 777, 900, 777),
        ("glm", {}, 777, 900, 768),
        ("qwen-implicit", {}, 1023, 2000, 0),
        ("qwen-implicit", {}, 1200, 2000, 1152),
        ("openai-automatic", {}, 1023, 2000, 0),
        ("openai-automatic", {}, 5000, 6000, 4992),
        ("openai-automatic", {"step": 2048}, 5000, 6000, 4096),
        ("gemini", {}, 8000, 11000, 8000),
        ("gemini", {}, 8000, 8100, 6050),
        ("gemini", {}, 6000, 6100, 0),
        ("gemini", {"fresh_tail": 0}, 6000, 6100, 6000),
        ("kimi", {}, 1000, 1100, 768),
        ("vllm", {}, 1000, 1100, 992),
        ("vllm", {}, 1024, 1024, 1008),
        ("sglang", {}, 1000, 1100, 1000),
        ("sglang", {}, 1024, 1024, 1023),
        ("llamacpp", {}, 1000, 1100, 1000),
        ("ollama", {}, 1024, 1024, 1023),
    ],
)
def test_what_an_automatic_cache_makes_of_a_common_prefix(name, assumed, common, total, read):
    send = provider(name, **assumed)
    assert send(user(total)).read == 0
    assert send(user(total, tail=total - common)).read == read


@pytest.mark.parametrize(
    ("name", "fields", "minutes"),
    [
        ("glm", {}, 5),
        ("gemini", {}, 5),
        ("kimi", {}, 5),
        ("kimi", {"prompt_cache_options": {"ttl": "1h"}}, 60),
        ("openai-automatic", {}, 5),
        ("openai-automatic", {"prompt_cache_retention": "24h"}, 30),
        ("ollama", {}, 5),
    ],
)
def test_an_automatic_cache_lives_from_its_last_use(name, fields, minutes):
    send, life = provider(name), minutes * MINUTE
    hits = [send(user(9000), at=time, **fields).read > 0 for time in (0, life - 1, 2 * life - 2, 3 * life)]
    assert hits == [False, True, True, False]


def test_kimi_bills_new_whole_chunks_as_writes():
    send = provider("kimi")
    assert send(user(1000)) == TokenCounts(1000, 0, 768)
    assert send(user(1000), user(600), prompt_cache_options={"ttl": "1h"}) == TokenCounts(1600, 768, 768, 768)


@pytest.mark.parametrize(("name", "read"), [("sglang", 1100), ("vllm", 1088), ("llamacpp", 1100), ("prefix", 1000)])
def test_local_engines_keep_their_own_reply(name, read):
    send, reply = provider(name), say("assistant", 100)
    send(user(1000), reply=[reply])
    assert send(user(1000), reply, user(10)).read == read


def test_a_full_engine_drops_the_tail_of_its_least_recently_used_prompt():
    send = provider("vllm", capacity=1500)
    first = user(800), user(400)
    send(*first)
    send(user(500, word="b"))
    assert send(*first).read == 800
    assert send(*first, cache_salt="s").read == 0


@pytest.mark.parametrize(("slots", "read"), [(1, 0), (2, 999)])
def test_two_conversations_need_two_llama_cpp_slots(slots, read):
    send = provider("llamacpp", slots=slots)
    assert [send(user(1000, word=word)).read for word in "abab"] == [0, 0, read, read]


def test_ollama_drops_the_oldest_messages_and_the_prefix_with_them():
    send = provider("ollama")
    history = say("system", 1000), user(2000), say("assistant", 500), user(500)
    assert send(*history).prompt == 4000
    assert send(*history, *chatter(10)) == TokenCounts(2100, 1000)


class TestOpenRouter:
    def hits(self, gap, **fields):
        send = provider("openrouter:deepseek", endpoints=10**6)
        return [send(user(1000), at=step * gap, **fields).read for step in range(3)]

    def test_a_conversation_keeps_its_endpoint_for_ten_idle_minutes(self):
        assert self.hits(9 * MINUTE, session_id="s") == [0, 896, 896]
        assert self.hits(11 * MINUTE, session_id="s") == [0, 0, 0]

    def test_a_pin_outlasts_a_pause(self):
        assert self.hits(11 * MINUTE, provider={"order": ["deepseek"]}) == [0, 896, 896]

    @pytest.mark.parametrize(("fields", "read"), [({}, 0), ({"headers": {"x-session-id": "s"}}, 960)])
    def test_a_rewritten_opening_moves_a_conversation_that_has_no_id(self, fields, read):
        send = provider("openrouter:glm", endpoints=10**6, step=64)
        assert [send(say("system", 1000), user(10, word=word), **fields).read for word in "ab"] == [0, read]


@pytest.mark.parametrize("name", SIMULATORS)
def test_every_simulator_serves_most_of_a_growing_conversation(name):
    send = provider(name)
    history = [say("system", 100), user(30_000)]
    send(*history, tools=TOOLS, **SHORT)
    for _ in range(3):
        usage = send(*history, tools=TOOLS, **SHORT)
        assert 0.9 * usage.prompt < usage.read <= usage.prompt - usage.written
        history += [] if name == "ollama" else chatter(2)


@pytest.mark.parametrize(
    ("name", "assumed", "words"),
    [
        ("claude", {}, "Choose from: natural"),
        ("glm:kimi", {}, "no cache simulator"),
        ("openrouter:claude", {}, "no cache simulator 'claude'"),
        ("glm", {"steps": 1}, "It has: step, minimum"),
        ("glm", {"step": "0"}, "the default is 128"),
        ("glm", {"lifetime": "5m"}, "lifetime cannot be '5m'"),
        ("vllm", {"capacity": -1}, "0 or more"),
    ],
)
def test_a_wrong_name_or_assumption_says_what_is_allowed(name, assumed, words):
    with pytest.raises(ConfigError, match=words):
        simulator(name, **assumed)
