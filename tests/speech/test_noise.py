import pytest

from pipeline.speech.noise import asks_question, hallucination, is_listening_noise
from tests.support.chat import Chat


@pytest.mark.parametrize(
    "text",
    [
        "Thank you for watching, see you next time!",
        "Like, share and subscribe for more videos.",
        "谢谢观看，下次再见",
        "ご視聴ありがとうございました",
        "See you next time.",
    ],
)
def test_a_sign_off_is_dropped_only_with_a_sign_of_silence(text):
    assert hallucination(text, 0.9, None)
    assert hallucination(text, 0.01, None) is None
    assert hallucination(text, None, None) is None


@pytest.mark.parametrize(
    "text", ["Thanks for watching my bag", "I want to subscribe", "谢谢，我想退货", "yes"]
)
def test_a_callers_own_words_stay_unless_the_recogniser_doubts_them_too(text):
    assert hallucination(text, 0.9, 0.8) is None
    assert hallucination(text, 0.9, 0.2) == "low confidence in likely silence"


@pytest.mark.parametrize("text", ["See you next time.", "下次再见", "Goodbye"])
def test_a_farewell_outlasts_a_mere_hint_of_silence(text):
    assert hallucination(text, 0.3, None) is None


def test_a_spoken_no_is_not_a_listening_noise():
    assert is_listening_noise("Mm-hmm, uh-huh.")
    assert not is_listening_noise("Uh-uh.")


@pytest.mark.parametrize(
    ("question", "answer"),
    [("Shall I cancel it? It is free.", "uh-huh"), ("要取消吗？取消是免费的。", "嗯")],
)
def test_a_sound_answers_a_question_that_a_short_remark_follows(question, answer):
    chat = Chat()
    chat.bot(question)
    assert chat.say(answer, "yes", end_of_turn=True).reply_to == "yes"
    assert chat.transcript == [question, answer]


@pytest.mark.parametrize(
    "text",
    [
        "The terms? Here they are. First, no refunds.",
        "条款是什么？第一条，退款会在三个工作日内原路退回到您付款时使用的账户。",
        "如果有什么问题，请随时联系。",
    ],
)
def test_a_bot_that_has_talked_on_is_not_asking(text):
    assert not asks_question(text)
