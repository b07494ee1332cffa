"""Where turns go, and which one `reply_to` names."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devtools.provider_rules import check_anthropic
from tests.support.chat import START, Chat


@pytest.fixture
def chat():
    return Chat()


def test_reply_to_stays_until_it_is_answered(chat):
    assert chat.user("hi", "u1").reply_to == "u1"
    assert chat.send(type="configure", budget=2000).reply_to == "u1"
    assert chat.bot("hello", reply_to="u1").reply_to is None


def test_an_answer_goes_after_its_question_and_leaves_a_later_one_due(chat):
    chat.user("first", "u1")
    chat.user("second", "u2")
    assert chat.bot("one", "a1", reply_to="u1").reply_to == "u2"
    chat.bot("and more", "a2", reply_to="u1")
    assert chat.ids == ["u1", "a1", "a2", "u2"]


@pytest.mark.parametrize("reply_to", ["u2", None, "unknown"])
def test_an_answer_settles_all_before_it(chat, reply_to):
    chat.user("first", "u1")
    chat.user("second", "u2")
    assert chat.bot("both", reply_to=reply_to).reply_to is None


def test_blank_turns_ask_for_nothing_and_hide_nothing(chat):
    assert chat.user(" ").reply_to is None
    chat.user("hi", "u1")
    for _ in range(70):
        context = chat.user("")
    assert context.reply_to == "u1"


def test_a_reply_is_due_when_the_last_result_arrives(chat):
    chat.user("check both", "u1")
    chat.call("c1", "c2", turn_id="a1", reply_to="u1")
    chat.result("c2", "r2")
    chat.user("still there?", "u2")
    check_anthropic(chat.result("c1", "r1").request)
    assert chat.asked == ["u1", "r1"]
    assert chat.bot("both fine", "a2", reply_to="r1").reply_to is None
    assert chat.ids == ["u1", "a1", "r2", "r1", "u2", "a2"]


def test_an_unanswered_call_holds_a_reply_back_until_its_timeout(chat):
    chat.user("check", "u1")
    chat.call("c1")
    chat.user("hello?", "u2")
    assert chat.wait(119).reply_to is None
    context = chat.wait(2)
    assert context.reply_to == "u2"
    check_anthropic(context.request)
    assert "tool_use" not in chat.request_text


def test_a_result_after_the_timeout_is_still_paired_and_due(chat):
    chat.user("check")
    chat.call("c1")
    chat.wait(200)
    chat.bot("It is slow today.")
    context = chat.result("c1", "r1")
    assert context.reply_to == "r1"
    check_anthropic(context.request)


def test_a_result_with_no_call_or_sent_twice_asks_for_nothing(chat):
    chat.user("check", "u1")
    chat.call("c1")
    chat.result("c9")
    chat.result("c1", "r1")
    chat.result("c1")
    assert chat.asked == ["u1", "r1"]
    assert chat.request_text.count('"tool_result"') == 1


def test_a_reused_call_id_pairs_with_the_nearest_call(chat):
    for number in range(2):
        chat.user("check")
        chat.call("call_0", turn_id=f"a{number}")
        check_anthropic(chat.result("call_0").request)
    assert [r.caller for turn in chat.session.turns for r in turn.results] == ["a0", "a1"]


def test_removing_a_call_removes_its_results_and_its_wait(chat):
    chat.user("check")
    chat.call("c1", "c2", turn_id="a1")
    chat.result("c1", content="private")
    chat.user("never mind", "u2")
    assert chat.revise("a1", "").reply_to == "u2"
    assert "private" not in chat.request_text


def test_answers_that_overtake_their_questions_leave_nothing_due(chat):
    chat.bot("two", reply_to="u2", partition=1, sent=START + 2)
    chat.bot("one", reply_to="u1", partition=1, sent=START + 3)
    chat.user("first", "u1", sent=START)
    chat.user("second", "u2", sent=START + 1)
    assert chat.asked == []


def test_a_slow_answer_stays_with_its_question(chat):
    chat.user("first", "u1", sent=START)
    chat.bot("one", "a1", reply_to="u1", partition=1, sent=START + 5)
    assert chat.user("second", "u2", sent=START + 1).reply_to == "u2"
    assert chat.ids == ["u1", "a1", "u2"]


def test_a_result_follows_its_call_whatever_the_clocks_say(chat):
    chat.user("check", sent=START)
    chat.call("c1", partition=1, sent=START + 5)
    assert chat.result("c1", "r1", sent=START + 1).reply_to == "r1"


@settings(max_examples=200)
@given(st.lists(st.booleans(), min_size=1, max_size=4), st.booleans(), st.data())
def test_any_interleaving_of_two_partitions_gives_one_order(tool_rounds, linked, data):
    script = []

    def answer(content):
        reply_to = str(len(script) - 1) if linked else None
        script.append({"role": "assistant", "content": content, "reply_to": reply_to})

    for number, uses_tool in enumerate(tool_rounds):
        script.append({"role": "user", "content": "question"})
        if uses_tool:
            answer([{"type": "tool_use", "id": f"c{number}", "name": "f", "input": {}}])
            script.append({"role": "tool", "tool_call_id": f"c{number}", "content": "found"})
        answer("answer")
    script.append({"role": "user", "content": "last question"})

    chat, queues = Chat(), [[], []]
    for number, fields in enumerate(script):
        partition = data.draw(st.integers(0, 1))
        record = chat.record(**fields, turn_id=number, partition=partition, sent=START + number)
        queues[partition].append(record)
    while any(queues):
        queue = queues[data.draw(st.sampled_from([i for i in (0, 1) if queues[i]]))]
        if (context := chat.deliver(queue.pop(0))).reply_to:
            check_anthropic(context.request)
    assert chat.ids == [str(number) for number in range(len(script))]
    assert context.reply_to == chat.ids[-1]
    assert chat.request_text.count('"tool_result"') == sum(tool_rounds)
