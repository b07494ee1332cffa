"""What each strategy keeps, and how a session changes its own settings."""

import pytest

from tests.support.chat import Chat
from tests.support.requests import STRATEGIES, quoted, sendable, shown, texts


def talk(chat, rounds):
    """Returns what was said, ending in a question."""
    said = []
    for number in range(rounds):
        said += [f"question {number}", f"answer {number}"]
        chat.user(said[-2])
        chat.bot(said[-1])
    chat.user("and?")
    return [*said, "and?"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_short_conversation_passes_through_whole(strategy):
    chat = Chat(strategy=strategy, budget=300)
    assert talk(chat, 11) == texts(sendable(chat.context).request)
    assert chat.context.tokens > 150


def test_window_keeps_the_first_user_turn_and_the_last_rounds():
    chat = Chat(strategy="window", max_rounds=3)
    said = talk(chat, 30)
    assert texts(sendable(chat.context).request) == [said[0], *said[-5:]]


def test_budget_keeps_the_newest_turns_that_fit():
    chat = Chat(strategy="budget", budget=400)
    said = talk(chat, 60)
    kept = texts(sendable(chat.context).request)
    assert kept == said[-len(kept) :]
    assert chat.context.tokens > 380


@pytest.mark.parametrize(
    ("strategy", "sources"),
    [
        ("window", []),
        ("budget", []),
        ("summary", ["summary so far"]),
        ("hybrid", ["summary so far", "earlier values", "earlier turns"]),
    ],
)
def test_each_strategy_adds_only_its_own_parts(strategy, sources):
    chat = Chat(strategy=strategy)
    chat.user("My order is QX-70418, a walnut desk.")
    chat.small_talk(20)
    context = sendable(chat.user("What wood is the desk?"))
    added = [text.split('"')[1] for text in texts(context.request) if text.startswith("<quoted")]
    assert added == sources


def test_a_compaction_leaves_the_last_five_rounds():
    chat = Chat()
    said = talk(chat, 12)
    summary, *recent = texts(chat.context.request)
    assert recent == said[-9:]
    assert said[0] in summary and said[-10] in summary


def test_turns_wait_for_their_summary_unless_the_budget_forces_them_out():
    chat = Chat(slow_jobs=True, budget=500)
    said = talk(chat, 20)
    assert texts(chat.context.request) == said
    assert chat.context.degraded == ["summary_pending"]
    talk(chat, 20)
    assert sendable(chat.context).degraded == ["summary"]


def test_configure_takes_effect_on_the_next_context():
    chat = Chat(strategy="budget")
    chat.user("My order is QX-70418.")
    said = talk(chat, 40)
    assert texts(chat.context.request)[1:] == said

    context = chat.send(
        type="configure", budget=500, strategy="hybrid", format="openai", system="Hi"
    )
    assert sendable(context).budget == 500
    assert context.request["messages"][0] == {"role": "system", "content": "Hi"}
    assert "QX-70418" in quoted(context, "earlier values")

    context = chat.send(type="configure", budget=4000, strategy="budget")
    assert texts(sendable(context).request)[1:] == said


def test_the_system_prompt_is_outside_the_budget():
    prompt = "Be brief. " * 500
    context = sendable(Chat(budget=100, system=prompt).user("Hello."))
    assert context.request["system"][0]["text"] == prompt
    assert shown(context) == "Hello."
