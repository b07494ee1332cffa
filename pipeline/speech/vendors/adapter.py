"""Turns recognisers' own events into records for `chat.turns`.

Every record carries its segment's whole text so far, under an id made from the events alone, so
sending the same events again changes nothing.
"""

import hashlib
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import msgspec

from pipeline.errors import InvalidRecord
from pipeline.speech.tokens import TAG
from pipeline.speech.vendors import events
from pipeline.speech.vendors.events import VendorEvent, parse


@dataclass(frozen=True, slots=True)
class _Segment:
    """Speech in no vendor's terms. Times count from the start of `stream`."""

    text: str
    stream: str
    key: object = None
    final: bool = True
    end_of_turn: bool = False
    start_ms: float | None = None
    end_ms: float | None = None
    confidence: float | None = None
    no_speech_prob: float | None = None


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def _mean_confidence(words: list[events.Word]) -> float | None:
    known = [word.confidence for word in words if word.confidence]
    return fmean(known) if known else None


def _speech_start_ms(words: list[events.Word], window_start: float) -> float:
    # A window opens with silence, which would date an answer before the bot's question.
    return 1000 * ((words[0].start if words else None) or window_start)


class _Whisper:
    def read(self, event: VendorEvent) -> list[_Segment]:
        if "start" in event or "end" in event:
            return [self._segment(parse(event, events.WhisperSegment), stream="")]
        segments = parse(event, events.WhisperResponse).segments
        stream = _digest(segments)
        return [self._segment(segment, stream) for segment in segments]

    @staticmethod
    def _segment(segment: events.WhisperSegment, stream: str) -> _Segment:
        logprob = segment.avg_logprob
        return _Segment(
            segment.text,
            stream,
            # Whisper numbers every file's segments from 0, so only the content tells them apart.
            key=segment,
            start_ms=_speech_start_ms(segment.words or [], segment.start),
            end_ms=1000 * segment.end,
            confidence=None if logprob is None else math.exp(min(logprob, 0)),
            no_speech_prob=segment.no_speech_prob,
        )


class _Deepgram:
    _NO_SPEECH = frozenset(
        {"Metadata", "SpeechStarted", "Connected", "ConfigureSuccess", "ConfigureFailure"}
    )

    def __init__(self) -> None:
        self._stream = ""
        self._interims: set[object] = set()
        self._last_final_ms = 0.0
        self._turn_ended = False
        self._sequence = -1

    def read(self, event: VendorEvent) -> list[_Segment]:
        match parse(event, events.Typed).type:
            case "Results":
                return self._results(parse(event, events.DeepgramResults))
            case "UtteranceEnd":
                return self._utterance_end(parse(event, events.DeepgramUtteranceEnd))
            case "TurnInfo":
                return self._flux(parse(event, events.FluxTurnInfo))
            case kind if kind in self._NO_SPEECH:
                return []
            case kind:
                raise InvalidRecord(f"{kind[:40]!r} is not a Deepgram transcript event", "type")

    def _enter(self, stream: str) -> None:
        if stream and stream != self._stream:
            self._stream, self._last_final_ms, self._sequence = stream, 0.0, -1

    def _results(self, event: events.DeepgramResults) -> list[_Segment]:
        self._enter(event.metadata.request_id)
        best = event.channel.alternatives[0]
        # A chunk's interims and its final share their start.
        key = (self._stream, *event.channel_index[:1], round(1000 * event.start))
        segment = _Segment(
            best.transcript,
            self._stream,
            key,
            final=event.is_final or event.speech_final,
            end_of_turn=event.speech_final,
            start_ms=_speech_start_ms(best.words, event.start),
            end_ms=1000 * (event.start + event.duration),
            confidence=best.confidence,
        )
        if not segment.text.strip() and not (segment.final and key in self._interims):
            return self._end_turn() if event.speech_final else []
        if segment.final:
            self._interims.discard(key)
            self._last_final_ms = max(self._last_final_ms, 1000 * event.start)
        else:
            self._interims.add(key)
        self._turn_ended = event.speech_final
        return [segment]

    def _utterance_end(self, event: events.DeepgramUtteranceEnd) -> list[_Segment]:
        about_earlier_speech = 1000 * event.last_word_end < self._last_final_ms
        return [] if about_earlier_speech else self._end_turn()

    def _end_turn(self) -> list[_Segment]:
        already, self._turn_ended = self._turn_ended, True
        return [] if already else [_Segment("", self._stream, end_of_turn=True)]

    def _flux(self, event: events.FluxTurnInfo) -> list[_Segment]:
        self._enter(event.request_id)
        # An eager end can still be resumed, so it stays an interim.
        ended = event.event == "EndOfTurn"
        stale = event.sequence_id is not None and event.sequence_id < self._sequence
        self._sequence = max(self._sequence, event.sequence_id or 0)
        if not ended and (stale or not event.transcript.strip()):
            return []
        return [
            _Segment(
                event.transcript,
                self._stream,
                event.turn_index,
                final=ended,
                end_of_turn=ended,
                start_ms=_speech_start_ms(event.words, event.audio_window_start),
                end_ms=1000 * event.audio_window_end,
                confidence=_mean_confidence(event.words),
            )
        ]


class _AssemblyAI:
    _NO_SPEECH = frozenset(
        {"Termination", "SpeechStarted", "SpeakerRevision", "Heartbeat", "Warning"}
    )

    def __init__(self) -> None:
        self._stream = ""
        self._first_starts: dict[int, float | None] = {}
        self._formatted: set[tuple[str, int]] = set()

    def read(self, event: VendorEvent) -> list[_Segment]:
        match parse(event, events.Typed).type:
            case "Turn":
                return self._turn(parse(event, events.AssemblyTurn))
            case "Begin":
                self._stream = parse(event, events.AssemblyBegin).id
                return []
            case kind if kind in self._NO_SPEECH:
                return []
            case kind:
                raise InvalidRecord(f"{kind[:40]!r} is not an AssemblyAI transcript event", "type")

    def _turn(self, event: events.AssemblyTurn) -> list[_Segment]:
        turn, words = (self._stream, event.turn_order), event.words
        if event.end_of_turn and event.turn_is_formatted:
            self._formatted.add(turn)
        elif turn in self._formatted:
            return []
        # Until the turn ends, `transcript` lacks the words that may still change.
        text = event.transcript or " ".join(word.text for word in words)
        if not text.strip() and not event.end_of_turn:
            return []
        start = words[0].start if words else None
        # Without `Begin`, only its timing tells a turn from the same turn of another stream.
        mark = None if self._stream else self._first_starts.setdefault(event.turn_order, start)
        return [
            _Segment(
                text,
                self._stream,
                (event.turn_order, mark),
                final=event.end_of_turn,
                end_of_turn=event.end_of_turn,
                start_ms=start,
                end_ms=words[-1].end if words else None,
                confidence=_mean_confidence(words),
            )
        ]


class _FunASR:
    _PREVIOUS_SENTENCES_END = re.compile(r"^(?:[\s，。？！、；,?!;]|\.(?!\d))+")

    def __init__(self) -> None:
        self._history = ""
        self._open: dict[str, _Segment] = {}
        self._timed_finals: set[str] = set()

    def read(self, event: VendorEvent) -> list[_Segment]:
        result = parse(event, events.FunASRResult)
        offline = result.mode.endswith("offline")
        # `is_final` is unreliable, but a stream with no second pass has nothing else.
        final = offline or (result.mode == "online" and result.is_final)
        start, end = result.span_ms()
        if offline and end:
            if (fingerprint := _digest(result)) in self._timed_finals:
                return []
            self._timed_finals.add(fingerprint)

        so_far = self._open.pop(result.wav_name, None)
        text = TAG.sub("", result.text)
        if so_far and not offline:
            text = so_far.text + text
        text = self._PREVIOUS_SENTENCES_END.sub("", text)
        if not text and not so_far:
            return []
        # Results have no id, so a sentence is named by all that came up to its first result.
        self._history = _digest(self._history, result)
        segment = so_far or _Segment("", result.wav_name, self._history)
        segment = replace(segment, text=text, final=final, start_ms=start, end_ms=end)
        if not final:
            self._open[result.wav_name] = segment
        return [segment]


_READERS: dict[str, Callable[[], _Whisper | _Deepgram | _AssemblyAI | _FunASR]] = {
    "whisper": _Whisper,
    "deepgram": _Deepgram,
    "assemblyai": _AssemblyAI,
    "funasr": _FunASR,
}
VENDORS = tuple(_READERS)


class SpeechAdapter:
    """Reads one caller's recogniser events, in the order they came. Keep one for the whole call.

    `offset_ms` is how far into the call the first stream starts. Each later stream or file is
    placed after the speech seen so far.
    """

    def __init__(
        self, vendor: str, session_id: str, *, user_id: str | None = None, offset_ms: int = 0
    ) -> None:
        if vendor not in _READERS:
            raise ValueError(f"unknown vendor {vendor!r}: choose from {', '.join(VENDORS)}")
        self._vendor = vendor
        self._reader = _READERS[vendor]()
        self._envelope = {"session_id": session_id, "role": "user"}
        if user_id is not None:
            self._envelope["user_id"] = user_id
        self._offset_ms = self._latest_ms = offset_ms
        self._stream_starts: dict[str, int] = {}

    def turns(self, event: VendorEvent) -> list[dict[str, Any]]:
        """The records to send for an event. Raises `InvalidRecord` if it cannot be read."""
        if not isinstance(event, dict):
            raise InvalidRecord("an event must be a JSON object")
        return [
            {**self._envelope, "content": segment.text.strip(), "voice": self._voice(segment)}
            for segment in self._reader.read(event)
        ]

    def _voice(self, segment: _Segment) -> dict[str, Any]:
        voice: dict[str, Any] = {"final": segment.final}
        if segment.key is not None:
            name = _digest(segment.stream, self._offset_ms, msgspec.to_builtins(segment.key))
            voice["utterance_id"] = f"{self._vendor}-{name}"
        if segment.end_of_turn:
            voice["end_of_turn"] = True
        # Recognisers write 0 for a time or a confidence that they don't know.
        if segment.end_ms and segment.start_ms is not None:
            origin = self._stream_starts.setdefault(segment.stream, self._latest_ms)
            voice["start_ms"] = origin + round(segment.start_ms)
            voice["end_ms"] = origin + round(max(segment.start_ms, segment.end_ms))
            self._latest_ms = max(self._latest_ms, voice["end_ms"])
        if segment.confidence:
            voice["confidence"] = min(segment.confidence, 1.0)
        if segment.no_speech_prob is not None:
            voice["no_speech_prob"] = segment.no_speech_prob
        return voice
