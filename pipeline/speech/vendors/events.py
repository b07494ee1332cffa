"""The parts of recognisers' events that the adapters read. Other fields are ignored."""

import re
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from pipeline.errors import InvalidRecord

VendorEvent = dict[str, Any]
Time = Annotated[float, Meta(ge=0, le=1e12)]
Probability = Annotated[float, Meta(ge=0, le=1)]
# Float rounding can leave a recogniser's confidence just over 1.
Confidence = Annotated[float, Meta(ge=0, le=1.01)]

_Shape = TypeVar("_Shape", bound=Struct)
_MISSING = re.compile(r"missing required field `(\w+)`")


def parse(event: VendorEvent, shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.convert(event, shape)
    except msgspec.ValidationError as error:
        reason, _, path = str(error).partition(" - at `$")
        path = path.removesuffix("`")
        if missing := _MISSING.search(reason):
            reason, path = "is required", f"{path}.{missing[1]}"
        raise InvalidRecord(reason, path.removeprefix(".")) from None
    except UnicodeEncodeError:
        raise InvalidRecord("the event holds text that is not valid Unicode") from None


class Typed(Struct):
    type: str


class Word(Struct):
    """Timed in milliseconds by AssemblyAI, and in seconds by the others."""

    text: str = ""
    start: Time | None = None
    end: Time | None = None
    confidence: Confidence | None = None


class WhisperSegment(Struct):
    text: str
    start: Time
    end: Time
    avg_logprob: Annotated[float, Meta(le=1)] | None = None
    no_speech_prob: Probability | None = None
    words: list[Word] | None = None


class WhisperResponse(Struct):
    segments: list[WhisperSegment]


class DeepgramAlternative(Struct):
    transcript: str
    confidence: Confidence | None = None
    words: list[Word] = []


class DeepgramChannel(Struct):
    alternatives: Annotated[list[DeepgramAlternative], Meta(min_length=1)]


class DeepgramMetadata(Struct):
    request_id: str = ""


class DeepgramResults(Struct):
    channel: DeepgramChannel
    start: Time
    duration: Time
    is_final: bool = False
    speech_final: bool = False
    channel_index: list[int] = []
    metadata: DeepgramMetadata = field(default_factory=DeepgramMetadata)


class DeepgramUtteranceEnd(Struct):
    last_word_end: float


class FluxTurnInfo(Struct):
    event: Literal["StartOfTurn", "Update", "EagerEndOfTurn", "TurnResumed", "EndOfTurn"]
    turn_index: int
    transcript: str
    request_id: str = ""
    sequence_id: int | None = None
    audio_window_start: Time = 0
    audio_window_end: Time = 0
    words: list[Word] = []


class AssemblyBegin(Struct):
    id: str = ""


class AssemblyTurn(Struct):
    turn_order: int
    transcript: str
    end_of_turn: bool
    turn_is_formatted: bool = False
    words: list[Word] = []


class FunASRSentence(Struct):
    """A sentence with no words, such as lone punctuation, is timed -1."""

    start: Annotated[float, Meta(ge=-1, le=1e12)]
    end: Annotated[float, Meta(ge=-1, le=1e12)]


class FunASRResult(Struct):
    mode: Literal["2pass-online", "2pass-offline", "online", "offline"]
    text: str
    wav_name: str = ""
    is_final: bool = False
    timestamp: str | list[tuple[Time, Time]] | None = None
    stamp_sents: list[FunASRSentence] | None = None

    def span_ms(self) -> tuple[float | None, float | None]:
        pairs = self.timestamp
        if isinstance(pairs, str):
            try:
                pairs = msgspec.json.decode(pairs or "[]", type=list[tuple[Time, Time]])
            except (msgspec.DecodeError, UnicodeEncodeError):
                raise InvalidRecord("expected [start, end] pairs in JSON", "timestamp") from None
        pairs = pairs or [(s.start, s.end) for s in self.stamp_sents or [] if s.start >= 0]
        return (pairs[0][0], pairs[-1][1]) if pairs else (None, None)
