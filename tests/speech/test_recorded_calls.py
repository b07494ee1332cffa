"""Unedited output of `examples/transcribe_wav.py --model openai/whisper-tiny --print events`.

eSpeak NG and Piper's LJ Speech voice each read a script like this one, with pauses at the slashes:
"Um, hello. I want to, uh, return my order. / The order number is four eight two / zero two zero.
// Uh, can I, can I get a refund?" The mishearings are Whisper's own.
"""

import json
from pathlib import Path

import pytest

from pipeline.client import SpeechAdapter
from tests.support.chat import START, Chat


def play(voice, *, live):
    chat, adapter = Chat(), SpeechAdapter("whisper", "s")
    for line in Path(__file__).with_name(f"whisper_{voice}.jsonl").read_text().splitlines():
        event = json.loads(line)
        if live:
            chat.wait(START + event["end"] - chat.now)
        for record in adapter.turns(event):
            chat.send(**record)
    chat.wait(1)
    return chat


@pytest.mark.parametrize("live", [False, True])
def test_fillers_go_and_misheard_words_stay(live):
    assert " ".join(play("espeak", live=live).transcript) == (
        "hello. I want to return my order. The Order number is 4-8-2 nearo 2 nearo "
        "can I get to refund?"
    )


def test_a_file_sent_at_once_splits_at_its_long_pause_and_gets_one_reply():
    chat = play("piper", live=False)
    assert chat.transcript == [
        "On Palau, I want to return my order. The ordn number is 482. zero, two zero.",
        "Oh, can I get a refund?",
    ]
    assert chat.asked == [chat.ids[-1]]


def test_a_number_that_spans_two_segments_is_pinned_whole():
    assert "482020" in [pin.value for pin in play("piper", live=False).context.pinned]
