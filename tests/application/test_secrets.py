import json

from pipeline.application.secrets import RecordMasker
from pipeline.settings import Settings


def test_an_answer_and_an_echo_are_known_in_their_own_open_session_only():
    masker = RecordMasker(Settings(mask="all"))

    def send(session_id, **fields):
        record = json.dumps({"session_id": session_id, **fields}).encode()
        return json.loads(masker.mask(session_id, record)).get("content")

    send("a", role="assistant", content="What is your PIN?")
    assert send("b", role="user", content="9034") == "9034"
    assert send("a", role="user", content="9034") == "[PIN]"
    assert send("a", role="assistant", content="I have 9034.") == "I have [PIN]."
    send("a", type="end")
    assert send("a", role="user", content="It is about 9034.") == "It is about 9034."
