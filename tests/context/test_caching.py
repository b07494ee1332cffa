"""The prefix before the cache marker only grows, and the estimate learns from usage."""

from itertools import pairwise

import pytest

from pipeline.context.build import publish
from tests.support.chat import Chat, as_object
from tests.support.requests import blocks, cached_prefix, sendable, shown


def test_between_rare_compactions_each_request_starts_with_the_last_prefix():
    chat, contexts = Chat(), []
    for number in range(100):
        contexts.append(chat.user(f"Is the blue kettle, code KT-{7000 + number}, in stock?"))
        chat.bot("It is, and it ships today.")
    assert all(context.recalled for context in contexts[50:])
    breaks = 0
    for last, this in pairwise(contexts[50:]):
        if cached_prefix(this)[: len(cached_prefix(last))] != cached_prefix(last):
            assert this.summary != last.summary
            breaks += 1
    assert 0 < breaks <= 7


def test_markers_sit_on_the_system_prompt_and_before_recall():
    chat = Chat(system="Be brief.")
    chat.user("The desk is walnut.")
    chat.small_talk(13)
    context = sendable(chat.user("Was it walnut?"))
    assert context.recalled and "cache_control" in context.request["system"][0]
    marked = [block["text"] for block in blocks(context) if "cache_control" in block]
    assert marked == ["Was it walnut?"]


def test_the_prefix_grows_through_parallel_calls_and_stays_within_a_markers_reach():
    chat, ids = Chat(), [f"c{number}" for number in range(12)]
    before = chat.user("Look them all up.")
    chat.call(*ids)
    for call_id in ids:
        context = chat.result(call_id)
    assert cached_prefix(sendable(context))[:1] == cached_prefix(before)
    marked = [index for index, block in enumerate(blocks(context)) if "cache_control" in block]
    assert marked == [0, 24]


def billed(chat, rate, hidden):
    """Each request's size, to a provider that counts `rate` tokens for one of ours."""
    sizes = []
    for number in range(40):
        chat.user(f"Tell me more about item {number}. " * 5)
        context = as_object(publish(chat.session).context)
        sizes.append(round(context.tokens / chat.session.scale * rate))
        usage = {"input_tokens": hidden, "cache_read_input_tokens": sizes[-1], "output_tokens": 9}
        chat.bot("It is a fine item. " * 5, reply_to=context.reply_to, usage=usage)
    return sizes


@pytest.mark.parametrize("hidden", [0, 5000])
@pytest.mark.parametrize("rate", [0.75, 1.6])
def test_usage_corrects_the_estimate_whatever_tools_it_also_covers(rate, hidden):
    sizes = billed(Chat(strategy="budget", budget=2000), rate, hidden)
    assert max(sizes) <= 2000
    assert sizes[-1] > 1750


def test_a_named_tokenizer_is_trusted_over_usage(real_count):
    chat = Chat(strategy="budget", budget=500, tokenizer="named", count=real_count)
    billed(chat, 2, 0)
    assert chat.session.scale == 1
    assert 400 < real_count(shown(chat.context)) <= 500
