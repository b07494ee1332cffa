"""Stored sessions hold these ids. If one changed, an event sent again would count as new speech."""

import pytest

from tests.speech.vendors.support import assembly, flux, funasr, records, results, whisper

WORDS = [{"word": "退货", "start": 0.5, "end": 1, "confidence": 0.9}]
SEGMENT = whisper(" 退货", avg_logprob=-0.5, no_speech_prob=0.02, words=WORDS)
TIMED = {"timestamp": "[[90,980]]", "stamp_sents": [{"start": 90, "end": 980}]}
RELEASED = [
    ("whisper", [SEGMENT], "6b5a9877875d9c02acd1"),
    ("whisper", [{"segments": [whisper("a"), SEGMENT]}], "c8abb57b5169c346ade4"),
    ("deepgram", [results("yes", 1.5, True)], "4ef8221c6168187657d1"),
    ("deepgram", [flux("EndOfTurn", "yes", 1)], "4bc4cc0816d1f87f6e68"),
    ("assemblyai", [assembly("yes", True)], "1a6142feddbf1c79bf9d"),
    ("assemblyai", [{"type": "Begin", "id": "a1"}, assembly("yes", True)], "896f8923c2e5ebcb72b2"),
    (
        "funasr",
        [funasr("2pass-online", "退"), funasr("2pass-offline", "退货", **TIMED)],
        "31df190083094986dbc2",
    ),
    (
        "funasr",
        [funasr("offline", "退货", **TIMED), funasr("offline", "好")],
        "74bf2288be0ba8d6dc8e",
    ),
]


@pytest.mark.parametrize(("vendor", "events", "digest"), RELEASED)
def test_an_utterance_has_the_id_that_earlier_releases_gave_it(vendor, events, digest):
    last = records(vendor, events, offset_ms=250)[-1]
    assert last["voice"]["utterance_id"] == f"{vendor}-{digest}"
