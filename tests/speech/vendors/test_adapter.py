import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.decoding import decode
from pipeline.errors import InvalidRecord
from pipeline.records.events import NewTurn
from pipeline.speech.vendors.adapter import VENDORS, SpeechAdapter


def records(vendor, events, **options):
    adapter = SpeechAdapter(vendor, "s1", **options)
    return [record for event in events for record in adapter.turns(event)]


def outline(sent):
    """Each record as (segment number, text, state)."""
    ids = list(dict.fromkeys(r["voice"].get("utterance_id") for r in sent))
    return [
        (
            ids.index(r["voice"].get("utterance_id")),
            r["content"],
            "end" if r["voice"].get("end_of_turn") else "final" if r["voice"]["final"] else "",
        )
        for r in sent
    ]


def whisper(text, start=0.0, end=2.0, **more):
    return {"id": 0, "seek": 0, "start": start, "end": end, "text": text, **more}


def results(text, start, final=False, speech_final=False, request="r1", **more):
    return {
        "type": "Results",
        "channel_index": [0, 1],
        "start": start,
        "duration": 1.5,
        "is_final": final,
        "speech_final": speech_final,
        "channel": {"alternatives": [{"transcript": text, "confidence": 0.0, **more}]},
        "metadata": {"request_id": request},
    }


def flux(event, text, sequence, turn=0, request="r1"):
    return {
        "type": "TurnInfo",
        "request_id": request,
        "sequence_id": sequence,
        "event": event,
        "turn_index": turn,
        "audio_window_start": 1.0,
        "audio_window_end": 2.5,
        "transcript": text,
        "words": [{"word": word, "confidence": 0.9} for word in text.split()],
        "end_of_turn_confidence": 0.1,
    }


def assembly(text, ended=False, formatted=False, heard=None, start=1200):
    return {
        "type": "Turn",
        "turn_order": 0,
        "transcript": text,
        "end_of_turn": ended,
        "turn_is_formatted": formatted,
        "words": [
            {"text": word, "start": start + 300 * i, "end": start + 300 * i + 250, "confidence": 1}
            for i, word in enumerate((heard or text).split())
        ],
    }


def funasr(mode, text, **more):
    return {"mode": mode, "text": text, "wav_name": "mic", **more}


def test_a_whisper_segment_becomes_a_record():
    segment = whisper(" Hello.", 0.5, 1.25, avg_logprob=-0.5, no_speech_prob=0.02)
    [record] = records("whisper", [segment], user_id="u1", offset_ms=10_000)
    assert record["voice"].pop("utterance_id")
    assert record == {
        "session_id": "s1",
        "user_id": "u1",
        "role": "user",
        "content": "Hello.",
        "voice": {
            "final": True,
            "start_ms": 10_500,
            "end_ms": 11_250,
            "confidence": pytest.approx(0.6065, abs=1e-4),
            "no_speech_prob": 0.02,
        },
    }


def test_a_second_whisper_file_follows_the_first_and_a_resent_one_stays_put():
    first = {"text": "", "segments": [whisper("a"), whisper("b", 2.0, 3.0)]}
    second = {"text": "", "segments": [whisper("c")]}
    sent = records("whisper", [first, second, first])
    assert [r["voice"]["start_ms"] for r in sent] == [0, 2000, 3000, 0, 2000]
    assert sent[3:] == sent[:2]


def test_deepgram_chunks_join_until_speech_final():
    events = [
        {"type": "SpeechStarted", "channel": [0, 1], "timestamp": 0.1},
        results("", 0.0),
        results("cancel my", 0.0),
        results("cancel my booking", 0.0, final=True),
        results("for Friday", 1.5, final=True, speech_final=True),
        {"type": "UtteranceEnd", "last_word_end": 2.9},
        results("", 3.0, final=True, speech_final=True),
        {"type": "Metadata"},
    ]
    sent = records("deepgram", events)
    assert outline(sent) == [
        (0, "cancel my", ""),
        (0, "cancel my booking", "final"),
        (1, "for Friday", "end"),
    ]
    assert all("confidence" not in record["voice"] for record in sent)


@pytest.mark.parametrize(
    "ending",
    [{"type": "UtteranceEnd", "last_word_end": 1.2}, results("", 1.5, True, speech_final=True)],
)
def test_deepgram_ends_a_turn_without_words_once(ending):
    sent = records("deepgram", [results("hello", 0.0, final=True), ending, ending])
    assert outline(sent) == [(0, "hello", "final"), (1, "", "end")]


@pytest.mark.parametrize("last_word_end", [1.2, -1])
def test_a_stale_utterance_end_leaves_the_next_turn_open(last_word_end):
    events = [results("and", 5.0, True), {"type": "UtteranceEnd", "last_word_end": last_word_end}]
    assert outline(records("deepgram", events)) == [(0, "and", "final")]


def test_an_empty_deepgram_final_withdraws_its_interim():
    events = [results("the", 0.0), results("", 0.0, True), results("", 1.5, True)]
    assert outline(records("deepgram", events)) == [(0, "the", ""), (0, "", "final")]


def test_speech_starts_at_its_first_word():
    event = results("yes", 4.0, True, words=[{"word": "yes", "start": 5.1, "end": 5.4}])
    assert records("deepgram", [event])[0]["voice"]["start_ms"] == 5100


def test_a_flux_turn_is_interim_until_its_end():
    events = [
        {"type": "Connected", "request_id": "r1", "sequence_id": 0},
        flux("Update", "", 1),
        flux("StartOfTurn", "I", 2),
        flux("EagerEndOfTurn", "I need", 3),
        flux("StartOfTurn", "I", 2),
        flux("TurnResumed", "I need a", 4),
        flux("EndOfTurn", "I need a taxi", 5),
        flux("StartOfTurn", "now", 6, turn=1),
    ]
    sent = records("deepgram", events)
    assert outline(sent) == [
        (0, "I", ""),
        (0, "I need", ""),
        (0, "I need a", ""),
        (0, "I need a taxi", "end"),
        (1, "now", ""),
    ]
    assert sent[3]["voice"]["confidence"] == pytest.approx(0.9)


def test_assemblyai_formatted_turn_replaces_the_raw_one_for_good():
    raw = assembly("book it", ended=True)
    events = [
        {"type": "Begin", "id": "a1"},
        assembly(""),
        assembly("", heard="book"),
        raw,
        assembly("Book it.", ended=True, formatted=True),
        raw,
        {"type": "SpeakerRevision"},
        {"type": "Termination"},
    ]
    sent = records("assemblyai", events)
    assert outline(sent) == [(0, "book", ""), (0, "book it", "end"), (0, "Book it.", "end")]
    assert (sent[-1]["voice"]["start_ms"], sent[-1]["voice"]["end_ms"]) == (1200, 1750)


def test_funasr_deltas_add_up_and_the_second_pass_replaces_them():
    second_pass = funasr(
        "2pass-offline",
        "<|zh|><|NEUTRAL|>我要退货",
        is_final=False,
        timestamp="[[90,300],[300,980]]",
    )
    events = [
        funasr("2pass-online", "我要", is_final=True),
        funasr("2pass-online", "推货", is_final=True),
        second_pass,
        funasr("2pass-online", "订单"),
        second_pass,
        funasr("2pass-offline", "。订单号是", stamp_sents=[{"start": 2000, "end": 2900}]),
        funasr("2pass-offline", "。", is_final=True),
    ]
    sent = records("funasr", events)
    assert outline(sent) == [
        (0, "我要", ""),
        (0, "我要推货", ""),
        (0, "我要退货", "final"),
        (1, "订单", ""),
        (1, "订单号是", "final"),
    ]
    assert [r["voice"].get("end_ms") for r in sent] == [None, None, 980, None, 2900]


def test_funasr_repeats_without_times_are_new_speech():
    sent = records("funasr", [funasr("offline", "二零"), funasr("offline", "二零")])
    assert outline(sent) == [(0, "二零", "final"), (1, "二零", "final")]


def test_funasr_with_one_pass_ends_on_is_final():
    events = [funasr("online", "你"), funasr("online", "好", is_final=True)]
    assert outline(records("funasr", events)) == [(0, "你", ""), (0, "你好", "final")]


TWO_STREAMS = [
    ("whisper", [whisper("yes", avg_logprob=-0.2)], [whisper("yes", avg_logprob=-0.3)]),
    ("deepgram", [results("yes", 0.0, True)], [results("yes", 0.0, True, request="r2")]),
    ("deepgram", [flux("EndOfTurn", "yes", 1)], [flux("EndOfTurn", "yes", 1, request="r2")]),
    (
        "assemblyai",
        [{"type": "Begin", "id": "a"}, assembly("yes", True)],
        [{"type": "Begin", "id": "b"}, assembly("yes", True)],
    ),
    ("assemblyai", [assembly("yes", True)], [assembly("yes", True, start=640)]),
    ("funasr", [funasr("offline", "好")], [funasr("offline", "不用")]),
]


@pytest.mark.parametrize(("vendor", "first", "second"), TWO_STREAMS)
def test_ids_repeat_for_the_same_stream_and_differ_for_another(vendor, first, second):
    assert records(vendor, first) == records(vendor, first)
    sent = records(vendor, first) + records(vendor, second) + records(vendor, first, offset_ms=9)
    assert len({record["voice"]["utterance_id"] for record in sent}) == 3


def test_times_of_zero_are_unknown():
    assert "start_ms" not in records("whisper", [whisper("hi", 0.0, 0.0)])[0]["voice"]


@pytest.mark.parametrize(
    ("vendor", "event", "field"),
    [
        ("whisper", {"text": "not verbose"}, "segments"),
        ("whisper", {"segments": [whisper("a"), whisper(None)]}, "segments[1].text"),
        ("whisper", whisper("a", start=float("nan")), "start"),
        ("deepgram", {}, "type"),
        ("deepgram", assembly("wrong vendor"), "type"),
        ("deepgram", results(7, 0.0), "channel.alternatives[0].transcript"),
        ("deepgram", {**results("", 0), "channel": {"alternatives": []}}, "channel.alternatives"),
        ("deepgram", flux("Paused", "a", 1), "event"),
        ("assemblyai", {"type": "Turn", "transcript": "a", "end_of_turn": True}, "turn_order"),
        ("funasr", {"text": "a"}, "mode"),
        ("funasr", funasr("offline", "a", timestamp="[[1,"), "timestamp"),
    ],
)
def test_an_unreadable_event_names_the_field(vendor, event, field):
    with pytest.raises(InvalidRecord) as caught:
        records(vendor, [event])
    assert caught.value.field == field


def test_an_unknown_vendor_lists_the_known_ones():
    with pytest.raises(ValueError, match=", ".join(VENDORS)):
        SpeechAdapter("siri", "s1")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.sampled_from(TWO_STREAMS), JSON, st.data())
def test_any_value_in_any_field_is_read_or_refused(stream, value, data):
    vendor, [*_, event], _ = stream
    name = data.draw(st.sampled_from(sorted(event)))
    try:
        sent = records(vendor, [{**event, name: value}])
    except InvalidRecord as error:
        assert error.field.startswith(name)
    else:
        assert all(isinstance(decode(json.dumps(record).encode()), NewTurn) for record in sent)


def test_the_adapters_import_without_numpy():
    code = "import sys, pipeline.speech.vendors; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
