"""What vendors' events have in common. An event type lists only the fields that are read."""

import re
from statistics import fmean
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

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


def mean_confidence(words: list[Word]) -> float | None:
    known = [word.confidence for word in words if word.confidence]
    return fmean(known) if known else None


def speech_start_ms(words: list[Word], window_start: float) -> float:
    # A window opens with silence, which would date an answer before the bot's question.
    return 1000 * ((words[0].start if words else None) or window_start)
